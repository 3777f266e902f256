"""Indexes the bugs of all campaigns, in the order in which they last changed."""

import json
import sqlite3
from bisect import bisect_right
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

from kraken_server.daemon.database import DaemonDatabase
from kraken_server.daemon.scope import WHOLE, Scope
from kraken_server.models import Bug, BugCounts, BugOrder, Page

_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)

# These are parts of queries on the tables `bugs` and `bug_facts`.
_LIST = "(SELECT value FROM json_each(?))"
_PROJECT = "(SELECT json_extract(summary, '$.project') FROM campaigns WHERE id = campaign)"
_IN_PROJECT = "(SELECT id FROM campaigns WHERE json_extract(summary, '$.project') = ?)"
_IS_LINKED = "EXISTS (SELECT 1 FROM bugs WHERE id = linked_to)"
_NEWEST = "first_seen DESC, stamp DESC"
_ORDERS = {
    BugOrder.UPDATED: "stamp",
    BugOrder.SEVERITY: f"severity = 'high' DESC, severity = 'medium' DESC, {_NEWEST}",
    BugOrder.NEWEST: _NEWEST,
    BugOrder.OLDEST: "first_seen, stamp",
}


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
        db.execute("DELETE FROM bugs WHERE id = ? AND campaign = ?", key)  # Its facts go too.
        db.execute("INSERT INTO bugs VALUES (?, ?, ?, ?, ?, ?)", row)
        db.execute(
            "INSERT INTO bug_facts VALUES (?, ?, ?, ?, ?, julianday(?), ?, ?, ?)",
            (
                *(stamp, bug.campaign, bug.status, bug.severity, bug.kind),
                *(bug.first_seen_at.isoformat(), bug.duplicate_of, bug.linked_to),
                bug.searched_text(),
            ),
        )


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
    scope: Scope = WHOLE
    campaign: str | None = None
    project: str | None = None
    linked: bool | None = None
    linked_to: str | None = None
    duplicate_of: str | None = None
    search: str | None = None
    updated_after: datetime | None = None
    found_after: datetime | None = None
    found_before: datetime | None = None

    def conditions(self) -> dict[str, object]:
        """Returns each condition on the table `bug_facts`, with the value for its placeholder."""
        lists = {"status": self.statuses, "severity": self.severities, "kind": self.kinds}
        found: dict[str, object] = {
            **{f"{name} IN {_LIST}": json.dumps(some) for name, some in lists.items() if some},
            "campaign = ?": self.campaign or None,
            f"campaign IN {_IN_PROJECT}": self.project or None,
            f"campaign IN (SELECT id FROM campaigns WHERE project IN {_LIST})": self.scope.key,
            f"{_IS_LINKED} = ?": self.linked,
            "linked_to = ?": self.linked_to or None,
            "duplicate_of = ?": self.duplicate_of or None,
            "stamp > ?": self.updated_after and stamp_of(self.updated_after),
            "first_seen > julianday(?)": self.found_after and self.found_after.isoformat(),
            "first_seen < julianday(?)": self.found_before and self.found_before.isoformat(),
            "has_words(words, ?)": self.search or None,
        }
        return {condition: value for condition, value in found.items() if value is not None}


class BugTable:
    """The index of every campaign's bugs, in daemon.db. Its methods block.

    It hides the campaigns in `deleted`, whose rows may remain while the disk is full.
    """

    def __init__(self, database: DaemonDatabase, deleted: Collection[str]) -> None:
        self._database = database
        self._deleted = deleted

    def find(self, bug_id: str, scope: Scope = WHOLE) -> Bug | None:
        """Returns the bug with that id, if the scope has one."""
        return next((b for b in self._where("bugs.id = ?", bug_id) if b.project in scope), None)

    def campaigns_of(self, bug_ids: Sequence[str]) -> dict[str, str]:
        """Returns the campaign of each of those bugs that exists."""
        query = f"SELECT id, campaign FROM bugs WHERE id IN {_LIST}"
        return dict(self._database.query(query, json.dumps(bug_ids)))

    def of_campaign(self, campaign: str) -> list[Bug]:
        """Returns a campaign's bugs, oldest first."""
        return sorted(self._where("campaign = ?", campaign), key=lambda bug: bug.first_seen_at)

    def link_fields(self) -> list[BugLinkFields]:
        """Returns the fields of every bug that linking needs."""
        paths = [*BugLinkFields._fields[:-1], "location.file"]
        columns = ", ".join(f"json_extract(body, '$.{path}')" for path in paths)
        return [BugLinkFields(*row) for row in self._database.query(f"SELECT {columns} FROM bugs")]

    def select(self, wanted: BugFilter, order: BugOrder, after: int, limit: int) -> Page[Bug]:
        """Returns a page of the matching bugs.

        The cursor `after` is a stamp in the order `updated`, and else a number of bugs to skip.
        """
        matching, values = self._matching(wanted)
        query = f"SELECT stamp FROM {matching} ORDER BY {_ORDERS[order]}"
        with self._database.transaction() as db:
            stamps = [stamp for (stamp,) in db.execute(query, values)]
            start = bisect_right(stamps, after) if order is BugOrder.UPDATED else after
            shown = stamps[start : start + limit]
            bodies = dict(db.execute(_bodies(f"stamp IN {_LIST}"), [json.dumps(shown)]))
        cursor = None
        if start + limit < len(stamps):
            cursor = str(shown[-1] if order is BugOrder.UPDATED else start + limit)
        return Page(items=[Bug.model_validate_json(bodies[stamp]) for stamp in shown], next=cursor)

    def count(self, wanted: BugFilter) -> BugCounts:
        """Counts the matching bugs."""
        matching, values = self._matching(wanted)
        query = f"SELECT kind, count(*) FROM {matching} GROUP BY kind ORDER BY kind"
        kinds = dict(self._database.query(query, *values))
        return BugCounts(total=sum(kinds.values()), kinds=kinds)

    def _matching(self, wanted: BugFilter) -> tuple[str, list[object]]:
        conditions = wanted.conditions()
        conditions[f"campaign NOT IN {_LIST}"] = json.dumps(list(self._deleted))
        return f"bug_facts WHERE {' AND '.join(conditions)}", list(conditions.values())

    def _where(self, condition: str, value: str) -> list[Bug]:
        query = _bodies(f"{condition} AND campaign NOT IN {_LIST} ORDER BY stamp")
        rows = self._database.query(query, value, json.dumps(list(self._deleted)))
        return [Bug.model_validate_json(body) for _, body in rows]


def _bodies(clause: str) -> str:
    """Returns a query for bugs' stamps and bodies, each with its campaign's current project."""
    return f"SELECT stamp, json_set(body, '$.project', {_PROJECT}) FROM bugs WHERE {clause}"
