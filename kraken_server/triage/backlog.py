"""The faults that wait for triage. Each is saved at once, so a kill or a rebuild loses none."""

import asyncio
import logging
import secrets
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from kraken_server.errors import KrakenError
from kraken_server.ipc.protocol import MAX_INPUT, Outcome
from kraken_server.ipc.records import Fault
from kraken_server.store.recorder import Recorder
from kraken_server.store.untriaged import StoredInput
from kraken_server.util.threads import in_thread

log = logging.getLogger(__name__)

_RETRY_DELAYS_S = (0.5, 1, 2, 5, 10, 30)
CRASH = "crash"
_PREFIXES = {Outcome.CRASHED: CRASH, Outcome.TIMED_OUT: "timeout", Outcome.OUT_OF_MEMORY: "oom"}


def retry_delay_s(failures: int) -> float:
    """Returns how long to wait after a failure that follows so many earlier ones."""
    return _RETRY_DELAYS_S[min(failures, len(_RETRY_DELAYS_S) - 1)]


class _Record(msgspec.Struct):
    """What is saved beside a failing input: the fault, and the id of the build that had it."""

    build: str
    fault: Fault  # Its input is left out, since that has a file of its own.


@dataclass
class PendingFault:
    """A failing input that waits for triage."""

    name: str  # the name of its file
    data: bytes
    fault: Fault | None  # This is None if the input failed on another build.
    key: int | None = None  # the key under which workers count its hits
    is_resumed: bool = False  # whether an earlier run of the campaign left it
    failures: int = 0  # how often triage has failed on it
    retry_at: float = 0


class Backlog:
    """A queue of faults that is kept on disk. A fault that triage fails on is retried later."""

    def __init__(self, recorder: Recorder, build: str) -> None:
        self._store = recorder.store
        self._build = build
        self._recorder = recorder
        self._left_over: deque[str] = deque()
        self._unsaved: list[PendingFault] = []
        self._saving: asyncio.Task[None] | None = None
        self._ready: deque[PendingFault] = deque()
        self._postponed: list[PendingFault] = []
        self.names: set[str] = set()  # the file names of all unfinished faults

    async def resume(self) -> None:
        """Queues the inputs that earlier runs left, except finished ones that await removal."""
        finished = set(self._recorder.changes.triaged)
        stored = {path.name for path in await in_thread(self._store.untriaged.paths)}
        self._left_over += sorted(stored - finished - self.names)
        self.names.update(self._left_over)

    def add(self, fault: Fault, key: int | None) -> None:
        """Queues a fault, and starts to save it. `key` is None unless a worker reported it."""
        name = f"{_PREFIXES[fault.outcome]}-{secrets.token_hex(8)}"
        self.names.add(name)
        self._unsaved.append(PendingFault(name, fault.data, fault, key))
        if not self._saving or self._saving.done():
            self._saving = asyncio.create_task(self._save_all())

    async def flush(self) -> None:
        """Waits until every fault that was added has been saved."""
        if self._saving:
            await self._saving

    async def take(self) -> PendingFault | None:
        """Returns the next fault that is due. It stays on the disk until it is finished."""
        if not self._ready:
            await self.flush()
        if self._ready:
            return self._ready.popleft()
        while self._left_over:
            if waiting := await in_thread(self._load, name := self._left_over.popleft()):
                return waiting
            self.names.discard(name)
        for waiting in self._postponed:
            if waiting.retry_at <= time.monotonic():
                self._postponed.remove(waiting)
                return waiting
        return None

    def postpone(self, waiting: PendingFault) -> None:
        """Queues a fault again, after a delay that grows with each failure."""
        waiting.retry_at = time.monotonic() + retry_delay_s(waiting.failures)
        waiting.failures += 1
        self._postponed.append(waiting)

    def retry_now(self) -> None:
        """Makes every postponed fault due at once."""
        for waiting in self._postponed:
            waiting.retry_at = 0

    def finish(self, waiting: PendingFault) -> None:
        """Marks a fault as triaged, so that the next commit removes its file."""
        self.names.discard(waiting.name)
        self._recorder.changes.triaged.add(waiting.name)

    async def _save_all(self) -> None:
        while self._unsaved:
            batch, self._unsaved = self._unsaved, []
            await in_thread(self._save, batch)
            self._ready += batch

    def _save(self, batch: list[PendingFault]) -> None:
        for waiting in batch:
            assert waiting.fault
            record = _Record(self._build, msgspec.structs.replace(waiting.fault, data=b""))
            stored = StoredInput(waiting.name, waiting.data, msgspec.msgpack.encode(record))
            # If this fails, so does the next commit, which says why. Triage goes on from memory.
            with suppress(KrakenError):
                # A fault without a key came from an input that is stored elsewhere too.
                self._store.untriaged.save(stored, durable=waiting.key is not None)

    def _load(self, name: str) -> PendingFault | None:
        try:
            stored = self._store.untriaged.load(name)
        except OSError as error:
            log.warning("Cannot read an input that waits for triage: %s", error)
            return None
        waiting = PendingFault(name, stored.data[:MAX_INPUT], None, is_resumed=True)
        with suppress(msgspec.DecodeError):
            record = msgspec.msgpack.decode(stored.record, type=_Record)
            if record.build == self._build:
                waiting.fault = msgspec.structs.replace(record.fault, data=waiting.data)
        return waiting
