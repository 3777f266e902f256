"""A worker's end of the socket, and what it has last heard from its node."""

import select
import socket
import time
from collections.abc import Callable

from kraken_server.executor.layout import Layout
from kraken_server.framing import HEADER, frame
from kraken_server.worker import messages

_HEARTBEAT_S = 2


class Link:
    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._poller = select.poll()
        self._poller.register(connection, select.POLLIN)
        self._sent_at = 0.0
        self.stopping = False
        self.degree = 1
        self.layout: Layout = []
        self.lease = 0
        self.start: messages.Start | None = None

    def send(self, message: messages.ToNode) -> None:
        self._sent_at = time.monotonic()
        try:
            self._socket.sendall(frame(message))
        except ConnectionError:
            self.stopping = True

    def should_stop(self) -> bool:
        """Takes in whatever has arrived."""
        if time.monotonic() - self._sent_at >= _HEARTBEAT_S:
            self.send(messages.Alive())
        while not self.stopping and self._poller.poll(0):
            self._receive()
        return self.stopping

    def wait_until(self, condition: Callable[[], object]) -> bool:
        """Returns false if the node said to stop first."""
        while not self.should_stop() and not condition():
            self._poller.poll(_HEARTBEAT_S * 1000)
        return not self.stopping

    def sleep(self, seconds: float) -> None:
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
            self.layout = message.layout or self.layout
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
