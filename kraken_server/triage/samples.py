"""One input for each way into a bug, in case the user's rules come to part them."""

from collections.abc import Callable, Iterable

from kraken_server.models import Bug
from kraken_server.store.campaign_reader import CampaignReader
from kraken_server.store.changes import Changes
from kraken_server.triage.sighting import Sighting
from kraken_server.triage.signature import fingerprint_of

_FRAMES = 4


class Samples:
    def __init__(self, store: CampaignReader, changes: Callable[[], Changes]) -> None:
        self._store = store
        self._changes = changes
        self._offered: set[tuple[str, str]] = set()  # by bug and name

    def keep(self, bug: Bug, sighting: Sighting) -> None:
        """The store takes it only if the bug has room for another sample."""
        if (key := (bug.id, _name_of(sighting))) not in self._offered:
            self._offered.add(key)
            self._changes().samples[key] = sighting.fault.data

    def readers(self, bugs: Iterable[Bug]) -> list[Callable[[], bytes]]:
        """Blocks."""
        return [path.read_bytes for bug in bugs for path in self._store.samples(bug.id)]


def _name_of(sighting: Sighting) -> str:
    frames = sighting.stacks[0][:_FRAMES] if len(sighting.stacks) == 1 else []
    lines = [(frame.line or 0) - (frame.function_line or 0) for frame in frames[:2]]
    return fingerprint_of((sighting.kind, lines, [frame.function for frame in frames]))
