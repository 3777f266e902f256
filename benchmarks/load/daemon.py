"""`kraken serve`, but each worker is a connection to a synthetic one: SOCKET ARGUMENT..."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from unittest.mock import patch

from kraken_server.cli.main import main
from kraken_server.node.pool import WorkerProcess

if __name__ == "__main__":
    address = sys.argv.pop(1)

    @asynccontextmanager
    async def connect(_: int) -> AsyncIterator[WorkerProcess]:
        reader, writer = await asyncio.open_unix_connection(address, limit=1 << 22)
        with closing(writer):
            yield WorkerProcess(reader, writer)

    with patch("kraken_server.node.pool.start_worker", connect):
        main()
