"""Adds up campaigns' stored totals into trends, by build or by week."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import UTC, date, datetime, time, timedelta

from kraken_server.models import Day, Trend, TrendPoint, TrendStep, now
from kraken_server.store.campaign_reader import CampaignReader

_WEEK = timedelta(weeks=1)
_MOST_POINTS = 1000


def trend_of(campaigns: Iterable[CampaignReader], step: TrendStep) -> Trend:
    """Returns the latest points of the campaigns' trend. It blocks.

    A campaign that has no totals for a step counts with those of the last step that it had.
    """
    starts: dict[str, datetime] = {}
    totals: dict[str, dict[int, Day]] = defaultdict(dict)  # by label, and then by campaign
    missing = 0
    for number, reader in enumerate(campaigns):
        if step is TrendStep.BUILD:
            rows = [(since, day.revision or day.build, day) for since, day in reader.build_totals()]
            missing += len({each.id for each in reader.builds()} - {day.build for *_, day in rows})
        else:
            rows = [(_monday(day.day), str(_monday(day.day).date()), day) for day in reader.days()]
        for since, label, day in rows:
            starts[label] = min(since, starts.get(label, since))
            totals[label][number] = day
    if step is TrendStep.WEEK and starts:
        first = min(starts.values())
        mondays = (first + count * _WEEK for count in range((now() - first) // _WEEK + 1))
        starts |= {str(monday.date()): monday for monday in mondays}
    latest: dict[int, Day] = {}
    points = []
    for label in sorted(starts, key=starts.__getitem__):
        latest |= totals[label]
        points.append(_add_up(label, starts[label], latest.values()))
    return Trend(points=points[-_MOST_POINTS:], builds_without_totals=missing)


def _monday(day: date) -> datetime:
    return datetime.combine(day - timedelta(days=day.weekday()), time(), UTC)


def _add_up(label: str, since: datetime, days: Collection[Day]) -> TrendPoint:
    return TrendPoint(
        label=label,
        since=since,
        campaigns=len(days),
        edges=sum(day.edges for day in days),
        edges_total=sum(day.edges_total for day in days),
        bugs=sum(day.bugs for day in days),
    )
