"""Links the bugs that several campaigns of a project reach, so that they make one ticket."""

from kraken_server.daemon.catalog import Catalog
from kraken_server.models import Bug, BugStatus
from kraken_server.store.daemon.bugs import BugTable

_REMEMBERED = 1000


class Links:
    def __init__(self, table: BugTable, catalog: Catalog) -> None:
        self._table = table
        self._catalog = catalog
        self._recent: list[Bug] = []  # they may not be in the table yet

    def link(self, bug: Bug, project: str | None) -> str | None:
        """For a new bug: the id of the first one like it that is not fixed."""
        if not project or not bug.location:
            return None
        known = {each.id: each for each in self._recent if each.fingerprint == bug.fingerprint}
        known |= {each.id: each for each in self._table.with_fingerprint(bug.fingerprint)}
        for other in known.values():
            is_first = not other.linked_to and other.status is not BugStatus.FIXED
            if is_first and self._is_in(other, project) and _is_in_one_file(bug, other):
                return other.id
        self._recent = [*self._recent[-_REMEMBERED:], bug]
        return None

    def _is_in(self, bug: Bug, project: str) -> bool:
        return bug.campaign in self._catalog and self._catalog[bug.campaign].project == project


def _is_in_one_file(one: Bug, other: Bug) -> bool:
    """Their source roots may differ."""
    if not one.location or not other.location:
        return False
    shorter, longer = sorted((f"/{each.file}" for each in (one.location, other.location)), key=len)
    return longer.endswith(shorter)
