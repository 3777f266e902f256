"""Checks a harness for signs that it misuses its library. All of it blocks."""

import signal
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from kraken_server.analysis.sampling import Run, Sample, Sampler, varies
from kraken_server.corpus.seed_files import DEFAULT_SEEDS
from kraken_server.ipc.protocol import Outcome, RunnerKind
from kraken_server.ipc.records import Target
from kraken_server.models import Bug, Notice
from kraken_server.triage import kinds
from kraken_server.util.text import printable

FAILS_ON_SEEDS = "fails-on-seeds"
FAULT_IN_HARNESS = "fault-in-harness"
IGNORES_INPUT = "ignores-input"
KEEPS_STATE = "keeps-state"

_HARNESS = "LLVMFuzzerTestOneInput"
_NEAR_NULL = 4096
_MOST_SEEDS = 200
_REPEATED_INPUTS = 4
_REPEATS = 12
_LEAST_CHANGE = 0.05  # the share of an input's coverage that must differ between its runs


def describe_failure(run: Run) -> str:
    """Says how a run has failed, as in "leaks memory"."""
    findings = kinds.parse_sanitizer_report(run.fault.report) if run.fault else []
    if findings:
        kind = findings[0].kind
        return "leaks memory" if kind == kinds.LEAK else f"crashes ({kind})"
    if run.outcome is Outcome.CRASHED:
        return f"crashes ({kinds.BY_SIGNAL.get(run.fault.signal if run.fault else 0, 'signal')})"
    others = {Outcome.TIMED_OUT: "hangs", Outcome.OUT_OF_MEMORY: "runs out of memory"}
    return others.get(run.outcome, "calls exit()")


def is_leak(run: Run) -> bool:
    """Says whether a run has failed by leaking memory."""
    findings = kinds.parse_sanitizer_report(run.fault.report) if run.fault else []
    return any(each.kind == kinds.LEAK for each in findings)


def suggests_precondition(run: Run) -> bool:
    """Says whether a run has failed in a way that a wrong call often does.

    Those ways are a leak, a wrong free, a failed assertion, an exit and a null pointer.
    """
    if not (fault := run.fault) or fault.outcome is Outcome.RAN:
        return True
    if findings := kinds.parse_sanitizer_report(fault.report):
        return findings[0].kind in (kinds.LEAK, "double-free", "bad-free", "heap-use-after-free")
    is_null = fault.signal == signal.SIGSEGV and fault.address < _NEAR_NULL
    return is_null or fault.signal == signal.SIGABRT


def is_in_harness(bug: Bug) -> bool:
    """Says whether a bug is blamed on the harness's own function, and not on what that calls."""
    return bool(bug.frames) and bug.frames[0].function.startswith(_HARNESS)


def check_harness(
    target: Target, seeds: Sequence[Sample], corpus: Sequence[bytes], bugs: Sequence[Bug]
) -> Iterator[Notice]:
    """Yields what is wrong with a harness, given its seeds and what some fuzzing has found."""
    seeds = seeds[:: len(seeds) // _MOST_SEEDS + 1]
    for variant in reversed(target.variants()):  # A sanitizer says best what is wrong.
        with Sampler(replace(variant, leaks=target.leaks, runner=RunnerKind.AUTO)) as sampler:
            runs = sampler.run_all(each.data for each in seeds)
        if failed := [(each, run) for each, run in zip(seeds, runs, strict=True) if run.has_failed]:
            seed, run = failed[0]
            message = (
                f"The harness fails on {len(failed):,} of {len(seeds):,} seeds. It "
                f"{describe_failure(run)} on {printable(seed.name)}."
            )
            remedy = "If that seed is valid, check the harness's calls and what it frees."
            yield Notice(code=FAILS_ON_SEEDS, message=message, remedy=remedy)
            break
    for bug in filter(is_in_harness, bugs):
        place = f" at {bug.location.file}:{bug.location.line}" if bug.location else ""
        message = f"The harness itself has a {bug.kind}{place}."
        remedy = "Check its sizes, the results that it uses, and what it frees."
        yield Notice(code=FAULT_IN_HARNESS, message=message, remedy=remedy)
    inputs = [*(each.data for each in seeds), *corpus[:: len(corpus) // _MOST_SEEDS + 1]]
    yield from _check_runs(replace(target, leaks=False), [*inputs, *DEFAULT_SEEDS])


def _check_runs(target: Target, inputs: list[bytes]) -> Iterator[Notice]:
    with Sampler(replace(target, runner=RunnerKind.FORK)) as fresh:
        runs = fresh.run_all(inputs)
        if not varies(runs) and any(len(run.edges) for run in runs):
            message = "The harness does the same whatever its input."
            remedy = "Check that it passes the data on, and that no early test refuses all of it."
            yield Notice(code=IGNORES_INPUT, message=message, remedy=remedy)
        order = sorted(range(len(runs)), key=lambda index: -len(runs[index].edges))
        best = [inputs[index] for index in order[:_REPEATED_INPUTS] if len(runs[index].edges)]
        # What differs even between fresh processes is chance, and not state.
        steady = [data for data in best if not _changes(fresh, data)]
    if target.runner in (RunnerKind.AUTO, RunnerKind.HARNESS):
        with Sampler(target) as shared:
            shared.run_all(steady)  # A first run may set things up.
            if any(_changes(shared, data) for data in steady):
                message = "The harness keeps state between runs: one input takes different paths."
                remedy = "Reset that state in each run, or use --runner rewind, which is slower."
                yield Notice(code=KEEPS_STATE, message=message, remedy=remedy)


def _changes(sampler: Sampler, data: bytes) -> bool:
    """Says whether runs of one input differ."""
    first, *others = sampler.run_all([data] * _REPEATS)
    least = _LEAST_CHANGE * len(first.edges)
    return any(len(np.setxor1d(first.features, run.features)) > least for run in others)
