"""`python -m benchmarks.servers`"""

import json
import os
import random
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from queue import SimpleQueue
from statistics import median
from typing import Annotated

import msgspec
import typer

from benchmarks.jobs import last_cores
from benchmarks.report import table
from benchmarks.servers import loopback
from benchmarks.servers.servers import FOLDER, HERE, SERVERS, Server
from benchmarks.work import COMMANDS, run
from kraken_server.analysis.sampling import Line, Sampler
from kraken_server.corpus.seed_files import list_seeds
from kraken_server.ipc.parts import join_messages
from kraken_server.ipc.records import Target
from kraken_server.triage import send_messages

_SEEDS = (1, 2, 3)
_COMPARED = 200
_BASELINE_S = 5
_PARSER = "rfc1035.c"


class Trial(msgspec.Struct):
    """What one campaign has reached. Of its bugs, only the number is kept."""

    runs_per_s: float
    bugs: int
    # Each of these counts lines of the seeds and then of the corpus.
    lines: tuple[int, int]  # that conversations have run
    with_start_up: tuple[int, int]
    in_parser: tuple[int, int]
    parser_lines: int


def _kraken(server: Server, *words: object, core: int, without: str = "") -> str:
    command = ["taskset", "-c", str(core), str(COMMANDS / "kraken"), *map(str, words)]
    variables = os.environ | {"KRAKEN_WITHOUT": without}
    done = subprocess.run(command, cwd=HERE / server.name, env=variables, capture_output=True)
    if done.returncode > 1:
        raise SystemExit(done.stderr.decode(errors="replace"))
    return done.stdout.decode()


def _corpus(name: str) -> list[bytes]:
    return [data for file in list_seeds([f"{FOLDER}/{name}/corpus"]) if (data := file.read())]


def _fuzz(server: Server, name: str, seconds: int, seed: int, core: int, without: str) -> Trial:
    out, seeds = FOLDER / name, list(map(join_messages, server.seeds))
    shutil.rmtree(out, ignore_errors=True)
    (out / "mine").mkdir(parents=True)
    for number, data in enumerate(seeds):
        (out / "mine" / f"{number}.seed").write_bytes(data)
    paths = [f"-i{path}" for path in sorted((out / "mine").iterdir())]
    words = ["fuzz", "--json", "-j1", "-o", out, *paths, "--duration", seconds, "--seed", seed]
    words += ["--socket", server.socket, "--", *server.command]
    summary = json.loads(_kraken(server, *words, core=core, without=without))
    files = json.loads(_kraken(server, "cover", out, "--json", "--blockers=0", core=core))["files"]
    shutil.rmtree(out / "bugs", ignore_errors=True)
    target = Target(command=server.command, socket=server.socket, cwd=str(HERE / server.name))
    with Sampler(target, str(FOLDER / server.name / "source")) as sampler:
        start_up, first = (sampler.lines(sampler.run_all(each)) for each in ([b""], seeds))
        last = first | sampler.lines([sampler.run(data) for data in _corpus(name)])

    def in_parser(lines: set[Line]) -> int:
        return sum(file.endswith(_PARSER) for file, _ in lines)

    return Trial(
        runs_per_s=summary["execs"] / seconds,
        bugs=summary["bugs"],
        lines=(len(first), len(last)),
        with_start_up=(len(first | start_up), len(last | start_up)),
        in_parser=(in_parser(first), in_parser(last)),
        parser_lines=sum(each["lines_total"] for each in files if each["file"].endswith(_PARSER)),
    )


def _on_loopback(server: Server, corpus: str, core: int) -> tuple[float, loopback.Comparison]:
    """Measures the baseline, and compares replies. This needs a process of its own."""
    os.sched_setaffinity(0, [core])
    if not send_messages.enter_private_network():
        raise SystemExit("The real servers need a network namespace, which is not allowed here.")
    run(["ip", "route", "add", "default", "dev", "lo"])  # Datagrams to other hosts are dropped.
    send_messages.adopt_orphans()
    inputs = sorted(_corpus(corpus))
    chosen = random.Random(1).sample(inputs, min(_COMPARED, len(inputs)))
    return loopback.measure_baseline(server, _BASELINE_S), loopback.compare(server, chosen)


def main(
    seconds: Annotated[int, typer.Option(help="The length of each trial.")] = 60,
    cores: Annotated[int, typer.Option(help="How many trials run at a time.")] = 1,
    without: Annotated[str, typer.Option(help="A technique to turn off, such as states.")] = "",
) -> None:
    """Fuzzes each server three times on one core. Trials that were saved are not run again."""
    free: SimpleQueue[int] = SimpleQueue()
    for core in last_cores(cores):
        free.put(core)
    for server in SERVERS.values():
        server.build()

    def name_of(server: Server, seed: int) -> str:
        return f"{server.name}-{seconds}s-{without or 'all'}-{seed}"

    def trial_of(server: Server, seed: int) -> Trial:
        if not (saved := FOLDER / f"{name_of(server, seed)}.json").exists():
            trial = _fuzz(server, saved.stem, seconds, seed, core := free.get(), without)
            free.put(core)
            saved.write_bytes(msgspec.json.encode(trial))
            print(saved.stem, trial, flush=True)
        return msgspec.json.decode(saved.read_bytes(), type=Trial)

    with ThreadPoolExecutor(cores) as pool:
        started = {n: [pool.submit(trial_of, s, i) for i in _SEEDS] for n, s in SERVERS.items()}
    headings = "Server, Runs/s, Seeds' lines, Lines, Ratio, Ratio with start-up, Bugs"
    rows = [headings.split(", ") + ([] if without else ["Baseline", "Speed", "Same replies"])]
    for name, server in SERVERS.items():
        trials = [each.result() for each in started[name]]
        rate, first = median(each.runs_per_s for each in trials), trials[0]
        lines = median(each.lines[1] for each in trials)
        whole = median(each.with_start_up[1] for each in trials) / first.with_start_up[0]
        row = [name, f"{rate:,.0f}", f"{first.lines[0]:,}", f"{lines:,.0f}"]
        row += [f"{lines / first.lines[0]:.2f}x", f"{whole:.2f}x", str(sum(t.bugs for t in trials))]
        if total := first.parser_lines:
            share = median(each.in_parser[1] for each in trials) / total
            seeds = first.in_parser[0] / total
            print(f"{_PARSER}: {share:.1%} of its lines; the seeds have {seeds:.1%}.")
        if not without:
            with ProcessPoolExecutor(1) as apart:
                job = apart.submit(_on_loopback, server, name_of(server, 1), last_cores(1)[0])
            baseline, (count, with_replies, different) = job.result()
            same = f"{count - len(different)} of {count} ({with_replies} have a reply)"
            row += [f"{baseline:,.0f}", f"{rate / baseline:,.0f}x", same]
        rows.append(row)
    print(table(rows))


if __name__ == "__main__":
    typer.run(main)
