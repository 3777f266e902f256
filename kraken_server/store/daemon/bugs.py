"""The bugs of all campaigns, in the order in which they last changed."""

import sqlite3
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

from kraken_server.models import Bug, BugStatus
from kraken_server.store.daemon.database import DaemonDatabase

_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)


def stamp_of(time: datetime) -> int:
    return (time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) // _MICROSECOND


def index_bugs(db: sqlite3.Connection, bugs: Iterable[Bug]) -> None:
    """Campaigns commit in any order. A change that arrives late has its time moved forward, or a
    client that polls with the latest time that it has seen would miss it."""
    for bug in sorted(bugs, key=_updated):
        key = (bug.id, bug.campaign)
        query = "SELECT updated, stamp FROM bugs WHERE id = ? AND campaign = ?"
        updated, stamp = db.execute(query, key).fetchone() or (None, 0)
        if updated != _updated(bug):
            (latest,) = db.execute("SELECT coalesce(max(stamp), 0) FROM bugs").fetchone()
            updated, stamp = _updated(bug), max(_updated(bug), latest + 1)
        body = bug.model_copy(update={"updated_at": _EPOCH + stamp * _MICROSECOND})
        row = (*key, bug.status, updated, stamp, body.model_dump_json())
        db.execute("REPLACE INTO bugs VALUES (?, ?, ?, ?, ?, ?)", row)


def _updated(bug: Bug) -> int:
    return stamp_of(bug.updated_at or bug.first_seen_at)


class BugTable:
    def __init__(self, database: DaemonDatabase) -> None:
        self._database = database

    def find(self, bug_id: str) -> Bug | None:
        rows = self._database.query("SELECT body FROM bugs WHERE id = ?", bug_id)
        return Bug.model_validate_json(rows[0][0]) if rows else None

    def with_fingerprint(self, fingerprint: str | None) -> list[Bug]:
        query = "SELECT body FROM bugs WHERE json_extract(body, '$.fingerprint') = ?"
        return [
            Bug.model_validate_json(body) for (body,) in self._database.query(query, fingerprint)
        ]

    def select(
        self,
        after: int,
        limit: int,
        statuses: Sequence[BugStatus],
        campaign: str | None,
        linked: bool | None,
    ) -> dict[int, Bug]:
        """By their stamps."""
        statuses = list(set(statuses or BugStatus))
        condition, values = ("AND campaign = ?", [campaign]) if campaign else ("", [])
        if linked is not None:
            condition += f" AND json_extract(body, '$.linked_to') IS {'NOT ' * linked}NULL"
        rows = self._database.query(
            f"SELECT stamp, body FROM bugs WHERE stamp > ? {condition} "
            f"AND status IN ({', '.join('?' * len(statuses))}) ORDER BY stamp LIMIT ?",
            *(after, *values, *statuses, limit),
        )
        return {stamp: Bug.model_validate_json(body) for stamp, body in rows}
