"""Indexes the bugs of all campaigns, in the order in which they last changed."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

from kraken_server.daemon.database import DaemonDatabase
from kraken_server.models import Bug

_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)

# These are parts of queries on the table `bugs`.
_LIST = "(SELECT value FROM json_each(?))"
_PROJECT = "(SELECT json_extract(summary, '$.project') FROM campaigns WHERE id = campaign)"
_IS_LINKED = (
    "EXISTS (SELECT 1 FROM bugs AS it WHERE it.id = json_extract(bugs.body, '$.linked_to'))"
)
_SEARCHED_TEXT = """(
    SELECT group_concat(atom, ' ') FROM json_tree(body) WHERE type = 'text'
    AND key IN ('id', 'kind', 'title', 'detail', 'function', 'file', 'note', 'external_ref')
)"""


def stamp_of(time: datetime) -> int:
    """Returns a time as microseconds since the epoch. A time without a zone is taken as UTC."""
    return (time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) // _MICROSECOND


def index_bugs(db: sqlite3.Connection, bugs: Iterable[Bug]) -> None:
    """Stores bugs in the index, giving each changed one a stamp later than all others.

    Campaigns commit in any order. A change that arrives late has its time moved forward, or a
    client that polls with the latest time that it has seen would miss it.
    """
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


class BugLinkFields(NamedTuple):
    """The fields of a bug that decide what it is linked to."""

    id: str
    campaign: str
    status: str
    fingerprint: str | None
    linked_to: str | None
    external_ref: str | None
    first_seen_at: str
    file: str | None

    @classmethod
    def of(cls, bug: Bug) -> Self:
        """Takes the fields from a bug."""
        fields = bug.model_dump(mode="json", include=set(cls._fields))
        return cls(**fields, file=bug.location.file if bug.location else None)


@dataclass(frozen=True, kw_only=True)
class BugFilter:
    """The conditions that a listed bug must meet. A field that is left out allows any value."""

    statuses: Sequence[str] = ()
    severities: Sequence[str] = ()
    kinds: Sequence[str] = ()
    campaign: str | None = None
    project: str | None = None
    linked: bool | None = None
    search: str | None = None


class BugTable:
    """The index of every campaign's bugs, in daemon.db. Its methods block.

    It hides the campaigns in `deleted`, whose rows may remain while the disk is full.
    """

    def __init__(self, database: DaemonDatabase, deleted: Collection[str]) -> None:
        self._database = database
        self._deleted = deleted

    def find(self, bug_id: str) -> Bug | None:
        """Returns the bug with that id, if there is one."""
        return next(iter(self._select({"bugs.id = ?": bug_id}, 1).values()), None)

    def of_campaign(self, campaign: str) -> list[Bug]:
        """Returns a campaign's bugs, oldest first."""
        bugs = self._select({"campaign = ?": campaign}, -1).values()
        return sorted(bugs, key=lambda bug: bug.first_seen_at)

    def link_fields(self) -> list[BugLinkFields]:
        """Returns the fields of every bug that linking needs."""
        paths = [*BugLinkFields._fields[:-1], "location.file"]
        columns = ", ".join(f"json_extract(body, '$.{path}')" for path in paths)
        return [BugLinkFields(*row) for row in self._database.query(f"SELECT {columns} FROM bugs")]

    def select(self, after: int, limit: int, wanted: BugFilter) -> dict[int, Bug]:
        """Returns at most `limit` matching bugs with a stamp above `after`, keyed by stamp."""
        conditions: dict[str, object] = {"stamp > ?": after}
        for column, values in (
            ("status", wanted.statuses),
            ("json_extract(body, '$.severity')", wanted.severities),
            ("json_extract(body, '$.kind')", wanted.kinds),
        ):
            if values:
                conditions[f"{column} IN {_LIST}"] = json.dumps(values)
        for condition, value in (
            ("campaign = ?", wanted.campaign or None),
            (f"{_PROJECT} = ?", wanted.project or None),
            (f"{_IS_LINKED} = ?", wanted.linked),
            (f"has_words({_SEARCHED_TEXT}, ?)", wanted.search or None),
        ):
            if value is not None:
                conditions[condition] = value
        return self._select(conditions, limit)

    def _select(self, conditions: dict[str, object], limit: int) -> dict[int, Bug]:
        conditions[f"campaign NOT IN {_LIST}"] = json.dumps(list(self._deleted))
        rows = self._database.query(
            f"SELECT stamp, json_set(body, '$.project', {_PROJECT}) FROM bugs "
            f"WHERE {' AND '.join(conditions)} ORDER BY stamp LIMIT ?",
            *(*conditions.values(), limit),
        )
        return {stamp: Bug.model_validate_json(body) for stamp, body in rows}
