"""Links the bugs that several campaigns of a project reach, so that they make one ticket."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from kraken_server.daemon.bug_index import BugSketch, BugTable
from kraken_server.daemon.campaign_index import CampaignIndex
from kraken_server.models import Bug, BugStatus
from kraken_server.triage.dedup import is_same_file


class NewLink(NamedTuple):
    """What a bug is linked to, now that the one that it was linked to has been deleted."""

    bug: str
    first: str | None  # none if it is now the first itself
    ticket: str | None  # that of the deleted bug


class BugLinker:
    """Holds what it needs of every bug in memory, because triage asks from the event loop."""

    def __init__(self, table: BugTable, campaign_index: CampaignIndex) -> None:
        self._campaign_index = campaign_index
        self._bugs: dict[str | None, dict[str, BugSketch]] = defaultdict(dict)  # by fingerprint
        self._tickets: dict[str, str | None] = {}  # of deleted bugs
        for sketch in table.sketches():
            self._bugs[sketch.fingerprint][sketch.id] = sketch
        campaign_index.on_bugs = self.note

    def note(self, bugs: Iterable[Bug]) -> None:
        """Takes in bugs that are new or have changed."""
        for bug in bugs:
            self._bugs[bug.fingerprint][bug.id] = BugSketch.of(bug)

    def link(self, bug: Bug, project: str | None) -> str | None:
        """For a new bug, returns the id of the first one like it that is not fixed."""
        if not project or not bug.location:
            return None
        for other in self._bugs[bug.fingerprint].values():
            is_first = not other.linked_to and other.status != BugStatus.FIXED
            if (
                is_first
                and self._is_in(other, project)
                and is_same_file(bug.location.file, other.file)
            ):
                return other.id
        self.note([bug])  # another campaign may find it before it is committed
        return None

    def forget(self, campaign: str) -> None:
        """Drops the bugs of a campaign that has been deleted."""
        for alike in self._bugs.values():
            for bug in [bug for bug in alike.values() if bug.campaign == campaign]:
                del alike[bug.id]
                if bug.external_ref:
                    self._tickets[bug.id] = bug.external_ref

    def repair(self) -> dict[str, list[NewLink]]:
        """Returns, by campaign, new links for the bugs that are linked to one that is gone.

        The oldest that is open becomes the first. Its campaign comes before the others.
        """
        known = {bug.id: bug for alike in self._bugs.values() for bug in alike.values()}
        orphans = defaultdict(list)
        for bug in known.values():
            if bug.linked_to and bug.linked_to not in known:
                orphans[bug.linked_to].append(bug)
        links = defaultdict(list)
        for gone, bugs in orphans.items():
            bugs.sort(key=lambda bug: (bug.status != BugStatus.OPEN, bug.first_seen_at))
            first, *others = bugs
            links[first.campaign].append(NewLink(first.id, None, self._tickets.get(gone)))
            for bug in others:
                links[bug.campaign].append(NewLink(bug.id, first.id, None))
        return links

    def _is_in(self, bug: BugSketch, project: str) -> bool:
        return (
            bug.campaign in self._campaign_index
            and self._campaign_index[bug.campaign].project == project
        )
