"""The commands `kraken backup`, `restore`, `export` and `import`."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated

import typer

from kraken_server.cli.options import DATA_FOLDER, option
from kraken_server.cli.output import show, warn
from kraken_server.cli.remote import CampaignName, Url, connect, find_campaign
from kraken_server.errors import KrakenError, TooLargeError
from kraken_server.store.files import PendingFile, writing_to
from kraken_server.util.text import format_count

if TYPE_CHECKING:
    from kraken_server.daemon.backup import Kind

Output = Annotated[Path, typer.Argument(metavar="FILE", help="The .tar.gz to write.")]
Input = Annotated[
    Path, typer.Argument(metavar="FILE", help="The .tar.gz to read.", exists=True, dir_okay=False)
]


def backup(
    file: Output,
    data: Annotated[
        Path | None, option("DIR", "Read this data folder instead of a daemon.")
    ] = None,
    url: Url = None,
) -> None:
    """Back up all of a daemon's data, including its secrets.

    Campaigns keep running meanwhile. If anything cannot be read, the command saves the rest, names
    what is missing, and exits 2.
    """
    from kraken_server.daemon.backup import add_backup
    from kraken_server.daemon.database import FILES
    from kraken_server.store.packing import pack

    if not data:
        with connect(url) as client:
            _save_archive(lambda out: out.writelines(client.download("/backup")), file, "backup")
    elif (data / FILES[0]).is_file():
        folder = data.resolve()
        _save_archive(lambda out: pack(lambda tar: add_backup(tar, folder), out), file, "backup")
    else:
        raise KrakenError(f"{data} is not a daemon's folder.", "Name the daemon's --data folder.")


def restore(
    file: Input,
    data: Annotated[Path, option("DIR", "A new or empty folder to unpack to.")] = DATA_FOLDER,
) -> None:
    """Unpack a backup into a folder for `kraken serve --data`."""
    from kraken_server.daemon import backup

    count, lacks = backup.restore(file, data.resolve())
    _warn_of_missing(lacks, "backup")
    show(f"Restored {format_count(count, 'campaign')} to {data}.")


def export(which: CampaignName, file: Output, url: Url = None) -> None:
    """Save a campaign and its builds for another daemon."""
    with connect(url) as client:
        path = f"/campaigns/{find_campaign(client, which).id}/export"
        _save_archive(lambda out: out.writelines(client.download(path)), file, "export")


def import_campaign(file: Input, url: Url = None) -> None:
    """Add an exported campaign to a daemon."""
    from kraken_server.daemon.backup import read_manifest

    with connect(url) as client:
        summary = client.import_campaign(file)
    _warn_of_missing(read_manifest(file, "export").lacks, "export")
    show(f"{summary.id}  {summary.name}")


def save(chunks: Iterable[bytes], file: Path) -> None:
    """Writes a private file. An earlier file is replaced only by a whole one."""
    with writing_to(file.parent), _open_pending(file) as pending:
        pending.file.writelines(chunks)
        pending.keep(file)


def _open_pending(file: Path) -> PendingFile:
    if file.exists() and not file.is_file():
        raise KrakenError(f"{file} is not a file.", "Name the file to write.")
    return PendingFile(file)


def _save_archive(write: Callable[[IO[bytes]], None], file: Path, kind: "Kind") -> None:
    """Reads the archive back before keeping it, and fails if it lacks anything."""
    from kraken_server.daemon.backup import UnfinishedError, read_manifest

    with writing_to(file.parent), _open_pending(file) as pending:
        try:
            write(pending.file)
        except KrakenError as error:  # A daemon puts the reason in the archive before it hangs up.
            pending.file.flush()
            try:
                read_manifest(pending.path, kind)
            except KrakenError as found:
                raise (found if isinstance(found, UnfinishedError) else error) from None
            raise
        pending.file.flush()
        lacks = read_manifest(pending.path, kind).lacks
        # The earlier file may be the only good copy of what this one lacks.
        place = file.with_name(f"{file.name}.incomplete") if lacks and file.exists() else file
        pending.keep(place)
    _warn_of_missing(lacks, kind)
    if lacks:
        cause = f"The {kind} is incomplete. Everything else is saved in {place}."
        if place != file:
            cause += f" The earlier {file} is left as it was."
        raise KrakenError(cause, "Repair or remove what it lacks, and make it again.")
    if kind == "export" and not _can_import(file):
        cause = f"The export is saved in {file}, but is larger than a daemon imports."
        raise TooLargeError(cause, "Move the campaign with `kraken backup` and `kraken restore`.")


def _can_import(file: Path) -> bool:
    from kraken_server.daemon.backup import read_manifest
    from kraken_server.store.archives import EXPORT
    from kraken_server.store.uploads import LARGEST_UPLOAD

    with suppress(TooLargeError):
        return file.stat().st_size <= LARGEST_UPLOAD and bool(read_manifest(file, "export", EXPORT))
    return False


def _warn_of_missing(lacks: dict[str, str], kind: "Kind") -> None:
    for path, reason in lacks.items():
        warn(f"The {kind} lacks {path}. {reason}.")
