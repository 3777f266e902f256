"""One worker subprocess, from the node's side."""

import asyncio
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from kraken_server.framing import frame, read_frame
from kraken_server.worker import messages

_EXIT_LIMIT_S = 5
_START_ALLOWANCE_S = 30  # many may start at once


class WorkerProcess:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self.runs = 0
        self.lease = 0
        self.silent_s = -float(_START_ALLOWANCE_S)
        self.is_dismissed = self.is_frozen = False
        self.status: int | None = None

    def dismiss(self) -> None:
        self.is_dismissed = True
        self.send(messages.Stop())

    def abandon(self) -> None:
        self.is_frozen = True
        self._writer.transport.abort()

    def send(self, message: messages.ToWorker) -> None:
        if not self._writer.is_closing():
            self._writer.write(frame(message))

    async def receive(self) -> messages.ToNode | None:
        """None once the worker has gone."""
        if (raw := await read_frame(self._reader)) is None:
            return None
        message: messages.ToNode = messages.decode_for_node(raw)
        self.silent_s = 0
        return message


@asynccontextmanager
async def start_worker(arena: int) -> AsyncIterator[WorkerProcess]:
    ours, theirs = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=ours, limit=1 << 22)
    try:
        with theirs:
            process = await asyncio.create_subprocess_exec(
                # -P keeps the user's working folder off the module path.
                *(sys.executable, "-P", "-m", "kraken_server.worker", str(theirs.fileno())),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.DEVNULL,
                pass_fds=(theirs.fileno(), arena),
                start_new_session=True,
            )
        worker = WorkerProcess(reader, writer)
        try:
            yield worker
        finally:
            writer.close()  # which a worker takes as the word to stop
            await _reap(process, 0 if worker.is_frozen else _EXIT_LIMIT_S)
            worker.status = process.returncode
    finally:
        writer.close()


async def _reap(process: asyncio.subprocess.Process, limit_s: float) -> None:
    try:
        await asyncio.wait_for(process.wait(), limit_s)
    except TimeoutError:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
