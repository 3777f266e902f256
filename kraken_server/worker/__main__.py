"""The program of a worker: its pool runs `python -m kraken_server.worker SOCKET_FD`."""

import ctypes
import gc
import signal
import socket
import sys

from kraken_server.errors import KrakenError
from kraken_server.ipc.executor import StoppedError
from kraken_server.worker.connection import Connection
from kraken_server.worker.loop import FuzzLoop
from kraken_server.worker.messages import Failed

_PR_SET_PDEATHSIG = 1


def main() -> None:
    """Waits for the pool's first message, and then fuzzes."""
    gc.freeze()  # No collection, not even at exit, then goes through the modules.
    # A frozen worker would not notice that its pool has gone, so the kernel must end it.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    connection = Connection(socket.socket(fileno=int(sys.argv[1])))
    if not connection.wait_until(lambda: connection.start) or connection.start is None:
        return
    try:
        FuzzLoop(connection, connection.start).run()
    except StoppedError:
        pass
    except KrakenError as error:
        connection.send(Failed(error.cause, error.remedy, error.stderr))


if __name__ == "__main__":
    main()
