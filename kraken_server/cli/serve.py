"""The command `kraken serve`."""

import ipaddress
import os
import socket
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from kraken_server.cli.options import DATA_FOLDER, SIZE, option
from kraken_server.cli.output import show
from kraken_server.errors import KrakenError

_HISTORY_BYTES = 10 << 30


def serve(
    data: Annotated[Path, option("DIR", "The folder for all the daemon's data.")] = DATA_FOLDER,
    host: Annotated[str, option("ADDRESS", "The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, option("N", "The port. 0 takes a free one.", min=0, max=65535)] = 8750,
    cores: Annotated[
        int | None,
        option("N", "How many local cores the campaigns share. By default, all of them.", min=0),
    ] = None,
    ray: Annotated[
        str | None,
        option("ADDRESS", "Also fuzz on this Ray cluster, or only there with --cores 0."),
    ] = None,
    build_history: Annotated[
        int | None,
        typer.Option(
            help="The disk space for older builds, over which bugs are bisected. By default, 10G.",
            **SIZE,
        ),
    ] = None,
    allow_path: Annotated[
        list[Path] | None,
        option(
            "DIR",
            "A folder in which requests may name paths. By default, any folder if the daemon "
            "listens on loopback, and otherwise none.",
            exists=True,
        ),
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        option("NAME", "A host name by which clients or a proxy reach the daemon."),
    ] = None,
    webhook_host: Annotated[
        list[str] | None, option("HOST[:PORT]", "A host that webhooks may be sent to.")
    ] = None,
    sign_on: Annotated[
        Path | None,
        option("FILE", "The OpenID Connect providers to trust, and who gets which role."),
    ] = None,
    root_path: Annotated[str, option("PREFIX", "The daemon's URL path behind a proxy.")] = "",
    ssl_certfile: Annotated[
        Path | None, option("FILE", "The TLS certificate.", exists=True)
    ] = None,
    ssl_keyfile: Annotated[Path | None, option("FILE", "The TLS private key.", exists=True)] = None,
    ssl_keyfile_password: Annotated[
        str | None, option("TEXT", "The key's password.", envvar="KRAKEN_SSL_KEYFILE_PASSWORD")
    ] = None,
    ssl_ca_certs: Annotated[
        Path | None, option("FILE", "The authorities that sign clients' certificates.", exists=True)
    ] = None,
    ssl_cert_reqs: Annotated[
        int, option("N", "Clients' certificates: 0 none, 1 optional, 2 required.", min=0, max=2)
    ] = 0,
    ssl_ciphers: Annotated[str | None, option("LIST", "The TLS ciphers, as for OpenSSL.")] = None,
) -> None:
    """Run the daemon, with its API and dashboard.

    The first access token is read from $KRAKEN_TOKEN. If that is not set, one is generated and
    shown on the first start.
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
    providers = None
    if sign_on:
        from kraken_server.daemon.sign_on import SignOn
        from kraken_server.daemon.sign_on_file import read_providers

        providers = SignOn(read_providers(sign_on))
        secrets.append(sign_on)
    os.environ.pop("KRAKEN_SSL_KEYFILE_PASSWORD", None)  # No child process may inherit it.
    with listen(host, port) as listener, closing(DaemonDatabase(data.resolve())) as database:
        address, port = listener.getsockname()[:2]
        is_local = ipaddress.ip_address(address).is_loopback
        options = Options(
            cores=cores,
            history_bytes=_HISTORY_BYTES if build_history is None else build_history,
            token=os.environ.pop(VARIABLE, "").strip(),
            roots=allow_path or (None if is_local else []),
            webhook_hosts=webhook_host or [],
            secrets=secrets,
            cluster=cluster,
            sign_on=providers,
        )
        daemon = Daemon(database, options)
        names = allow_host or []
        if not is_local:
            names = [host, socket.gethostname(), *names]
        prefix = f"/{root_path.strip('/')}".rstrip("/")
        server = Server(create_app(daemon, names, prefix), daemon, tls)
        if first := daemon.tokens.ensure_operator():
            show(f"Your token, which is shown only once: {first.token}")
        authority = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        url = f"{'https' if tls else 'http'}://{authority}{prefix}"
        page = f"{url}/#token={first.token}" if first else f"{url}/"
        show(f"Listening on {url}", f"The dashboard is at {page}")
        start_logging()
        server.serve_until_signal(listener)
