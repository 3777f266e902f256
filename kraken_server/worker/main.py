"""A worker's life, from its pool's first message to its exit."""

import ctypes
import gc
import signal
import socket

from msgspec.structs import replace

from kraken_server.errors import KrakenError
from kraken_server.ipc.executor import StoppedError
from kraken_server.worker.connection import Connection
from kraken_server.worker.loop import FuzzLoop
from kraken_server.worker.messages import Failed

_PR_SET_PDEATHSIG = 1
_PR_SET_NAME = 15


def work(pool: socket.socket, shared_corpus: int | None = None) -> None:
    """Waits for the pool's first message, and then fuzzes.

    `shared_corpus` is the corpus's descriptor, if the worker has not inherited the pool's.
    """
    gc.freeze()  # No collection, not even at exit, then goes through the modules.
    prctl = ctypes.CDLL(None).prctl
    # A frozen worker would not notice that its pool has gone, so the kernel must end it.
    prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    prctl(_PR_SET_NAME, b"kraken-worker")  # This is what `ps` and `top` show.
    connection = Connection(pool)
    if not connection.wait_until(lambda: connection.start) or not (start := connection.start):
        return
    if shared_corpus is not None:
        start = replace(start, shared_corpus=shared_corpus)
    try:
        FuzzLoop(connection, start).run()
    except StoppedError:
        pass
    except KrakenError as error:
        connection.send(Failed(error.cause, error.remedy, error.stderr))
