"""Writes coverage as an lcov tracefile, in which the counts are of inputs and not of runs.

lcov 2 refuses a whole file if its functions or branches seem to contradict its lines, so those that
would are left out. Every line is kept.
"""

import os
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

import numpy as np

from kraken_server.coverage.arrays import largest_by
from kraken_server.coverage.report import CoverageReport, Source
from kraken_server.coverage.sources import NO_FILE
from kraken_server.util.text import one_line

_ESCAPE = re.compile(r"\\(n|x[0-9a-f]{2}|u[0-9a-f]{4})")


_Function = tuple[str, int, int]  # its name, its first line, and the inputs that reach it


def write_lcov(coverage: CoverageReport) -> str:
    """Returns the text of a tracefile that covers all of the project's source files."""
    graph, rows = coverage.graph, coverage.rows
    functions: dict[int, list[_Function]] = defaultdict(list)
    reached = largest_by(len(graph.functions), rows["function"], coverage.reach[rows["block"]])
    files = coverage.function_files.tolist()
    for function, file, inputs in zip(graph.functions, files, reached.tolist(), strict=True):
        functions[file].append((function.name, function.line, inputs))
    # If the optimiser has removed the branch of a test that runs, its outcomes are not known.
    is_known = np.any([coverage.reach == 0, *(code.has_branch for code in coverage.code)], axis=0)
    branches = defaultdict(list)
    for block, line in graph.tests[is_known[graph.tests["block"]]][["block", "line"]].tolist():
        branches[files[graph.homes.item(block)]].append((line, block))
    records = (
        _record(coverage, source, functions[number], branches[number])
        for source, number in sorted((each, n) for n, each in enumerate(coverage.sources))
    )
    return "".join(f"{one_line(row)}\n" for record in records for row in record)


def renamed_files(tracefile: str) -> list[str]:
    """Lists the files whose paths a tracefile could hold only with escapes."""
    paths = (row[3:] for row in tracefile.split("\n") if row.startswith("SF:"))
    return [path for path in paths if _ESCAPE.search(path) and not os.path.exists(path)]


def _record(
    coverage: CoverageReport,
    source: Source,
    functions: list[_Function],
    branches: list[tuple[int, int]],
) -> Iterator[str]:
    if source.name == NO_FILE or not (lines := coverage.file_lines(source.name)):
        return
    yield "TN:"
    yield f"SF:{os.path.join(source.tree.root or '', source.name)}"
    yield from _function_rows(functions, lines)
    yield from _branch_rows(coverage, branches, lines)
    yield from (f"DA:{line},{inputs}" for line, inputs in lines.items())
    yield from _totals("L", list(lines.values()))
    yield "end_of_record"


def _function_rows(defined: list[_Function], lines: dict[int, int]) -> Iterator[str]:
    """Yields the FN rows of a file, without the functions that lcov would refuse.

    lcov takes a function to end where the next one starts, and demands that it is hit exactly if
    one of those lines is. A lambda that is never called, in a function that is, breaks that rule.
    """
    starting_at: dict[int, dict[str, int]] = defaultdict(dict)
    for whole_name, start, inputs in defined:
        name = whole_name.replace(",", ";")  # A comma would end the field.
        starting_at[start][name] = max(inputs, starting_at[start].get(name, 0))
    starting_at.pop(0, None)  # These functions have no line in the source.

    kept: list[tuple[int, str, int]] = []
    numbers = sorted(lines)
    end = len(numbers)
    # This goes backwards, because the lines of an omitted function pass to the one before it.
    for start, functions in sorted(starting_at.items(), reverse=True):
        first = bisect_left(numbers, start)
        counts = [lines[number] for number in numbers[first:end]]
        if counts and any(counts) == any(functions.values()):
            kept += [(start, name, inputs) for name, inputs in functions.items()]
            end = first

    uses = Counter(name for _, name, _ in kept)  # Overloads share a name, which lcov forbids.
    for start, name, inputs in sorted(kept):
        unique = name if uses[name] == 1 else f"{name} (line {start})"
        yield f"FN:{start},{unique}"
        yield f"FNDA:{inputs},{unique}"
    yield from _totals("FN", [inputs for _, _, inputs in kept])


def _branch_rows(
    coverage: CoverageReport, branches: list[tuple[int, int]], lines: dict[int, int]
) -> Iterator[str]:
    """Yields the BR rows of a file, without the branches that lcov would refuse.

    lcov demands that a line with branches is hit exactly if one of them is taken. That is not so
    where runs start on a line and never reach its test, as in `if (always_throws())`.
    """
    counts = []
    for line, tests in groupby(sorted(branches), key=itemgetter(0)):
        arms = [
            (test, number, int(coverage.reach[arm]) if coverage.reach[block] else None)
            for test, (_, block) in enumerate(tests)
            for number, arm in enumerate(coverage.graph.successors_of[block])
        ]
        if line in lines and bool(lines[line]) == any(taken for _, _, taken in arms):
            for test, number, taken in arms:
                counts.append(taken or 0)
                yield f"BRDA:{line},{test},{number},{'-' if taken is None else taken}"
    yield from _totals("BR", counts)


def _totals(prefix: str, counts: list[int]) -> list[str]:
    return [f"{prefix}F:{len(counts)}", f"{prefix}H:{sum(map(bool, counts))}"]
