"""Adds up a project's bugs, coverage and core time over a period. All of it blocks."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, date, datetime, time, timedelta
from statistics import median

from kraken_server.daemon.trends import trend_of
from kraken_server.errors import KrakenError
from kraken_server.health import Health
from kraken_server.models import Bug, BugAction, BugStatus, Severity, Summary, TrendStep, now
from kraken_server.resources import OverdueBug, ProjectReport, SeverityTotals, UnhealthyTarget
from kraken_server.store.campaign_reader import CampaignReader

_DAY = timedelta(days=1)
# A spreadsheet takes such a text for a formula, or for a number or a date, as it does "12e45".
_NOT_TEXT = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]|[\d\s.,:/eE%-]*\d[\s%]*$")


def report_on(
    project: str,
    campaigns: list[Summary],
    read: Callable[[str], CampaignReader],
    period: tuple[date, date],
    deadlines: Mapping[Severity, int],
) -> ProjectReport:
    """Returns the report for some whole days, by UTC. `deadlines` are in days."""
    start, end = (datetime.combine(day, time(), UTC) for day in (period[0], period[1] + _DAY))
    bugs, notes, core_seconds = list[tuple[Bug, datetime | None]](), list[str](), 0.0

    def readers() -> Iterator[CampaignReader]:
        nonlocal core_seconds
        for campaign in campaigns:
            try:
                with read(campaign.id) as reader:
                    own = [(bug, _fixed_at(reader, bug)) for bug in reader.bugs() if _counts(bug)]
                    core_seconds += _core_seconds(reader, campaign, period)
                    bugs.extend(each for each in own if each[0].first_seen_at < end)
                    yield reader
            except KrakenError as error:
                notes.append(f"{campaign.name} is left out. {error.cause}")

    points = [each for each in trend_of(readers(), TrendStep.BUILD).points if each.since < end]
    first = max(0, sum(each.since < start for each in points) - 1)  # It was current at the start.
    names, closing = {each.id: each.name for each in campaigns}, min(end, now())
    totals, overdue = [], []
    for severity in (Severity.HIGH, Severity.MEDIUM, Severity.LOW):
        own = [(bug, fixed) for bug, fixed in bugs if bug.severity is severity]
        waits = [fixed - bug.first_seen_at for bug, fixed in own if fixed and start <= fixed < end]
        still_open = [bug for bug, fixed in own if not fixed or fixed >= end]
        late = [b for b in still_open if closing - b.first_seen_at > deadlines[severity] * _DAY]
        totals.append(
            SeverityTotals(
                severity=severity,
                opened=sum(bug.first_seen_at >= start for bug, _ in own),
                fixed=len(waits),
                open=len(still_open),
                overdue=len(late),
                deadline_days=deadlines[severity],
                median_days_to_fix=round(median(w / _DAY for w in waits), 2) if waits else None,
            )
        )
        overdue += [
            OverdueBug(
                **bug.model_dump(include={"id", "campaign", "title", "severity", "external_ref"}),
                campaign_name=names.get(bug.campaign, ""),
                days_open=(closing - bug.first_seen_at).days,
            )
            for bug in sorted(late, key=lambda each: each.first_seen_at)
        ]
    unhealthy = [each for each in campaigns if each.health is Health.UNHEALTHY]
    return ProjectReport(
        project=project,
        since=period[0],
        until=period[1],
        bugs=totals,
        overdue=overdue,
        builds=points[first:],
        unhealthy=[
            UnhealthyTarget(campaign=each.id, name=each.name, reasons=each.health_evidence)
            for each in unhealthy
        ],
        core_hours=round(core_seconds / 3600, 4),
        notes=notes,
    )


def as_csv(report: ProjectReport) -> str:
    """Writes a report with one figure in each row, which suits a pivot table."""
    rows: list[tuple[str, str, str, object]] = [
        ("period", report.project, "since", report.since),
        ("period", report.project, "until", report.until),
        ("period", report.project, "core_hours", report.core_hours),
    ]
    for totals in report.bugs:
        rows += [("bugs", totals.severity, *pair) for pair in totals if pair[0] != "severity"]
    for bug in report.overdue:
        rows += [("overdue", bug.id, *pair) for pair in bug if pair[0] != "id"]
    for build in report.builds:
        rows += [("builds", build.label, *pair) for pair in build if pair[0] != "label"]
    for target in report.unhealthy:
        rows += [("unhealthy", target.name, "reason", reason) for reason in target.reasons]
    rows += [("notes", report.project, "note", note) for note in report.notes]
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["section", "subject", "measure", "value"])
    writer.writerows([_as_cell(value) for value in row] for row in rows)
    return text.getvalue()


def _as_cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    return f"'{value}" if isinstance(value, str) and _NOT_TEXT.match(value) else value


def _counts(bug: Bug) -> bool:
    """A bug that several campaigns hit counts once, and one that is ignored does not count."""
    return not bug.linked_to and bug.status is not BugStatus.IGNORED


def _fixed_at(reader: CampaignReader, bug: Bug) -> datetime | None:
    """Returns when a bug was last closed, if it is fixed now."""
    if bug.status is not BugStatus.FIXED:
        return None
    fixed = None
    for change in reader.history(bug.id):
        statuses = [each.new for each in change.fields if each.field == "status"]
        if change.action is BugAction.FIX_VERIFIED or statuses == [BugStatus.FIXED]:
            fixed = fixed or change.time
        elif change.action is BugAction.REOPENED or statuses:
            fixed = None
    return fixed or bug.updated_at or bug.last_seen_at  # Release 1.0 kept no history.


def _core_seconds(reader: CampaignReader, campaign: Summary, period: tuple[date, date]) -> float:
    totals = {each.day: each.core_seconds for each in reader.days()}
    totals[now().date()] = campaign.core_seconds
    before = max((total for day, total in totals.items() if day < period[0]), default=0)
    return max((total for day, total in totals.items() if day <= period[1]), default=0) - before
