"""Backups of a daemon's folder, and exports of one campaign. Calls block.

Both are a .tar.gz, laid out as that folder is. Its last file is a manifest, so one that was cut
short is known. Databases are copied before the files that they refer to, since files appear first.
"""

import os
import shutil
import sqlite3
import tarfile
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from kraken_server.errors import ConflictError, KrakenError
from kraken_server.models import Build, Summary
from kraken_server.settings import Settings
from kraken_server.store import archives
from kraken_server.store.campaign_reader import DATABASE, CampaignReader
from kraken_server.store.campaign_writer import CampaignWriter
from kraken_server.store.daemon.campaigns import CampaignTable
from kraken_server.store.daemon.database import FILES, DaemonDatabase
from kraken_server.store.daemon.events import EventTable
from kraken_server.store.database import COPIES, copy_database, lock_folder
from kraken_server.store.packing import add_bytes, add_corpus, add_tree
from kraken_server.store.space import writing_to
from kraken_server.store.untriaged import UNTRIAGED
from kraken_server.store.uploads import DESCRIPTION, ID, Uploads

_MANIFEST = "kraken-archive.json"
_FORMAT = 1

Kind = Literal["backup", "export"]


class _Manifest(BaseModel):
    format: int = _FORMAT
    kind: Kind
    uploads: str  # the folder that its paths name


def add_backup(archive: tarfile.TarFile, data: Path) -> None:
    with _scratch(data) as scratch:
        archive.add(_snapshot(data / FILES[0], scratch), FILES[0])
        for folder in sorted(data.glob("campaigns/[!.]*")):
            with suppress(FileNotFoundError):  # it has just been deleted
                _add_campaign(archive, folder, scratch)
    for folder in sorted(data.glob("uploads/sha256-*")):
        add_tree(archive, folder, f"uploads/{folder.name}")
    _add_manifest(archive, "backup", data)


def add_export(archive: tarfile.TarFile, data: Path, folder: Path) -> None:
    with _scratch(data) as scratch:
        _add_campaign(archive, folder, scratch)
    for upload in sorted(_uploads_of(folder, Uploads(data / "uploads"))):
        add_tree(archive, data / "uploads" / upload, f"uploads/{upload}")
    _add_manifest(archive, "export", data)


def restore(archive: Path, data: Path) -> int:
    """Returns how many campaigns there are."""
    lock = lock_folder(data)
    try:
        if any(data.iterdir()):
            raise KrakenError(f"{data} is not empty.", "Name a new folder, or move that one away.")
        with writing_to(data), tempfile.TemporaryDirectory(dir=data, prefix=".restoring-") as name:
            staging = Path(name)
            manifest = _unpack(archive, staging, "backup", any_size=True)
            with closing(DaemonDatabase(staging)) as database:
                EventTable(database).renumber()
                _move_paths(staging, CampaignTable(database), manifest.uploads, data / "uploads")
            for path in sorted(staging.iterdir(), key=lambda path: path.name == FILES[0]):
                path.rename(data / path.name)
    finally:
        os.close(lock)
    return len(list(data.glob("campaigns/*")))


def settle_in(data: Path, table: CampaignTable) -> None:
    """As a daemon starts: its folder may have been moved."""
    if (home := table.home()) != str(data / "uploads"):
        _move_paths(data, table, home, data / "uploads")


class Arrival(NamedTuple):
    """An export, unpacked."""

    top: Path
    summary: Summary
    settings: Settings
    builds: list[Build]

    def move_in(self, campaigns: Path, uploads: Uploads, table: CampaignTable) -> None:
        place = campaigns / self.summary.id
        if place.exists():
            raise ConflictError(f"Campaign {place.name} is here already.", "Delete it first.")
        with writing_to(campaigns):
            campaigns.mkdir(exist_ok=True)
            for folder in self.top.glob("uploads/*"):
                if ID.fullmatch(folder.name) and not folder.is_symlink():
                    uploads.take(folder, folder.name)
            table.use_uploads(place.name, uploads.needed_by(self.settings, self.builds))
            (self.top / "campaigns" / place.name).rename(place)


def unpack_export(archive: Path, top: Path, uploads: Uploads) -> Arrival:
    if archive.is_dir():
        raise KrakenError("That upload was unpacked.", "Upload it with unpack=false.")
    with writing_to(top):
        manifest = _unpack(archive, top, "export", any_size=False)
    damaged = KrakenError("The export does not hold one whole campaign.", "Export it again.")
    folders = list(top.glob("campaigns/*"))
    if len(folders) != 1 or any(path.is_symlink() for path in top.glob("campaigns/**/*")):
        raise damaged
    with CampaignWriter(folders[0]) as store:
        store.relocate(f"{manifest.uploads}/sha256-", f"{uploads.folder}/sha256-")
        store.forget_events()  # or its webhooks would be sent again
        summary, settings = store.summary(), store.settings()
        if not summary or not settings or summary.id != folders[0].name:
            raise damaged
        return Arrival(top, summary, settings, [each for each in store.builds() if not each.pruned])


def _scratch(data: Path) -> "tempfile.TemporaryDirectory[str]":
    """No target may read it."""
    (data / COPIES).mkdir(0o700, exist_ok=True)
    return tempfile.TemporaryDirectory(dir=data / COPIES)


def _snapshot(database: Path, scratch: str) -> Path:
    database.stat()
    copy = Path(scratch, database.name)
    copy.unlink(missing_ok=True)
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as source:
        copy_database(source, copy)
    return copy


def _add_campaign(archive: tarfile.TarFile, folder: Path, scratch: str) -> None:
    name = f"campaigns/{folder.name}"
    # These go before the database, since an input leaves that folder only once its bug is stored.
    add_tree(archive, folder / UNTRIAGED, f"{name}/{UNTRIAGED}")
    copy = _snapshot(folder / DATABASE, scratch)
    add_corpus(archive, folder / "corpus", f"{name}/corpus/")
    for part in ("seeds", "bugs"):
        add_tree(archive, folder / part, f"{name}/{part}")
    archive.add(copy, f"{name}/{DATABASE}")


def _add_manifest(archive: tarfile.TarFile, kind: Kind, data: Path) -> None:
    manifest = _Manifest(kind=kind, uploads=str(data / "uploads"))
    add_bytes(archive, _MANIFEST, manifest.model_dump_json().encode())


def _unpack(archive: Path, folder: Path, kind: Kind, any_size: bool) -> _Manifest:
    refusal = KrakenError(f"That is not a whole {kind} of Kraken's.", "Make it again.")
    if not archives.is_archive(archive):
        raise refusal
    archives.unpack(archive, folder, any_size)
    try:
        manifest = _Manifest.model_validate_json((folder / _MANIFEST).read_bytes())
    except (OSError, ValidationError):
        raise refusal from None
    if manifest.format > _FORMAT:
        raise KrakenError(f"That {kind} is from a newer Kraken.", "Upgrade Kraken.")
    if manifest.kind != kind:
        remedy = f"Use `kraken {'restore' if manifest.kind == 'backup' else 'import'}`."
        raise KrakenError(f"That is no {kind}, but a {manifest.kind}.", remedy)
    (folder / _MANIFEST).unlink()
    # These were being deleted as it was made.
    for pattern, needed in (("campaigns/*", DATABASE), ("uploads/*", DESCRIPTION)):
        for path in folder.glob(pattern):
            if not (path / needed).exists():
                shutil.rmtree(path, ignore_errors=True)
    return manifest


def _uploads_of(folder: Path, uploads: Uploads) -> set[str]:
    with CampaignReader(folder) as store:
        settings, builds = store.settings(), [each for each in store.builds() if not each.pruned]
    return uploads.needed_by(settings, builds) if settings else set()


def _move_paths(data: Path, table: CampaignTable, old: str | None, new: Path) -> None:
    for folder in data.glob("campaigns/[!.]*") if old else ():
        with suppress(KrakenError):  # it is told of when the campaign is opened
            with CampaignWriter(folder) as store:
                store.relocate(f"{old}/sha256-", f"{new}/sha256-")
            table.use_uploads(folder.name, _uploads_of(folder, Uploads(new)))
    table.set_home(str(new))
