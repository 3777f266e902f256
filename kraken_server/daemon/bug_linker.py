"""Links the bugs that several campaigns of a project reach, so that they make one ticket."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from kraken_server.daemon.bug_index import BugLinkFields, BugTable
from kraken_server.daemon.campaign_index import CampaignIndex
from kraken_server.models import Bug, BugStatus
from kraken_server.triage.dedup import is_same_file


class NewLink(NamedTuple):
    """The new link of a bug that was linked to one that has been deleted."""

    bug: str
    first: str | None  # the bug to link it to, or None if it is now the first itself
    ticket: str | None  # the deleted bug's `external_ref`


class BugLinker:
    """Finds the same bug in other campaigns of a project.

    It keeps what it needs of every bug in memory, because triage calls it from the event loop.
    """

    def __init__(self, table: BugTable, campaign_index: CampaignIndex) -> None:
        self._index = campaign_index
        self._bugs: dict[str | None, dict[str, BugLinkFields]] = defaultdict(dict)  # by fingerprint
        self._tickets: dict[str, str | None] = {}  # each deleted bug's `external_ref`
        for bug in table.link_fields():
            self._bugs[bug.fingerprint][bug.id] = bug
        campaign_index.on_bugs = self.note

    def note(self, bugs: Iterable[Bug]) -> None:
        """Remembers bugs that are new or have changed."""
        for bug in bugs:
            self._bugs[bug.fingerprint][bug.id] = BugLinkFields.of(bug)

    def link(self, bug: Bug, project: str | None) -> str | None:
        """Returns the id of the project's first unfixed bug that matches a new one, if any."""
        if not project or not bug.location:
            return None
        for other in self._bugs[bug.fingerprint].values():
            is_first = not other.linked_to and other.status != BugStatus.FIXED
            is_candidate = is_first and self._is_in(other, project)
            if is_candidate and is_same_file(bug.location.file, other.file):
                return other.id
        self.note([bug])  # Another campaign may find the same bug before this one is committed.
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

    def _is_in(self, bug: BugLinkFields, project: str) -> bool:
        return bug.campaign in self._index and self._index[bug.campaign].project == project
