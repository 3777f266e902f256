"""Times `kraken cover` on generated programs of growing size."""

import json
import os
import random
import shutil
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from benchmarks.coverage.accuracy import FOLDER, kraken
from benchmarks.report import table
from benchmarks.work import ROOT, digest, run, update

_FUNCTIONS_IN_A_FILE = 250
_TESTS_IN_A_FUNCTION = 10
_FILE_COUNTS = (6, 20, 60)  # Each file has about 5,000 edges.
_CALLED_FROM_HARNESS = 100  # of each file's functions
_TIMINGS = 7
_HEADING = "int f{}_{}(const unsigned char *d, unsigned long n, int flags, int fuel)"
_HARNESS = """
int (*const all[])(const unsigned char *, unsigned long, int, int) = {%s};
int LLVMFuzzerTestOneInput(const unsigned char *d, unsigned long n) {
  return n < 64 ? 0 : all[(d[62] | d[63] << 8) %% (sizeof all / sizeof *all)](d, n, 0, 1) * 0;
}
"""


def speed() -> str:
    """Returns the time of a whole report, with its suggestions, for each size."""
    rows = [["Edges", "Lines", "Covered", "Seconds", "Seconds for each 100,000 edges"]]
    for count in _FILE_COUNTS:
        campaign, times = _campaign(count), []
        for _ in range(_TIMINGS):
            started = time.monotonic()
            kraken("cover", campaign)
            times.append(time.monotonic() - started)
        total = json.loads(kraken("cover", campaign, "--json", "--blockers", "0"))["total"]
        edges, seconds = total["edges_total"], statistics.median(times)
        share = f"{total['lines'] / total['lines_total']:.0%}"
        times_shown = [f"{seconds:.1f}", f"{seconds * 100_000 / edges:.1f}"]
        rows.append([f"{edges:,}", f"{total['lines_total']:,}", share, *times_shown])
        print(*rows[-1], flush=True)
    return table(rows)


def _campaign(count: int) -> Path:
    folder = FOLDER / "generated"
    inputs, out = digest([Path(__file__), ROOT / "llvm_pass"]), folder / f"out{count}"

    def compile_file(file: int) -> Path:
        source, made = folder / f"part{file}.c", folder / f"part{file}.o"
        source.write_text(_source(file))
        run(["kraken-cc", "-c", source, "-o", made])
        return made

    def compile_all() -> None:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(compile_file, range(max(_FILE_COUNTS))))

    def link_and_fuzz() -> None:
        called = list(product(range(count), range(_CALLED_FROM_HARNESS)))
        table = ", ".join(f"f{file}_{number}" for file, number in called)
        harness, target = folder / f"harness{count}.c", folder / f"target{count}"
        harness.write_text("".join(f"{_HEADING.format(*f)};\n" for f in called) + _HARNESS % table)
        objects = [folder / f"part{file}.o" for file in range(count)]
        run(["kraken-cc", "-fsanitize=fuzzer", harness, *objects, "-o", target])
        shutil.rmtree(out, ignore_errors=True)
        kraken("fuzz", "-o", out, "--duration", "10s", "--", target)

    update(folder / "stamp", inputs, "the generated files", compile_all)
    update(folder / f"stamp{count}", inputs, f"a campaign on {count} files", link_and_fuzz)
    return out


def _source(file: int) -> str:
    """Returns functions that test bytes, flags and hashes, and call none of a later file."""
    rng, lines = random.Random(file), ["extern int sink;" if file else "int sink;"]
    for number in range(_FUNCTIONS_IN_A_FILE):
        body = ["  if (fuel < 0)", "    return 0;"]
        for _ in range(_TESTS_IN_A_FUNCTION - 1):
            at, callee = (
                rng.randrange(60),
                (rng.randint(0, file), rng.randrange(_FUNCTIONS_IN_A_FILE)),
            )
            tests = [f"d[{at}] > {rng.randrange(200, 256)}"] * 6 + [f"flags & {1 << at % 16}"]
            tests.append(f"(d[{at}] * 77773u ^ d[{at + 1}] * 1009u) == {rng.randrange(1 << 30)}")
            lines.append(f"{_HEADING.format(*callee)};")
            call = "f{}_{}(d, n, flags, fuel - 1)".format(*callee)
            body += [f"  if ({rng.choice(tests)})", f"    sink += {at if at % 4 else call};"]
        lines += [_HEADING.format(file, number) + " {", *body, "  return sink;", "}"]
    return "\n".join(lines) + "\n"
