"""One input for each way into a bug, in case the user's rules come to part them."""

from collections.abc import Callable, Iterable

from kraken_server.models import Bug
from kraken_server.store.campaign_reader import CampaignReader
from kraken_server.store.changes import Changes
from kraken_server.triage.sighting import Sighting
from kraken_server.triage.signature import fingerprint_of

_MOST = 16  # of one bug
_FRAMES = 4


class Samples:
    def __init__(self, store: CampaignReader, changes: Callable[[], Changes]) -> None:
        self._store = store
        self._changes = changes
        self._names: dict[str, set[str]] = {}  # by bug

    def keep(self, bug: Bug, sighting: Sighting) -> None:
        if bug.id not in self._names:
            self._names[bug.id] = {path.name for path in self._store.samples(bug.id)}
        names, name = self._names[bug.id], _name_of(sighting)
        if name not in names and len(names) < _MOST:
            names.add(name)
            self._changes().samples[bug.id, name] = sighting.fault.data

    def readers(self, bugs: Iterable[Bug]) -> list[Callable[[], bytes]]:
        return [path.read_bytes for bug in bugs for path in self._store.samples(bug.id)]


def _name_of(sighting: Sighting) -> str:
    frames = sighting.stacks[0][:_FRAMES] if len(sighting.stacks) == 1 else []
    lines = [(frame.line or 0) - (frame.function_line or 0) for frame in frames[:2]]
    return fingerprint_of((sighting.kind, lines, [frame.function for frame in frames]))
