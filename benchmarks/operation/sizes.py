"""Seeds, edges, bugs and other inputs at a usual size and at ten times that: what do they cost?"""

import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import dpkt

from benchmarks.report import table

_EDGES_IN_A_PART = 50_000
_BUGS_IN_A_FILE = 250
_ENTRY = "int LLVMFuzzerTestOneInput(const unsigned char *d, unsigned long n)"
_PARTS = "extern void (*parts[])(const unsigned char *); extern int count;"
_MAIN = f"""
void (*parts[1 << 20])(const unsigned char *); int count;
{_ENTRY} {{ if (n >= 4) parts[(d[0] | d[1] << 8 | d[2] << 16) % count](d); return 0; }}
"""
_SERVER = """
#include <netinet/in.h>
int main(void) {
  char message[64];
  int own = socket(AF_INET, SOCK_DGRAM, 0);
  bind(own, (void *)&(struct sockaddr_in){AF_INET, htons(7070)}, sizeof(struct sockaddr_in));
  while (recv(own, message, sizeof message, 0) >= 0 && message[0] != 'q') {}
}
"""


def sizes() -> str:
    rows = [["Processor time and peak memory", "Usual", "Ten times", "Ratios"]]
    for what, usual, measure in (
        ("seeds", 10_000, _seeds),
        ("edges", 100_000, _edges),
        ("bugs", 1000, _bugs),
        ("changed lines", 1000, _changed_lines),
        ("options", 50, _options),
        ("packets", 10_000, _packets),
    ):
        costs = []
        for size in (usual, 10 * usual):
            with tempfile.TemporaryDirectory() as folder:
                costs.append(measure(Path(folder), size))
        cells = [f"{seconds:.1f} s, {megabytes:,.0f} MB" for seconds, megabytes in costs]
        ratios = ", ".join(f"{large / small:.1f}x" for small, large in zip(*costs, strict=True))
        rows.append([f"{usual:,} {what}", *cells, ratios])
        print(*rows[-1], flush=True)
    return table(rows)


def compile_functions(folder: Path, name: str, bodies: dict[str, str]) -> str:
    """Its functions are static and register themselves, so it can be linked in many times."""
    functions = (
        f"static void {each}(const unsigned char *d) {{ {bodies[each]} }}" for each in bodies
    )
    table = f"static void (*const own[])(const unsigned char *) = {{{', '.join(bodies)}}};"
    register = f"for (int i = 0; i < {len(bodies)}; i++) parts[count++] = own[i];"
    start = f"__attribute__((constructor)) static void start(void) {{ {register} }}"
    (folder / f"{name}.c").write_text(
        "\n".join([_PARTS, "static int s;", *functions, table, start])
    )
    subprocess.run(["kraken-cc", "-c", f"{name}.c"], cwd=folder, check=True)
    return f"{name}.o"


def _link(folder: Path, objects: list[str], picks: Iterable[int]) -> None:
    """Also writes a seed for each of those functions."""
    (folder / "main.c").write_text(_MAIN)
    subprocess.run(["kraken-cc", "-fsanitize=fuzzer", "main.c", *objects], cwd=folder, check=True)
    (folder / "seeds").mkdir()
    for number in picks:
        (folder / "seeds" / str(number)).write_bytes(number.to_bytes(3, "little") + b"!")


def _fuzz(
    folder: Path, runs: int, *flags: str, is_done: Callable[[], bool] = lambda: False
) -> tuple[float, float]:
    """The time of all its processes, and the memory of the largest."""
    command = ["kraken", "fuzz", "-o", "out", "-i", "seeds", "-j1", "--execs", str(runs), *flags]
    command.append("./a.out")
    quiet = subprocess.DEVNULL
    pid = (child := subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet)).pid
    while not (ended := os.wait4(pid, os.WNOHANG))[0]:
        time.sleep(0.5)
        if is_done():
            os.kill(pid, signal.SIGTERM)
            ended = os.wait4(pid, 0)
            break
    child.returncode = os.waitstatus_to_exitcode(ended[1])
    assert child.returncode in (0, 1)
    return ended[2].ru_utime + ended[2].ru_stime, ended[2].ru_maxrss / 1e3


def _seeds(folder: Path, count: int) -> tuple[float, float]:
    """Each adds coverage, so all are kept."""
    part = compile_functions(folder, "part", {f"f{i}": "s++;" for i in range(10_000)})
    _link(folder, [part] * 10, range(count))
    cost = _fuzz(folder, 1000)
    assert len(os.listdir(folder / "out/corpus")) >= count
    return cost


def _edges(folder: Path, count: int) -> tuple[float, float]:
    """With 1,000 seeds, and 100,000 runs."""
    body = "".join(f"if (d[3] == {i}) s++;" for i in range(25))
    part = compile_functions(folder, "part", {f"f{i}": body for i in range(_EDGES_IN_A_PART // 50)})
    _link(folder, [part] * (count // _EDGES_IN_A_PART), range(1000))
    cost = _fuzz(folder, 100_000)
    done = subprocess.run(
        ["kraken", "fuzz", "-o", "out", "--json", "--execs=1"], cwd=folder, capture_output=True
    )
    assert json.loads(done.stdout)["edges_total"] >= count
    return cost


def _bugs(folder: Path, count: int) -> tuple[float, float]:
    """Until each has its row."""
    body = "if (d[3] == '!') __builtin_abort();"
    objects = [
        compile_functions(
            folder, f"part{first}", {f"f{first + i}": body for i in range(_BUGS_IN_A_FILE)}
        )
        for first in range(0, count, _BUGS_IN_A_FILE)
    ]
    _link(folder, objects, range(count))
    bugs = folder / "out/bugs"
    cost = _fuzz(folder, 2**40, is_done=lambda: bugs.exists() and len(os.listdir(bugs)) >= count)
    assert len(os.listdir(bugs)) == count
    return cost


def _changed_lines(folder: Path, count: int) -> tuple[float, float]:
    """Measures a diff that adds so many functions of one line, of which the seeds reach half."""
    part = compile_functions(folder, "part", {f"f{i}": "if (d[3]) s++;" for i in range(count)})
    _link(folder, [part], range(0, count, 2))
    lines = (folder / "part.c").read_text().splitlines()
    heading = f"--- /dev/null\n+++ b/part.c\n@@ -0,0 +1,{len(lines)} @@\n"
    (folder / "change.diff").write_text(heading + "".join(f"+{line}\n" for line in lines))
    cost = _fuzz(folder, 1000, "--diff", "change.diff")
    assert "changed lines" in (folder / "out/kraken.md").read_text()
    return cost


def _options(folder: Path, count: int) -> tuple[float, float]:
    """Measures the discovery of so many options, which a hand-written parser reads."""
    names = [f"--option-{number}" for number in range(count)]
    text = "".join(f"  {name}  turns on a feature\\n" for name in names)
    tests = [f'if (!strcmp(v[i], "--help")) puts("{text}");']
    tests += (f'if (!strcmp(v[i], "{name}")) s++;' for name in names)
    start = "#include <stdio.h>\n#include <string.h>\nvolatile int s; int main(int n, char **v) {"
    _build_program(folder, "\n".join([start, "for (int i = 1; i < n; i++) {", *tests, "} }"]))
    cost = _fuzz(folder, 1000, "--fuzz-options")
    assert names[-1] in (folder / "out/options.json").read_text()
    return cost


def _packets(folder: Path, count: int) -> tuple[float, float]:
    """Measures a server whose seed is a capture, in which each client sends ten datagrams."""
    _build_program(folder, _SERVER)
    with open(folder / "seeds/all.pcap", "wb") as file:
        writer = dpkt.pcap.Writer(file, linktype=101)  # These are IP packets with no link header.
        for number in range(count):
            data, port = b"message %d" % number, 10_000 + number // 10
            datagram = dpkt.udp.UDP(sport=port, dport=7070, ulen=8 + len(data), data=data)
            writer.writepkt(bytes(dpkt.ip.IP(p=17, data=datagram)), 0)
    cost = _fuzz(folder, 1000, "--socket", "udp:7070")
    assert any(b"message" in path.read_bytes() for path in (folder / "out/corpus").iterdir())
    return cost


def _build_program(folder: Path, source: str) -> None:
    (folder / "main.c").write_text(source)
    subprocess.run(["kraken-cc", "main.c"], cwd=folder, check=True)
    (folder / "seeds").mkdir()
