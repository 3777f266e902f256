"""Serves the API and the dashboard for the campaigns of `kraken fuzz`, on a free loopback port."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path

from kraken_server.api.app import create_app
from kraken_server.api.server import Server, listen
from kraken_server.daemon.campaign_folders import CampaignFolders
from kraken_server.daemon.daemon import Daemon, Options
from kraken_server.daemon.database import DaemonDatabase
from kraken_server.models import Worker
from kraken_server.resources import NewToken, Role

_LINGER_S = 0.3  # This gives an open page time to learn that the campaign has ended.


class _EmbeddedServer(Server):
    """A server that leaves signals to `kraken fuzz`, which uses them to stop its campaigns."""

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


@asynccontextmanager
async def serve(
    cores: int, workers: Callable[[str], list[Worker]]
) -> AsyncIterator[tuple[str, CampaignFolders]]:
    """Runs the server, and yields the dashboard's URL and the object to attach campaigns to.

    The token in the URL may edit bugs, but cannot run anything.
    """
    with (
        tempfile.TemporaryDirectory(prefix="kraken-dashboard-") as folder,
        closing(DaemonDatabase(Path(folder))) as database,
        listen("127.0.0.1", 0) as listener,
    ):
        daemon = Daemon(database, Options(cores=cores, roots=[], workers=workers))
        token = daemon.tokens.issue(NewToken(name="you", role=Role.TRIAGER)).token
        server = _EmbeddedServer(create_app(daemon, [], ""), daemon, {})
        serving = asyncio.create_task(server.serve([listener]))
        try:
            while not (server.started or serving.done()):  # noqa: ASYNC110
                await asyncio.sleep(0.02)
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/#token={token}"
            yield url, daemon.campaign_folders
        finally:
            if server.server_state.connections:
                await asyncio.sleep(_LINGER_S)
            server.should_exit = True
            await serving
