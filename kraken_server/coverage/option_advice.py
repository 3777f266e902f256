"""Estimates how much unreached code lies behind a program's options, without running it."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from kraken_server.coverage.cfg import key_of
from kraken_server.coverage.elf import open_module
from kraken_server.coverage.models import OptionAdvice
from kraken_server.coverage.program_graph import ModuleKey, ProgramGraph
from kraken_server.coverage.report import CoverageReport
from kraken_server.ipc.binary_info import binary_info_of
from kraken_server.util.text import format_count

_GETOPT = ("getopt", "getopt_long", "getopt_long_only")
# glibc's headers rename getopt in strict POSIX mode, and gnulib renames its own copies.
_PARSERS = {
    *map(key_of, (*_GETOPT, "argp_parse", "__posix_getopt")),
    *(key_of(f"rpl_{name}") for name in _GETOPT),
}
_COMPARISONS = set(
    map(key_of, ["strcmp", "strncmp", "strcasecmp", "strncasecmp", "memcmp", "bcmp"])
)
_COMPARISON_NAME = re.compile(r"cmp|compare|equal|match|streq|starts_?with|operator==", re.I)
_AFL_INIT = key_of("__kraken_afl_init")

# This matches an option at the start of a string, or of a line of help.
_OPTION_LIKE = re.compile(rb"(?<=[\0\n])[ \t]*(--?[A-Za-z][\w-]*)(?=[\0\t\n ,=\[])")
# These are numbers, and the arguments that a sanitizer's runtime gives to its symbolizer.
_NOT_OPTIONS = re.compile(
    rb"-(inf|infinity|nan|i?C?fe)|--(default-arch|(no-)?demangle|(no-)?inlines)", re.IGNORECASE
)


def advise_on_options(coverage: CoverageReport) -> OptionAdvice | None:
    """Returns what fuzzing options could reach, if the program has some that are not fuzzed.

    Options mostly set flags that are tested in the parser's source file. So the estimate counts the
    unreached edges that the untaken branches of that file lead to.
    """
    graph, settings = coverage.graph, coverage.settings
    if not settings or settings.fuzz_options or key_of("main") not in graph.entries:
        return None
    if any(binary_info_of(os.fsdecode(module.path)).is_harness for module in coverage.modules):
        return None
    if any(_AFL_INIT in calls for calls in graph.calls):
        return None  # Its runs start too late to be given options.
    reach: list[int] = coverage.reach.tolist()
    files = [coverage.scope_files[scope] for scope, _ in graph.places]
    parsers = _parser_files(coverage, reach, files)
    untaken = (
        arm
        for test, choice in enumerate(graph.choices)
        if choice and reach[test] and coverage.scope_files[choice[0]] in parsers
        for arm in graph.successors[test]
        if not reach[arm]
    )

    def unreached_after(block: int) -> Iterable[int]:
        return (other for other in graph.next_blocks(block) if not reach[other])

    behind = _closure(untaken, unreached_after)
    if not (edges := int(np.isin(graph.edge_blocks, list(behind)).sum())):
        return None
    total, names = len(graph.edge_blocks), sorted(parsers)
    sandbox = "" if settings.confinement else ", with the confinement on"
    return OptionAdvice(
        files=names,
        edges_behind=edges,
        message=f"The program parses options in {', '.join(names)}. By estimate, they hide "
        f"{format_count(edges, 'unreached edge')}, of {total:,} edges in all.",
        remedy=f"Fuzz them too, with --fuzz-options (fuzz_options in the API){sandbox}.",
    )


def _parser_files(coverage: CoverageReport, reach: list[int], files: list[str]) -> set[str]:
    """Returns the source files that parse options. `files` has the file of each block."""
    graph = coverage.graph
    callers = [block for block, calls in enumerate(graph.calls) if not _PARSERS.isdisjoint(calls)]
    if reached := {files[block] for block in callers if reach[block]}:
        return reached
    if not callers and not _has_option_strings(coverage.modules):
        return set()
    # The parser is hand-written, or getopt is called only behind a subcommand.
    main = graph.entries[key_of("main")]
    counts = Counter(files[block] for block in _comparisons_near(graph, main) if not reach[block])
    # Other files that main calls into are likelier to compare the input than the arguments.
    likeliest = [files[main]] if files[main] in counts else [f for f, _ in counts.most_common(1)]
    return {*likeliest, *(files[block] for block in callers)}


def _comparisons_near(graph: ProgramGraph, main: int) -> list[int]:
    """Returns the blocks that compare strings, in main and in the functions that it calls."""
    own = _closure([main], graph.successors.__getitem__)
    callees = (entry for block in own for entry in graph.callees(block))

    def compares(block: int) -> bool:
        names = (graph.scopes[graph.places[entry][0]].name for entry in graph.callees(block))
        is_standard = not _COMPARISONS.isdisjoint(graph.calls[block])
        return is_standard or any(map(_COMPARISON_NAME.search, names))

    return sorted(filter(compares, own | _closure(callees, graph.successors.__getitem__)))


def _has_option_strings(modules: Sequence[ModuleKey]) -> bool:
    """Says whether the program's constant strings, and not its libraries', name an option."""
    for module in modules:
        with open_module(module.path, module.id) as elf:
            strings = elf.section(".rodata").data if elf.has_section(".interp") else b""
        if not all(map(_NOT_OPTIONS.fullmatch, _OPTION_LIKE.findall(b"\0" + strings))):
            return True
    return False


def _closure(starts: Iterable[int], following: Callable[[int], Iterable[int]]) -> set[int]:
    """Returns the starting blocks, and all those that follow from them."""
    found = set(starts)
    waiting = list(found)
    while waiting:
        new = set(following(waiting.pop())) - found
        found |= new
        waiting += new
    return found
