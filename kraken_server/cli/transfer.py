"""`kraken backup`, `restore`, `export` and `import`"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from kraken_server.cli.output import show
from kraken_server.cli.remote import Url, Which, connect, find_campaign
from kraken_server.errors import KrakenError
from kraken_server.store.space import writing_to

Output = Annotated[Path, typer.Argument(metavar="FILE", help="The .tar.gz to write.")]
Input = Annotated[Path, typer.Argument(metavar="FILE", exists=True, dir_okay=False)]


def backup(
    file: Output,
    data: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Read this folder, in place of asking a daemon."),
    ] = None,
    url: Url = None,
) -> None:
    """Save all that a daemon keeps, its secrets too. Its campaigns go on meanwhile."""
    from kraken_server.store.daemon.database import FILES
    from kraken_server.store.packing import stream
    from kraken_server.store.transfer import add_backup

    if not data:
        with connect(url) as client:
            save(client.download("/backup"), file)
    elif (data / FILES[0]).is_file():
        save(stream(lambda archive: add_backup(archive, data.resolve())), file)
    else:
        raise KrakenError(f"{data} is no daemon's folder.", "Name its --data.")


def restore(
    file: Input,
    data: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")] = Path(
        "kraken-data"
    ),
) -> None:
    """Unpack a backup, for `kraken serve --data`."""
    from kraken_server.store import transfer

    show(f"Restored {transfer.restore(file, data.resolve()):,} campaigns to {data}.")


def export(which: Which, file: Output, url: Url = None) -> None:
    """Save one campaign, with its builds, for another daemon to import."""
    with connect(url) as client:
        save(client.download(f"/campaigns/{find_campaign(client, which).id}/export"), file)


def import_campaign(file: Input, url: Url = None) -> None:
    """Give a daemon a campaign that was exported."""
    with connect(url) as client:
        summary = client.import_campaign(file)
    show(f"{summary.id}  {summary.name}")


def save(chunks: Iterable[bytes], file: Path) -> None:
    """An earlier file is replaced only by a whole one."""
    if file.exists() and not file.is_file():
        raise KrakenError(f"{file} is not a file.", "Name the file to write.")
    partial = file.with_name(f".{file.name}.partial")
    try:
        with writing_to(file.parent):
            with open(partial, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as out:
                out.writelines(chunks)
                out.flush()
                os.fsync(out.fileno())
            partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
