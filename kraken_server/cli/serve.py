"""`kraken serve`"""

import ipaddress
import os
import socket
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from kraken_server.cli.output import show
from kraken_server.errors import KrakenError


def _option(metavar: str, text: str, **details: Any) -> Any:
    return typer.Option(metavar=metavar, help=text, **details)


def serve(
    data: Annotated[Path, _option("DIR", "Where it keeps everything.")] = Path("kraken-data"),
    host: Annotated[str, _option("ADDRESS", "The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, _option("N", "0 takes a free one.", min=0, max=65535)] = 8750,
    cores: Annotated[
        int | None,
        _option("N", "Of this machine, for all campaigns. By default, all that it may use.", min=0),
    ] = None,
    ray: Annotated[
        str | None, _option("ADDRESS", "Fuzz on that Ray cluster too; with --cores 0, only there.")
    ] = None,
    allow_path: Annotated[
        list[Path] | None,
        _option(
            "DIR",
            "Where requests may name paths. By default: anywhere on loopback, else nowhere.",
            exists=True,
        ),
    ] = None,
    allow_host: Annotated[
        list[str] | None, _option("NAME", "A name that clients or a proxy reach it by.")
    ] = None,
    webhook_host: Annotated[
        list[str] | None, _option("HOST[:PORT]", "Where webhooks may be sent.")
    ] = None,
    root_path: Annotated[str, _option("PREFIX", "The path that a proxy serves it under.")] = "",
    ssl_certfile: Annotated[Path | None, _option("FILE", "Serve HTTPS.", exists=True)] = None,
    ssl_keyfile: Annotated[Path | None, _option("FILE", "Its key.", exists=True)] = None,
    ssl_keyfile_password: Annotated[
        str | None, _option("TEXT", "The key's password.", envvar="KRAKEN_SSL_KEYFILE_PASSWORD")
    ] = None,
    ssl_ca_certs: Annotated[
        Path | None, _option("FILE", "Authorities for clients' certificates.", exists=True)
    ] = None,
    ssl_cert_reqs: Annotated[
        int, _option("N", "Clients' certificates: 0 none, 1 optional, 2 required.", min=0, max=2)
    ] = 0,
    ssl_ciphers: Annotated[str | None, _option("LIST", "In OpenSSL's notation.")] = None,
) -> None:
    """Run the daemon and its API.

    The first token is $KRAKEN_TOKEN. Without that, one is generated and shown on the first start.
    """
    tls = {name: value for name, value in locals().items() if name.startswith("ssl_") and value}
    if tls and not ssl_certfile:
        raise KrakenError("TLS options were given without a certificate.", "Add --ssl-certfile.")
    if cores == 0 and not ray:
        raise KrakenError("--cores 0 leaves nothing to fuzz on.", "Give it a core, or add --ray.")
    from kraken_server.api.app import create_app
    from kraken_server.api.server import Server, listen
    from kraken_server.cluster.build_files import ray_secrets
    from kraken_server.cluster.cluster import Cluster
    from kraken_server.daemon.access_tokens import VARIABLE
    from kraken_server.daemon.daemon import Daemon, Options, start_logging
    from kraken_server.daemon.database import DaemonDatabase

    cluster = Cluster(ray) if ray else None
    secrets = [key] if (key := ssl_keyfile or ssl_certfile) else []
    secrets += map(Path, ray_secrets()) if ray else []
    os.environ.pop("KRAKEN_SSL_KEYFILE_PASSWORD", None)  # so that no child inherits it
    with listen(host, port) as listener, closing(DaemonDatabase(data.resolve())) as database:
        address, port = listener.getsockname()[:2]
        is_local = ipaddress.ip_address(address).is_loopback
        options = Options(
            cores=cores,
            token=os.environ.pop(VARIABLE, "").strip(),
            roots=allow_path or (None if is_local else []),
            webhook_hosts=webhook_host or [],
            secrets=secrets,
            cluster=cluster,
        )
        daemon = Daemon(database, options)
        names = [host, socket.gethostname()] * (not is_local) + (allow_host or [])
        prefix = f"/{root_path.strip('/')}".rstrip("/")
        server = Server(create_app(daemon, names, prefix), daemon, tls)
        if first := daemon.tokens.ensure_operator():
            show(f"Your token, which is shown only once: {first.token}")
        authority = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        url = f"http{'s' * bool(tls)}://{authority}{prefix}"
        page = f"{url}/#token={first.token}" if first else f"{url}/"
        show(f"Listening on {url}", f"The dashboard is at {page}")
        start_logging()
        server.serve_until_signal(listener)
