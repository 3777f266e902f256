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

RETRY_DELAYS_S = (0.5, 1, 2, 5, 10, 30)  # by how many tries have failed
CRASH = "crash"
_PREFIXES = {Outcome.CRASHED: CRASH, Outcome.TIMED_OUT: "timeout", Outcome.OUT_OF_MEMORY: "oom"}


class _Record(msgspec.Struct):
    build: str
    fault: Fault  # without its input


@dataclass
class Waiting:
    name: str  # of its file
    data: bytes
    fault: Fault | None  # which is missing if another build saw it
    key: int | None = None  # under which workers count its hits
    is_resumed: bool = False  # it was left by an earlier run of the campaign
    failures: int = 0
    retry_at: float = 0


class Backlog:
    def __init__(self, recorder: Recorder, build: str) -> None:
        self._store = recorder.store
        self._build = build
        self._recorder = recorder
        self._left_over: deque[str] = deque()
        self._unsaved: list[Waiting] = []
        self._saving: asyncio.Task[None] | None = None
        self._ready: deque[Waiting] = deque()
        self._postponed: list[Waiting] = []
        self.names: set[str] = set()  # of all that are not finished

    async def resume(self) -> None:
        """Takes up what earlier runs left. Those that were finished may not be removed yet."""
        finished = set(self._recorder.changes.triaged)
        stored = {path.name for path in await in_thread(self._store.untriaged.paths)}
        self._left_over += sorted(stored - finished - self.names)
        self.names.update(self._left_over)

    def add(self, fault: Fault, key: int | None) -> None:
        name = f"{_PREFIXES[fault.outcome]}-{secrets.token_hex(8)}"
        self.names.add(name)
        self._unsaved.append(Waiting(name, fault.data, fault, key))
        if not self._saving or self._saving.done():
            self._saving = asyncio.create_task(self._save_all())

    async def flush(self) -> None:
        if self._saving:
            await self._saving

    async def take(self) -> Waiting | None:
        """The next that is due. It must then be finished or postponed, or it stays on the disk."""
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

    def postpone(self, waiting: Waiting) -> None:
        waiting.retry_at = time.monotonic() + RETRY_DELAYS_S[: waiting.failures + 1][-1]
        waiting.failures += 1
        self._postponed.append(waiting)

    def retry_now(self) -> None:
        for waiting in self._postponed:
            waiting.retry_at = 0

    def finish(self, waiting: Waiting) -> None:
        self.names.discard(waiting.name)
        self._recorder.changes.triaged.add(waiting.name)

    async def keep_as_seed(self, waiting: Waiting) -> str:
        """Returns the folder that it is now in."""
        return str((await in_thread(self._store.add_seed, waiting.data)).parent)

    async def _save_all(self) -> None:
        while self._unsaved:
            batch, self._unsaved = self._unsaved, []
            await in_thread(self._save, batch)
            self._ready += batch

    def _save(self, batch: list[Waiting]) -> None:
        for waiting in batch:
            assert waiting.fault
            record = _Record(self._build, msgspec.structs.replace(waiting.fault, data=b""))
            stored = StoredInput(waiting.name, waiting.data, msgspec.msgpack.encode(record))
            # If this fails, so does the next commit, which says why. Triage goes on from memory.
            with suppress(KrakenError):
                # A fault without a key came from an input that is stored elsewhere too.
                self._store.untriaged.save(stored, durable=waiting.key is not None)

    def _load(self, name: str) -> Waiting | None:
        try:
            stored = self._store.untriaged.load(name)
        except OSError as error:
            log.warning("Cannot read an input that waits for triage: %s", error)
            return None
        waiting = Waiting(name, stored.data[:MAX_INPUT], None, is_resumed=True)
        with suppress(msgspec.DecodeError):
            record = msgspec.msgpack.decode(stored.record, type=_Record)
            if record.build == self._build:
                waiting.fault = msgspec.structs.replace(record.fault, data=waiting.data)
        return waiting
