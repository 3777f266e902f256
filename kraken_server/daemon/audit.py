"""Records each request that changes something, even while the disk is full."""

import logging
from collections import deque

from kraken_server.errors import DiskFullError, KrakenError
from kraken_server.resources import AuditEntry
from kraken_server.store.daemon.audit import AuditTable
from kraken_server.threads import in_thread

log = logging.getLogger(__name__)

# These go ahead on a full disk, since they are how an operator makes room or limits harm.
_URGENT = {"delete_campaign", "delete_upload", "stop_campaign", "pause_campaign"}


class AuditTrail:
    """Stores entries in the table. What does not fit is logged, and stored when there is room."""

    def __init__(self, table: AuditTable) -> None:
        self.table = table
        self._unstored: deque[tuple[int | None, AuditEntry | None]] = deque()

    async def begin(self, entry: AuditEntry) -> int | None:
        """Call this before the request is carried out. It raises if the request must be refused."""
        try:
            return await in_thread(self.table.begin, entry)
        except DiskFullError:
            if entry.action not in _URGENT:
                raise
            log.warning("audit.unstored", extra={"entry": entry.model_dump(mode="json")})
            return None

    async def end(self, number: int | None, entry: AuditEntry | None) -> None:
        """Call this with what `begin` returned, and with no entry if the request was refused."""
        try:
            await in_thread(self.table.end, number, entry)
        except KrakenError:
            self._unstored.append((number, entry))

    async def store_waiting(self) -> None:
        while self._unstored:
            await in_thread(self.table.end, *self._unstored[0])
            self._unstored.popleft()
