"""`kraken serve`"""

import os
import socket
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from kraken_server.errors import KrakenError


def serve(
    data: Annotated[
        Path, typer.Option(metavar="DIR", help="Where campaigns and tokens are kept.")
    ] = Path("kraken-data"),
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8750,
    cores: Annotated[
        int | None,
        typer.Option(
            min=1, help="For all campaigns together. By default, what CPU affinity and quota allow."
        ),
    ] = None,
) -> None:
    """Run the daemon and its API.

    The token is $KRAKEN_TOKEN. Without that, one is generated and shown on the first start.
    """
    from kraken_server.api.server import run_server
    from kraken_server.daemon.daemon import Daemon
    from kraken_server.daemon.tokens import Tokens
    from kraken_server.store.daemon_store import DaemonStore

    with _listen(host, port) as listener, closing(DaemonStore(data)) as store:
        tokens = Tokens(store, os.environ.get("KRAKEN_TOKEN", "").strip())
        if tokens.generated:
            print(f"Your token, which is shown only once: {tokens.generated}")
        address = f"[{host}]" if ":" in host else host
        print(f"Listening on http://{address}:{listener.getsockname()[1]}", flush=True)
        run_server(Daemon(data.absolute(), store, cores), tokens, listener)


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        cause = f"Cannot listen on {host}, port {port}: {error.strerror}."
        raise KrakenError(cause, "Choose another --host or --port.") from None
