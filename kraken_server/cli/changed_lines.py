"""The text that lists the changed lines which were not tested."""

from itertools import groupby

from kraken_server.cli.output import paragraphs
from kraken_server.models import ChangeCoverage, ChangedLine

_SHOWN_GROUPS = 20
_SHOWN_LINES = 6  # in each group
_SHOWN_FILES = 10


def format_changes(changes: ChangeCoverage) -> list[str]:
    """Returns the lines that were missed or not built, grouped by their function and reason."""
    parts = [
        _format_lines("Changed lines that were not reached:", changes.missed),
        _format_lines("Changed lines that are not in any target:", changes.not_built),
    ]
    if files := changes.other_files:
        more = f" and {len(files) - _SHOWN_FILES:,} more" if files[_SHOWN_FILES:] else ""
        parts.append(
            [f"Changed files that are not C or C++: {', '.join(files[:_SHOWN_FILES])}{more}"]
        )
    return paragraphs(filter(None, parts))


def _format_lines(heading: str, lines: list[ChangedLine]) -> list[str]:
    grouped = groupby(lines, lambda line: (line.file, line.function, line.reason))
    groups = [list(group) for _, group in grouped]
    shown = []
    for group in groups[:_SHOWN_GROUPS]:
        first = group[0]
        shown.append(
            f"  {first.file}:{first.line}" + (f" in {first.function}" if first.function else "")
        )
        shown.append(f"    {first.reason}")
        for line in group[:_SHOWN_LINES]:
            note = "  (beside a deletion)" if line.beside_deletion else ""
            shown.append(f"    {line.line:>6} | {line.text}{note}")
        shown += (
            [f"           and {len(group) - _SHOWN_LINES:,} more"] if group[_SHOWN_LINES:] else []
        )
    if hidden := sum(map(len, groups[_SHOWN_GROUPS:])):
        shown.append(f"  --json lists these and {hidden:,} more.")
    return [heading, *shown] if lines else []
