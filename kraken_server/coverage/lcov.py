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

from kraken_server.coverage.report import NO_FILE, CoverageReport
from kraken_server.coverage.sources import is_system_file
from kraken_server.util.text import one_line

_ESCAPE = re.compile(r"\\(n|x[0-9a-f]{2}|u[0-9a-f]{4})")


def write_lcov(coverage: CoverageReport) -> str:
    """Returns the text of a tracefile that covers all source files except the system's."""
    branches = defaultdict(list)
    for block, choice in enumerate(coverage.graph.choices):
        if choice:
            branches[coverage.scope_files[choice[0]]].append((choice[1], block))
    rows = (row for file in _own_files(coverage) for row in _record(coverage, file, branches[file]))
    return "".join(f"{one_line(row)}\n" for row in rows)


def renamed_files(coverage: CoverageReport) -> list[str]:
    """Lists the files whose paths a tracefile can hold only with escapes."""
    paths = (one_line(_path_of(coverage, file)) for file in _own_files(coverage))
    return [path for path in paths if _ESCAPE.search(path) and not os.path.exists(path)]


def _own_files(coverage: CoverageReport) -> Iterator[str]:
    return (file for file in coverage.file_scopes if file != NO_FILE and not is_system_file(file))


def _path_of(coverage: CoverageReport, file: str) -> str:
    return os.path.join(coverage.sources.root or "", file)


def _record(coverage: CoverageReport, file: str, branches: list[tuple[int, int]]) -> Iterator[str]:
    if not (lines := coverage.file_lines(file)):
        return
    yield "TN:"
    yield f"SF:{_path_of(coverage, file)}"
    yield from _function_rows(coverage, file, lines)
    yield from _branch_rows(coverage, branches, lines)
    yield from (f"DA:{line},{inputs}" for line, inputs in lines.items())
    yield from _totals("L", list(lines.values()))
    yield "end_of_record"


def _function_rows(coverage: CoverageReport, file: str, lines: dict[int, int]) -> Iterator[str]:
    """Yields the FN rows of a file, without the functions that lcov would refuse.

    lcov takes a function to end where the next one starts, and demands that it is hit exactly if
    one of those lines is. A lambda that is never called, in a function that is, breaks that rule.
    """
    starting_at: dict[int, dict[str, int]] = defaultdict(dict)
    for scope in coverage.file_scopes[file]:
        name, _, start = coverage.graph.scopes[scope]
        name = name.replace(",", ";")  # A comma would end the field.
        inputs = max(coverage.scope_lines[scope].values(), default=0)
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
            for number, arm in enumerate(coverage.graph.successors[block])
        ]
        if line in lines and bool(lines[line]) == any(taken for _, _, taken in arms):
            for test, number, taken in arms:
                counts.append(taken or 0)
                yield f"BRDA:{line},{test},{number},{'-' if taken is None else taken}"
    yield from _totals("BR", counts)


def _totals(prefix: str, counts: list[int]) -> list[str]:
    return [f"{prefix}F:{len(counts)}", f"{prefix}H:{sum(map(bool, counts))}"]
