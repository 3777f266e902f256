"""`python -m kraken_server.worker SOCKET_FD`, as started by a node."""

import ctypes
import gc
import signal
import socket
import sys

from kraken_server.errors import KrakenError
from kraken_server.executor.executor import StoppedError
from kraken_server.worker.link import Link
from kraken_server.worker.loop import Worker
from kraken_server.worker.messages import Failed

_PR_SET_PDEATHSIG = 1


def main() -> None:
    gc.freeze()  # so that no collection, not even at exit, goes through the modules
    # One that is frozen would not notice that its node has gone.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    link = Link(socket.socket(fileno=int(sys.argv[1])))
    if not link.wait_until(lambda: link.start) or link.start is None:
        return
    try:
        Worker(link, link.start).run()
    except StoppedError:
        pass
    except KrakenError as error:
        link.send(Failed(error.cause, error.remedy, error.stderr))


if __name__ == "__main__":
    main()
