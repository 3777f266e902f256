"""The verdict of `kraken fuzz`: what fails the job, and the text and Markdown that say so."""

import re
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from kraken_server.cli.bug_text import format_bugs, format_what_it_needs
from kraken_server.cli.changed_lines import format_changes
from kraken_server.cli.output import paragraphs
from kraken_server.health import doubt_about
from kraken_server.languages import python, rust
from kraken_server.models import Bug, BugStatus, ChangeCoverage, Notice, State, Summary
from kraken_server.util.text import format_count, one_line

_LONGEST_BLOCK = 12_000  # characters; GitHub takes a comment of up to 65,536


@dataclass
class Verdict:
    """The results of a command's campaigns, taken together."""

    summaries: list[Summary]
    found: dict[Path, list[Bug]]  # the bugs, by their campaigns' folders
    unread: list[str]  # the campaigns that could not be read
    changes: ChangeCoverage | None = None
    collapses: dict[str, Notice] = field(default_factory=dict)  # by the campaign's name
    allows_collapse: bool = False
    required_percent: float | None = None

    @property
    def open_bugs(self) -> list[Bug]:
        """The open bugs of all the campaigns."""
        return [bug for each in self.found.values() for bug in each if bug.status is BugStatus.OPEN]

    @property
    def failed(self) -> list[Summary]:
        """The campaigns that could not run."""
        return [summary for summary in self.summaries if summary.state is State.FAILED]

    @property
    def doubtful(self) -> list[Summary]:
        """The campaigns that ran, but whose lack of bugs would say nothing."""
        return [each for each in self.summaries if each not in self.failed and doubt_about(each)]

    @property
    def has_result(self) -> bool:
        """Whether every campaign's result can be trusted."""
        return not (self.failed or self.doubtful or self.unread)

    def failures(self) -> list[str]:
        """Returns a sentence for each reason to exit with status 1. They hold no user's text."""
        reasons = []
        if failing := sum(bug.fails_gate for bug in self.open_bugs):
            reasons.append(f"It found {format_count(failing, 'bug')}.")
        if self.collapses and not self.allows_collapse:
            reasons.append(
                f"Coverage has collapsed in {format_count(len(self.collapses), 'target')}."
            )
        if self.changes and self.required_percent is not None and self.has_result:
            counts = self.changes.counts()
            if 100 * counts.reached < self.required_percent * counts.total:
                share = f"{100 * counts.reached // counts.total}% of the changed lines"
                reasons.append(f"It reached {share}, but {self.required_percent:g}% are required.")
        return reasons

    def uncounted_files(self) -> list[str]:
        """Returns the changed Python and Rust files, which a required share says nothing about."""
        files = self.changes.other_files if self.changes and self.required_percent else []
        return [file for file in files if python.is_source(file) or rust.is_source(file)]

    def text(self) -> list[list[str]]:
        """Returns the paragraphs for a terminal."""
        parts = [format_changes(self.changes)] if self.changes else []
        parts.append(self._collapse_lines())
        counts = self.changes.counts() if self.changes else None
        has_collapsed = self.collapses and not self.allows_collapse
        if any(self.found.values()) or (self.has_result and not has_collapsed):
            parts.append(format_bugs(self.found, counts))
        elif counts and self.has_result:
            parts.append([str(counts)])
        return list(filter(None, parts))

    def markdown(self) -> str:
        """Returns a summary for a pull request. Users' text appears only in code blocks."""
        failures = self.failures()
        outcome = "failed" if failures else "passed" if self.has_result else "has no result"
        counts = str(self.changes.counts()) if self.changes else "No diff was given."
        lines = [f"## Kraken {outcome}", "", " ".join([*failures, counts])]
        bugs = sorted(self.open_bugs, key=lambda bug: not bug.fails_gate)
        for fails, group in groupby(bugs, lambda bug: bug.fails_gate):
            title = "Bugs that fail the job" if fails else "Known or flaky bugs"
            lines += _section(title, paragraphs(map(_format_bug, group)))
        lines += _section("Coverage", self._collapse_lines())
        lines += _section(
            "What was not tested", format_changes(self.changes) if self.changes else []
        )
        notes = [f"{each.name}: {each.error}" for each in self.failed]
        notes += [f"{name} could not be read." for name in self.unread]
        notes += [f"{s.name}: {w.message} {w.remedy}" for s in self.summaries for w in s.warnings]
        return "\n".join([*lines, *_section("Warnings", notes), ""])

    def _collapse_lines(self) -> list[str]:
        if not self.collapses:
            return []
        lines = [f"{name}: {each.message}" for name, each in self.collapses.items()]
        first = next(iter(self.collapses.values()))
        return [*lines, "This was allowed." if self.allows_collapse else first.remedy]


def _format_bug(bug: Bug) -> list[str]:
    lines = [f"{bug.title} [{bug.baseline or bug.status}, severity {bug.severity}], bug {bug.id}"]
    if place := bug.location:
        lines.append(f"  {place.file}:{place.line}: {bug.source_line() or ''}".rstrip())
    lines += [f"  {text}" for text in (bug.detail, bug.baseline_reason) if text]
    return lines + format_what_it_needs(bug)


def _section(title: str, lines: list[str]) -> list[str]:
    """Returns a heading and a code block, whose fence is longer than any that the lines hold."""
    if not lines:
        return []
    text = "\n".join(map(one_line, lines))
    is_cut, text = len(text) > _LONGEST_BLOCK, text[:_LONGEST_BLOCK]
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    rest = ["", "The rest is in the job's log."] if is_cut else []
    return ["", f"### {title}", "", f"{fence}text", text, fence, *rest]
