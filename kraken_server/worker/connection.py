"""A worker's side of the socket to its pool."""

import select
import socket
import time
from collections.abc import Callable

from kraken_server.ipc.coverage_map import ModuleMap
from kraken_server.ipc.records import BatchResult
from kraken_server.util.framing import HEADER, frame
from kraken_server.worker import messages
from kraken_server.worker.messages import Report

_HEARTBEAT_S = 2

_WAIT_PER_WORKER_S = 0.004
_LONGEST_WAIT_S = 0.4


class Connection:
    """Sends a worker's messages, and keeps the latest of each kind that the pool has sent."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._poller = select.poll()
        self._poller.register(connection, select.POLLIN)
        self._sent_at = 0.0
        self.stopping = False
        self.degree = 1
        self.modules: ModuleMap = []
        self.lease = 0
        self.start: messages.Start | None = None
        self.guidance: messages.Guidance | None = None

    def send(self, message: messages.ToPool) -> None:
        """Sends a message. If the pool has gone, the worker is made to stop."""
        self._sent_at = time.monotonic()
        try:
            self._socket.sendall(frame(message))
        except ConnectionError:
            self.stopping = True

    def should_stop(self) -> bool:
        """Reads the messages that have arrived, and says whether the worker must stop."""
        if time.monotonic() - self._sent_at >= _HEARTBEAT_S:
            self.send(messages.Alive())
        while not self.stopping and self._poller.poll(0):
            self._receive()
        return self.stopping

    def wait_until(self, condition: Callable[[], object]) -> bool:
        """Waits for the condition. It returns false if the pool said to stop first."""
        while not self.should_stop() and not condition():
            self._poller.poll(_HEARTBEAT_S * 1000)
        return not self.stopping

    def sleep(self, seconds: float) -> None:
        """Sleeps for that long, or until the pool says to stop."""
        end = time.monotonic() + seconds
        while not self.should_stop() and (left := end - time.monotonic()) > 0:
            self._poller.poll(min(left, _HEARTBEAT_S) * 1000)

    def _receive(self) -> None:
        try:
            (size,) = HEADER.unpack(self._read(HEADER.size))
            message = messages.decode_for_worker(self._read(size))
        except ConnectionError:
            message = messages.Stop()
        if isinstance(message, messages.Start):
            self.start, message = message, message.update
        if isinstance(message, messages.Update):
            self.degree = message.degree
            self.modules = message.modules or self.modules
        elif isinstance(message, messages.Guidance):
            self.guidance = message
        elif isinstance(message, messages.Lease):
            self.lease = message.runs
        else:
            self.stopping = True

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (part := self._socket.recv(size - len(data))):
                raise ConnectionResetError
            data += part
        return data


class ReportBuffer:
    """Holds back a worker's reports while they have nothing in them but counts.

    The daemon reads every worker's reports, so the more workers there are, the longer each waits.
    """

    def __init__(self) -> None:
        self.held = BatchResult()
        self._since = time.monotonic()

    def restart_clock(self) -> None:
        """Leaves the time spent paused or starting up out of the next report."""
        self._since = time.monotonic()

    def hold(self, result: BatchResult, degree: int) -> bool:
        """Holds a result back. It returns false, and takes nothing, if that must be sent now."""
        is_due = time.monotonic() - self._since >= min(_LONGEST_WAIT_S, degree * _WAIT_PER_WORKER_S)
        if is_due or result.finds or result.fault_hits or result.exits:
            return False
        self.held.add(result)
        return True

    def report(self, entries: list[int], result: BatchResult, entry_count: int) -> Report:
        """Returns the report of a result, with all that was held back."""
        whole, self.held = self.held, BatchResult()
        whole.add(result)
        whole.finds, whole.outcomes = result.finds, result.outcomes
        before, self._since = self._since, time.monotonic()
        return Report(entries if result.finds else [], whole, self._since - before, entry_count)
