"""The program of a worker: its pool runs `python -m kraken_server.worker SOCKET_FD`."""

import socket
import sys

from kraken_server.worker.main import work

if __name__ == "__main__":
    work(socket.socket(fileno=int(sys.argv[1])))
