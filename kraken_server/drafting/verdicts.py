"""Runs a trial on some inputs, and decides whether its call is a proper use of the library.

A call that fails on one of the project's own files, or on many inputs, is taken to be a misuse. One
that fails only now and then has probably found a bug, so it is kept.
"""

import re
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from kraken_server.analysis.sampling import Run, Sample
from kraken_server.drafting.probe import Probe, Trial
from kraken_server.ipc.protocol import Outcome
from kraken_server.triage.harness_check import describe_failure, is_leak, suggests_precondition

MARKER = b"\nARGS:"  # draft.h takes the arguments from after this.

# These are the numbers that calls are tried with: small ones, mixed bits, and the largest.
_ARGUMENT_BYTES = (1, 2, 0xAA, 0xFF)
_SEEDS_WITH_ARGUMENTS = 4
_MOST_FAILING = 0.7  # of the inputs that are not seeds
_MOST_FAILING_ARGUMENTS = 0.5  # of those with one kind of arguments
_MOST_LIKE_MISUSE = 0.05  # of all inputs, for a leak, an assertion or a null pointer


class Group(Enum):
    """Where an input comes from."""

    SEED = auto()  # It is one of the project's files, and the library accepts it.
    OTHER = auto()


class Input(NamedTuple):
    """An input to try calls on."""

    name: str
    data: bytes
    group: Group | int  # A number is the byte that all its arguments are made of.


class Verdict(NamedTuple):
    """How a trial did."""

    problem: str  # It is empty if the call may be used.
    runs: list[Run]
    successes: list[bool]  # whether the call was made in each run, and succeeded
    example: Input | None = None  # This input shows the problem.


def with_arguments(data: bytes, byte: int) -> bytes:
    """Adds arguments to an input: one of its own words for each string, and this for each byte."""
    found: list[bytes] = re.findall(rb"[A-Za-z_]\w*", data[:1000]) or [b"a"]
    word = found[byte % min(len(found), 3)][:20]
    return data + MARKER + (word + b"\0") * 12 + bytes([byte]) * 96


def add_arguments(inputs: Sequence[Input]) -> list[Input]:
    """Returns these inputs, and then the first few with each kind of arguments."""
    return [
        *inputs,
        *(
            Input(f"{each.name}, with other arguments", with_arguments(each.data, byte), byte)
            for byte in _ARGUMENT_BYTES
            for each in inputs[:_SEEDS_WITH_ARGUMENTS]
        ),
    ]


def as_inputs(samples: Sequence[Sample], group: Group = Group.OTHER) -> list[Input]:
    """Makes inputs of samples. Only a file of the project's counts as a seed."""
    return [Input(each.name, each.data, group if each.is_file else Group.OTHER) for each in samples]


def judge(probe: Probe, trial: Trial, inputs: Sequence[Input], may_leak: bool = False) -> Verdict:
    """Runs a trial on each input, or until it has shown a problem.

    With `may_leak`, it may leak on some inputs. Many parsers do when they find an error.
    """
    if trial in probe.errors:
        return Verdict(f"A call to it does not compile: {probe.errors[trial]}.", [], [])
    if not any(step.takes_arguments or step.loop for chain in trial.draft for step in chain):
        inputs = [each for each in inputs if isinstance(each.group, Group)]
    sizes = Counter(each.group for each in inputs)
    failures: Counter[Group | int] = Counter()
    runs, failed, like_misuse = list[Run](), list[tuple[Input, Run]](), 0
    for each in inputs:
        # If an input fails by itself, its arguments are not to blame.
        if any(each.data.startswith(other.data + MARKER) for other, _ in failed):
            continue
        runs.append(run := probe.run(trial, each.data))
        if not run.has_failed:
            continue
        failed.append((each, run))
        failures[each.group] += 1
        like_misuse += suggests_precondition(run) and not (may_leak and is_leak(run))
        most = _MOST_FAILING if each.group is Group.OTHER else _MOST_FAILING_ARGUMENTS
        if (
            each.group is Group.SEED
            or failures[each.group] > max(1, most * sizes[each.group])
            or like_misuse > max(1, _MOST_LIKE_MISUSE * len(inputs))
            or run.outcome in (Outcome.TIMED_OUT, Outcome.OUT_OF_MEMORY)
        ):
            return _failure(each, run)
    successes = list(map(probe.has_succeeded, runs))
    if failed and like_misuse >= sum(successes):
        return _failure(*failed[0])
    return Verdict("", runs, successes)


def _failure(example: Input, run: Run) -> Verdict:
    return Verdict(f"It {describe_failure(run)} on {example.name}.", [], [], example)
