"""Notices when a target reaches far less code than its baseline did, and finds where it stops.

Totals alone would mislead: code that an early `return` cuts off is dropped by the compiler, and so
looks as if it had been deleted. So the baseline's lines are followed into the new source, where it
can be had. All of this blocks.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from kraken_server.coverage.comparison import follow_lines
from kraken_server.coverage.report import CoverageReport
from kraken_server.coverage.sources import squeezed
from kraken_server.diff.patch import parse_patch
from kraken_server.diff.syntax import Syntax
from kraken_server.errors import KrakenError
from kraken_server.models import AnnotatedSource, Notice, Summary
from kraken_server.suggestions.advisor import Advisor

COLLAPSED = "coverage-collapsed"
_LEAST_SHARE = 0.5
_EDIT_WEIGHT = 10
_MOST_EDGES_PER_LINE = 5  # on average, over a diff's deleted lines
_SUSPECT_SHARE = 0.7  # Lines are compared only if edges or regions have fallen below this share.


class _LostLine(NamedTuple):
    """A line that the baseline reached, that is still in the source, and that no input reaches."""

    is_at_frontier: bool  # Its function still runs, or has been edited above it.
    weight: int  # This is the baseline's inputs that reached it, and more if it follows an edit.
    where: str


def find_collapse(
    now: Summary,
    before: Summary,
    diff: str | None,
    read_report: Callable[[], CoverageReport],
    read_baseline: Callable[[], list[AnnotatedSource]],
    warn: Callable[[str], None],
) -> Notice | None:
    """Returns a notice if under half of what the baseline reached, and still exists, is reached."""
    pairs = ((now.edges, before.edges), (now.regions, before.regions))
    if all(count >= _SUSPECT_SHARE * earlier for count, earlier in pairs):
        return None
    lost: list[_LostLine] = []
    report, expected = None, 0
    try:
        report = read_report()
        for line in (each for old in read_baseline() for each in _follow(old, report)):
            expected += 1
            lost += [line] if line else []
    except KrakenError as error:
        warn(
            f"{now.name} covers less than its baseline, but only their totals of edges can be "
            f"compared, which may miss a collapse. {error.cause} {error.remedy}"
        )
    if report and expected:
        files = (name for name, path, _, tree in report.sources if tree.relative(path))
        reached = sum(bool(inputs) for file in files for inputs in report.file_lines(file).values())
        unit, where = "lines", max(lost).where if lost else ""
    else:
        removed = max(0, before.edges_total - now.edges_total)
        if diff is not None and not any(patch.is_deleted for patch in parse_patch(diff)):
            deleted = sum(len(hunk.removed) for patch in parse_patch(diff) for hunk in patch.hunks)
            removed = min(removed, _MOST_EDGES_PER_LINE * deleted)
        reached, expected, unit = now.edges, before.edges - removed, "edges"
        where = _describe_blocker(report) if report else ""
    if reached >= _LEAST_SHARE * expected:
        return None
    message = f"Coverage has collapsed: {reached:,} {unit} are reached, but the baseline reached "
    message += f"{expected:,}, not counting code that was removed. {where}"
    remedy = "If that is intended, give --allow-collapse."
    return Notice(code=COLLAPSED, message=message.strip(), remedy=remedy)


def _follow(old: AnnotatedSource, report: CoverageReport) -> Iterator[_LostLine | None]:
    """Yields an item for each reached line that is still there. It is None if that still runs."""
    if (text := report.builds[0].sources.read(old.file)) is None:
        return
    syntax = Syntax(old.file, text)
    inputs = report.file_lines(old.file)
    new_code = list(map(squeezed, syntax.code))
    numbers = follow_lines([line.text for line in old.lines], text)
    earlier = {new: old.lines[number - 1] for new, number in numbers.items()}
    frontier = None  # the last line that runs or is new, if no lost line has followed it
    for number, code in enumerate(new_code, 1):
        was_reached = number in earlier and earlier[number].inputs
        if inputs.get(number) or (code and number not in earlier):
            frontier = number
            yield from [None] if was_reached else []
        elif was_reached and not _is_compiled_out(syntax, number, inputs):
            function = syntax.function_at(number)
            name = f" in {function.name}" if function else ""
            if is_inside := bool(function and frontier and frontier in function.lines):
                assert frontier
                where = f"Inputs now turn away at {old.file}:{frontier}{name}: "
                where += text[frontier - 1].strip()
            else:
                where = f"Inputs now turn away before {old.file}:{number}{name}."
            yield _LostLine(
                is_inside, was_reached * (1 if frontier in earlier else _EDIT_WEIGHT), where
            )
            frontier = None


def _is_compiled_out(syntax: Syntax, number: int, inputs: dict[int, int]) -> bool:
    branch = None if number in inputs else syntax.branch_at(number)
    return bool(branch) and not any(line in inputs for line in branch or ())


def _describe_blocker(report: CoverageReport) -> str:
    for blocker, *_ in Advisor(report).blockers():
        place = f"{blocker.file}:{blocker.line} in {blocker.function}"
        return f"The branch that hides the most code is at {place}: {blocker.text or ''}"
    return "No branch turns inputs away, so look for a new `return` or a call that was removed."
