"""Shows a campaign on stderr: a live panel on a terminal, and plain lines elsewhere."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from kraken_server.cli.output import message_lines, tell
from kraken_server.models import Notice, Standing, State, Summary, now
from kraken_server.store.changes import Changes
from kraken_server.util.text import format_duration, one_line

_BUG_EVENTS = {
    "bug.found": "new bug",
    "bug.linked": "new bug",
    "bug.fixed": "fixed bug",
    "bug.reopened": "reopened bug",
}
# The time between two lines of figures is a tenth of the time so far, within these limits.
_LINE_GAPS_S = (2, 60)


def figures(summary: Summary) -> dict[str, str]:
    """Returns a campaign's main figures as text, by their labels."""
    found = summary.last_find_at
    return {
        "runs": f"{summary.execs:,} ({summary.execs_per_s:,.0f}/s)",
        "edges": f"{summary.edges:,} of {summary.edges_total:,}",
        "regions": f"{summary.regions:,} of {summary.regions_total:,}",
        "corpus": f"{summary.corpus_size:,}",
        "last find": f"{format_duration((now() - found).total_seconds())} ago" if found else "none",
        "workers": str(summary.degree),
        "bugs": str(summary.bugs),
    }


class View:
    """Shows a campaign's progress, warnings and new bugs as plain lines on stderr."""

    def __init__(self, name: str = "") -> None:
        """Takes a name to put before each line, for when several campaigns share stderr."""
        self._prefix = name and f"{name}: "
        self._warned: list[Notice] = []
        self._state: State | None = None
        self._next_line_s = 0.0

    def show(self, summary: Summary, changes: Changes) -> None:
        """Shows the events of one commit, and then the campaign as it now is."""
        for event in changes.events:
            self.show_event(event.type, event.data)
        self.show_campaign(summary)

    def show_event(self, kind: str, data: dict[str, Any]) -> None:
        """Announces a bug that was found, fixed or reopened, and ignores other events."""
        if words := _BUG_EVENTS.get(kind):
            if data.get("baseline") == Standing.KNOWN:
                words = words.replace("new", "known")
            with suppress(OSError):  # A closed terminal or pipe must not end the campaign.
                self.say(f"{words} {data['id']}: {data['title']}")

    def show_campaign(self, summary: Summary) -> None:
        """Shows a campaign's new warnings and, once it has a build, its figures."""
        for notice in summary.warnings:
            self.warn(notice)
        if summary.build:
            with suppress(OSError):
                self.show_figures(summary)

    def warn(self, notice: Notice) -> None:
        """Shows a warning, unless it has been shown before."""
        if notice not in self._warned:
            self._warned.append(notice)
            with suppress(OSError):
                self.say(f"warning: {notice}")

    def say(self, message: str) -> None:
        """Prints a message."""
        tell(*message_lines(self._prefix + message))

    def show_figures(self, summary: Summary) -> None:
        """Prints a line of figures, if the state has changed or the next line is due."""
        if summary.state is self._state and summary.elapsed_s < self._next_line_s:
            return
        least, most = _LINE_GAPS_S
        self._state = summary.state
        self._next_line_s = summary.elapsed_s + min(max(least, summary.elapsed_s / 10), most)
        text = ", ".join(f"{name} {value}" for name, value in figures(summary).items())
        self.say(f"[{format_duration(summary.elapsed_s)}] {summary.state}: {text}")


@contextmanager
def open_view() -> Iterator[View]:
    """Opens the view that suits stderr: a live panel on a terminal, or else plain lines."""
    if not sys.stderr.isatty():
        yield View()
        return
    from kraken_server.cli.panel import open_panel

    with open_panel() as panel:
        yield panel


def tabulate_campaigns(campaigns: list[Summary]) -> list[str]:
    """Returns the lines of a table with a row for each campaign."""
    rows = [["ID", "NAME", "STATE", "TIME", "RUNS", "EDGES", "WORKERS", "BUGS"]]
    for each in campaigns:
        figures = (f"{number:,}" for number in (each.execs, each.edges, each.degree, each.bugs))
        rows.append([each.id, each.name, each.state, format_duration(each.elapsed_s), *figures])
    if len({each.project for each in campaigns}) > 1:
        projects = ["PROJECT", *(each.project or "-" for each in campaigns)]
        rows = [[*row, project] for row, project in zip(rows, projects, strict=True)]
    return tabulate(rows)


def tabulate(cells: list[list[str]]) -> list[str]:
    """Returns the lines of a table. Cells are escaped first, so that the widths are right."""
    rows = [list(map(one_line, row)) for row in cells]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
