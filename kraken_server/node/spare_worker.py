"""Forks a command's first worker from the command itself, which has done the slow imports already.

Other workers start a Python of their own, because a process that has threads cannot fork safely.
"""

import os
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from kraken_server.util.threads import in_thread
from kraken_server.worker.main import work

_waiting: list["SpareWorker"] = []  # This holds the spare until a pool takes it.


class SpareWorker:
    """A forked worker that waits for its pool. It can be awaited and killed as a subprocess can."""

    def __init__(self, pid: int, connection: socket.socket) -> None:
        self._pid = pid
        self.connection = connection

    def give_corpus(self, descriptor: int) -> None:
        """Sends the shared corpus, which did not exist when the worker was forked."""
        with suppress(ConnectionError):  # The pool finds out by itself that a worker has died.
            socket.send_fds(self.connection, [b"\0"], [descriptor])

    async def wait(self) -> int:
        """Returns the exit status, or minus the number of the signal that ended it."""
        # The process is not reaped here, so this can be called again, and its id is not reused.
        ended = await in_thread(os.waitid, os.P_PID, self._pid, os.WEXITED | os.WNOWAIT)
        assert ended
        return ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status

    def kill(self) -> None:
        """Ends the process at once."""
        os.kill(self._pid, signal.SIGKILL)


def take_spare_worker() -> SpareWorker | None:
    """Returns the spare worker, if there is one that no pool has taken."""
    return _waiting.pop() if _waiting else None


@contextmanager
def spare_worker() -> Iterator[None]:
    """Keeps a worker ready for the first pool that needs one. Enter it before any thread starts."""
    ours, theirs = socket.socketpair()
    pid = None
    with ours:
        with theirs:
            # Without a spare, the pool starts a worker as usual, and reports any failure.
            if threading.active_count() == 1 and signal.getsignal(signal.SIGCHLD) != signal.SIG_IGN:
                with suppress(OSError):
                    pid = os.fork()
            if pid == 0:
                _become_worker(theirs)
        if pid:
            _waiting.append(SpareWorker(pid, ours))
        try:
            yield
        finally:
            _waiting.clear()
            if pid:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def _become_worker(connection: socket.socket) -> NoReturn:
    """Gives up the command's terminal and files, as a new process would, and then fuzzes."""
    status = 0
    try:
        os.setsid()
        for number in (signal.SIGINT, signal.SIGTERM):
            # One that is sent by name reaches the command too, which stops its workers in order.
            signal.signal(number, lambda *_: None)
        for stream in (0, 1):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        for descriptor in map(int, os.listdir("/proc/self/fd")):
            if descriptor > 2 and descriptor != connection.fileno():
                with suppress(OSError):
                    os.close(descriptor)
        _, descriptors, *_ = socket.recv_fds(connection, 1, 1)
        if descriptors:
            work(connection, *descriptors)
    except BaseException:
        status = 1
        traceback.print_exc()
        sys.stderr.flush()
    finally:
        os._exit(status)
