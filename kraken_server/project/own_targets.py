"""Finds the targets that a project already has: its harnesses, and its programs and servers."""

import re
import shutil
from collections.abc import Container, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from kraken_server.analysis.sampling import Sample, Sampler, varies
from kraken_server.coverage.arrays import join
from kraken_server.drafting.probe import CompileError
from kraken_server.errors import KrakenError
from kraken_server.ipc.binary_info import binary_info_of, may_be_server
from kraken_server.ipc.launch import LIBRARIES
from kraken_server.ipc.protocol import Outcome
from kraken_server.project.binaries import Binaries
from kraken_server.project.checkout import C_SOURCES, CXX_SOURCES, Checkout, is_for_testing
from kraken_server.project.products import HARNESS_FUNCTION
from kraken_server.project.servers import NEEDS_SETTINGS, find_socket
from kraken_server.project.targets import Findings, NewTarget, Skip, TargetKind
from kraken_server.triage.harness_check import check_harness

_DEFINITION = re.compile(rf"\b{HARNESS_FUNCTION}\s*\([^;{{]*\)\s*(?:try\s*)?\{{".encode())
_HELPER_NAME = re.compile(r"(^|[_-])(gen|mk|make)|gen(erator)?$")
# The second list is tried only if a program reads its input in neither of the usual ways.
_ARGUMENTS = (
    [["@@"], []],
    [["@@", "output"], ["-i", "@@"], ["-f", "@@"], ["-"], ["-i", "@@", "-o", "output"]],
)
_FIRST_SAMPLES = 60
_PROGRAM_SAMPLES = 400
_MOST_DICTIONARIES = 2
_OTHER_SOCKETS = "To fuzz that too, copy its campaign and change `socket`."


def find_harnesses(
    findings: Findings, binaries: Binaries, samples: Sequence[Sample], known: Container[str]
) -> None:
    """Adds each harness in the checkout that compiles, unless its path is `known`."""
    checkout = findings.checkout
    for source in checkout.files:
        if str(source) in known or not _defines_harness(checkout.root / source):
            continue
        target = NewTarget(findings.new_name(source.stem), TargetKind.HARNESS, source)
        try:
            binaries.compile(checkout.root / source, *target.programs(checkout))
            findings.find_seeds(target, samples)
            problems = list(check_harness(target.runnable(checkout), target.seeds, [], []))
        except KrakenError as error:
            reason = error.cause
            if isinstance(error, CompileError):
                reason = f"It does not compile: {error.reason}"
            findings.skipped.append(Skip(str(source), reason, is_final=False))
            remove_programs(target, checkout)
            continue
        findings.warnings += [f"{target.name}: {each}" for each in problems]
        add_dictionaries(target, checkout)
        findings.targets.append(target)


def find_programs(
    findings: Findings, binaries: Binaries, samples: Sequence[Sample], known: Container[str]
) -> None:
    """Adds each program that reads a file or stdin, unless its path in the build is `known`."""
    products, checkout = binaries.fast, findings.checkout
    installs_some = any(map(products.is_installed, products.programs))
    for program in products.programs:
        path = program.relative_to(products.tree.root)
        if str(path) in known or binary_info_of(str(program)).is_harness:
            continue
        names = (products.relative(program), products.main_source(program) or Path())
        reason = ""
        if any(map(is_for_testing, names)) and not products.is_installed(program):
            reason = "It is a test or an example."
        elif not products.is_installed(program) and (
            installs_some or _HELPER_NAME.search(program.name)
        ):
            reason = "It is not installed, so it is taken to be a helper of the build."
        if reason:
            findings.skipped.append(Skip(str(path), reason, is_notable=False))
            continue
        name = findings.new_name(program.name)
        # Many programs leave their memory for their exit to free, which is no bug.
        more = {"fuzz_options": True, "leaks": False}
        target = NewTarget(name, TargetKind.PROGRAM, path, more=more)
        is_server = may_be_server(str(program))
        try:
            binaries.copy(path, *target.programs(checkout))
            if is_server and (sockets := find_socket(target, checkout)):
                target.kind = TargetKind.SERVER
                if others := " and ".join(sockets[1:]):
                    findings.warnings.append(f"{name} also listens on {others}. {_OTHER_SOCKETS}")
            else:
                target.arguments = _find_arguments(target, checkout, samples)
            findings.find_seeds(target, samples[:_PROGRAM_SAMPLES])
        except KrakenError as error:
            is_unstarted = is_server and target.kind is TargetKind.PROGRAM
            findings.skipped.append(
                Skip(str(path), NEEDS_SETTINGS if is_unstarted else error.cause)
            )
            remove_programs(target, checkout)
            continue
        add_dictionaries(target, checkout)
        findings.targets.append(target)


def add_dictionaries(target: NewTarget, checkout: Checkout) -> None:
    """Gives a target the dictionary that is named after it, or the project's only ones."""
    found = [p for p in checkout.files if p.suffix == ".dict" and "fuzz" in str(p).lower()]
    named = [path for path in found if path.stem in target.name]
    if chosen := named or (found if len(found) <= _MOST_DICTIONARIES else []):
        target.more["dictionaries"] = list(map(str, chosen))


def remove_programs(target: NewTarget, checkout: Checkout) -> None:
    """Deletes what was built for a target that is not used."""
    for program in target.programs(checkout):
        program.unlink(missing_ok=True)
        shutil.rmtree(f"{program}{LIBRARIES}", ignore_errors=True)


def _defines_harness(path: Path) -> bool:
    with suppress(OSError):
        return path.suffix in (*C_SOURCES, *CXX_SOURCES) and bool(
            _DEFINITION.search(path.read_bytes())
        )
    return False


def _find_arguments(target: NewTarget, checkout: Checkout, samples: Sequence[Sample]) -> list[str]:
    """Returns the arguments with which the samples get furthest into a program."""
    inputs = [b"", b"hello world\n", bytes(range(256)), *(s.data for s in samples[:_FIRST_SAMPLES])]
    runnable = replace(target.runnable(checkout), leaks=False)
    for listed in _ARGUMENTS:
        edges = {}
        for number, arguments in enumerate(listed):
            with Sampler(replace(runnable, command=[runnable.command[0], *arguments])) as sampler:
                runs = sampler.run_all(inputs)
            if all(run.outcome is Outcome.TIMED_OUT for run in runs):
                raise KrakenError("It does not end, whatever its input.", "")
            if varies(runs):
                edges[number] = len(set(join(run.edges for run in runs).tolist()))
        if edges:
            return listed[max(edges, key=edges.__getitem__)]
    raise KrakenError("Neither a file nor stdin makes a difference to it.", "")
