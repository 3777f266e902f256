"""Makes and unpacks backups of a daemon's folder and exports of one campaign. All of it blocks.

Both are a .tar.gz with the same structure as that folder. The last file is a manifest, which says
what is missing. A database is copied before the files that it refers to, because those files are
written first.
"""

import hashlib
import logging
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tarfile import TarFile
from typing import Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from kraken_server.daemon.campaign_index import CampaignTable
from kraken_server.daemon.database import FILES, DaemonDatabase
from kraken_server.daemon.events import EventTable
from kraken_server.errors import ConflictError, DiskFullError, KrakenError
from kraken_server.models import Build, Summary
from kraken_server.settings import Settings
from kraken_server.store import archives
from kraken_server.store.campaign_reader import DATABASE, MIGRATIONS, OPTIONS, CampaignReader
from kraken_server.store.campaign_writer import CampaignWriter
from kraken_server.store.database import COPIES, copy_database, lock_folder, open_for_reading
from kraken_server.store.files import clear_scratch_folders, is_full, scratch_folder, writing_to
from kraken_server.store.input_files import PARTS
from kraken_server.store.packing import add_bytes, add_corpus, add_file, add_tree, list_folder
from kraken_server.store.untriaged import UNTRIAGED
from kraken_server.store.uploads import DESCRIPTION, ID, Uploads
from kraken_server.util.text import printable

log = logging.getLogger(__name__)

_MANIFEST = "kraken-archive.json"
_FORMAT = 1
_LOGGED_PATHS = 100
# A backup is unpacked in the first of these folders, which gets the second name once complete.
_UNPACKING, _UNPACKED = ".restoring", ".restored-"

Kind = Literal["backup", "export"]


class Manifest(BaseModel):
    """The last file of a backup or an export, which describes the rest."""

    format: int = _FORMAT
    kind: Kind
    uploads: str  # This is where the uploads were, which the campaigns' stored paths refer to.
    lacks: dict[str, str] = {}  # These paths could not be saved, each for the reason given.
    deleted: list[str] = []  # These campaigns were deleted while the archive was made.
    failure: tuple[str, str] | None = None  # the cause and remedy, if packing failed


class UnfinishedError(KrakenError):
    """An archive is unfinished, and its manifest says why the daemon could not finish it."""


def add_backup(archive: TarFile, data: Path) -> None:
    """Adds all that can be read of the daemon's folder `data` to the archive."""
    with _packing(archive, data, "backup") as packer:
        listed = packer.add_daemon_database()
        needed: set[str] = set()
        for name in sorted(listed.union(list_folder(data / "campaigns", packer.note_missing))):
            folder = data / "campaigns" / name
            if not name.startswith(".") and (name in listed or os.path.isdir(folder)):
                needed |= packer.add_campaign(folder, is_listed=name in listed)
        present = filter(ID.fullmatch, list_folder(data / "uploads", packer.note_missing))
        for upload in sorted(needed.union(present)):
            packer.add_upload(upload, is_needed=upload in needed)


def add_export(archive: TarFile, data: Path, folder: Path) -> None:
    """Adds one campaign and its uploads. It refuses a campaign that could not be imported."""
    with _packing(archive, data, "export") as packer:
        for upload in sorted(packer.add_campaign(folder, is_listed=True)):
            packer.add_upload(upload, is_needed=True)
        if packer.manifest.deleted:
            raise ConflictError(f"Campaign {folder.name} was deleted during its export.", "")


class _Packer:
    """Adds the parts of a daemon's folder to an archive, and notes those that cannot be read."""

    def __init__(self, archive: TarFile, data: Path, scratch: Path, manifest: Manifest) -> None:
        self._archive = archive
        self._data = data
        self._scratch = scratch
        self.manifest = manifest

    def note_missing(self, path: Path, reason: str) -> None:
        """Notes in the manifest that the path is left out."""
        name = path.relative_to(self._data) if path.is_relative_to(self._data) else path
        self.manifest.lacks[printable(str(name))] = printable(reason)

    def add_daemon_database(self) -> set[str]:
        """Adds daemon.db, and returns the ids of the campaigns that it lists."""
        listed, name = set(), FILES[0]
        if reason := self._copy(self._data / name):
            self.note_missing(self._data / name, reason)
        else:
            listed = _listed_campaigns(self._scratch / name, "immutable=1")
        self._add_copy(name, is_damaged=bool(reason))
        return listed

    def add_campaign(self, folder: Path, is_listed: bool) -> set[str]:
        """Adds a campaign's folder, and returns the ids of the uploads that it needs."""
        archive, name = self._archive, f"campaigns/{folder.name}"
        # Untriaged inputs go before the database, since each is removed once its bug is stored.
        for part in (UNTRIAGED, UNTRIAGED + PARTS):
            add_tree(archive, folder / part, f"{name}/{part}", self.note_missing, keep_links=False)
        needed: set[str] = set()
        if not (reason := self._copy(folder / DATABASE)):
            try:
                copy = open_for_reading(self._scratch / DATABASE, MIGRATIONS, leave_no_trace=True)
                with CampaignReader(folder, copy) as store:
                    needed = _uploads_of(store, Uploads(self._data / "uploads"))
            except KrakenError:
                reason = "Its settings or builds cannot be read"
        if reason and self.manifest.kind == "export":
            cause = f"Campaign {folder.name} cannot be exported. {reason}."
            raise ConflictError(cause, "`kraken backup` saves all that can be read of it.")
        add_corpus(archive, folder / "corpus", f"{name}/corpus/", self.note_missing)
        add_file(archive, folder / OPTIONS, f"{name}/{OPTIONS}", self.note_missing)
        for part in ("seeds", f"seeds{PARTS}", "bugs"):
            add_tree(archive, folder / part, f"{name}/{part}", self.note_missing, keep_links=False)
        self._add_copy(f"{name}/{DATABASE}", is_damaged=bool(reason))
        if not os.path.lexists(folder) and self._was_deleted(folder):
            self.manifest.deleted.append(folder.name)
            return set()
        # A campaign that is just being created has no database yet, and nothing to lose.
        if reason and (is_listed or os.path.exists(folder / "corpus")):
            self.note_missing(folder / DATABASE, reason)
        return needed

    def add_upload(self, upload: str, is_needed: bool) -> None:
        """Adds an upload. One that no campaign needs may be removed meanwhile without loss."""
        folder, name = self._data / "uploads" / upload, f"uploads/{upload}"
        # Its description comes last, so an upload that was removed meanwhile has none.
        add_tree(self._archive, folder, name, self.note_missing)
        if is_needed and not os.path.exists(folder / DESCRIPTION):
            self.note_missing(folder, "A campaign needs this upload, but it is gone")

    def _was_deleted(self, folder: Path) -> bool:
        with suppress(sqlite3.Error):
            is_set_aside = os.path.exists(folder.with_name(f".{folder.name}"))
            return is_set_aside or folder.name not in _listed_campaigns(self._data / FILES[0])
        return False

    def _copy(self, database: Path) -> str | None:
        """Copies a database to the scratch folder. Returns what is wrong with it, if anything."""
        copy = self._scratch / database.name
        try:
            if not database.stat().st_size:
                return "The database is empty"
            with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as source:
                copy_database(source, copy)
        except (OSError, sqlite3.Error) as error:
            copy.unlink(missing_ok=True)
            if is_full(self._data, error):
                raise DiskFullError(self._data) from None
            return f"The database cannot be read ({getattr(error, 'strerror', error)})"
        return _find_damage(copy)

    def _add_copy(self, name: str, is_damaged: bool) -> None:
        """Adds a copied database. A damaged one gets another name, for SQLite's recovery tools."""
        if (copy := self._scratch / os.path.basename(name)).exists():
            copy.chmod(0o600)
            self._archive.add(copy, f"{name}.damaged" if is_damaged else name)
            copy.unlink()


@contextmanager
def _packing(archive: TarFile, data: Path, kind: Kind) -> Iterator[_Packer]:
    """Ends the archive with its manifest, which is also how a client learns of a late failure."""
    manifest = Manifest(kind=kind, uploads=str(data / "uploads"))
    try:
        with ExitStack() as stack:
            with writing_to(data):
                scratch = stack.enter_context(scratch_folder(data / COPIES))
            yield _Packer(archive, data, scratch, manifest)
    except KrakenError as error:
        manifest.failure = (printable(error.cause), error.remedy)
        add_bytes(archive, _MANIFEST, manifest.model_dump_json().encode())
        archive.close()  # Without its end marker, the archive would be refused unread.
        raise
    add_bytes(archive, _MANIFEST, manifest.model_dump_json().encode())
    if manifest.lacks:
        log.info(f"{kind}.incomplete", extra={"lacks": list(manifest.lacks)[:_LOGGED_PATHS]})


def _listed_campaigns(database: Path, options: str = "mode=ro") -> set[str]:
    with closing(sqlite3.connect(f"{database.as_uri()}?{options}", uri=True)) as connection:
        return {campaign for (campaign,) in connection.execute("SELECT id FROM campaigns")}


def _find_damage(copy: Path) -> str | None:
    """Checks every page of a database that nobody else has open."""
    try:
        with closing(sqlite3.connect(f"{copy.as_uri()}?immutable=1", uri=True)) as connection:
            (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
    except (sqlite3.Error, UnicodeDecodeError) as error:
        verdict = str(error)
    return None if verdict == "ok" else f"The database is damaged ({verdict.splitlines()[-1]})"


def read_manifest(archive: Path, kind: Kind, limits: archives.Limits = archives.BACKUP) -> Manifest:
    """Reads the archive to its end, and refuses it unless it is a finished one of that kind."""
    text = archives.is_archive(archive) and archives.read_file(archive, _MANIFEST, limits)
    try:
        manifest = Manifest.model_validate_json(text or "")
    except ValidationError:
        raise KrakenError(f"That is not a complete Kraken {kind}.", "Make it again.") from None
    if manifest.format > _FORMAT:
        raise KrakenError(f"That {kind} is from a newer Kraken.", "Upgrade Kraken.")
    if manifest.kind != kind:
        remedy = f"Use `kraken {'restore' if manifest.kind == 'backup' else 'import'}`."
        raise KrakenError(f"That is a Kraken {manifest.kind}, not a Kraken {kind}.", remedy)
    if manifest.failure:
        raise UnfinishedError(f"The {kind} failed. {manifest.failure[0]}", manifest.failure[1])
    return manifest


def restore(archive: Path, data: Path) -> tuple[int, dict[str, str]]:
    """Restores a backup into `data`. Returns the number of campaigns, and what the backup lacks.

    The folder may be a mount point, so it cannot be renamed into place. Instead, the restore counts
    as done once daemon.db is in it. If it is interrupted after that, the next restore or the daemon
    moves in the rest.
    """
    manifest = read_manifest(archive, "backup")
    with open(archive, "rb") as file:
        unpacked = data / f"{_UNPACKED}{hashlib.file_digest(file, 'sha256').hexdigest()}"
    is_new = not data.exists()
    lock = lock_folder(data)
    try:
        if not unpacked.exists() or (unpacked / FILES[0]).exists():
            with writing_to(data):
                _finish_restore(data)
                if set(os.listdir(data)) - {"lost+found"}:
                    remedy = "Name a new folder, or move that one away."
                    raise KrakenError(f"{data} is not empty.", remedy)
                _begin_restore(archive, data, manifest, unpacked)
        try:
            _finish_restore(data)
        except OSError as error:
            cause = f"The backup is restored to {data}, but not yet in place: {error.strerror}."
            raise KrakenError(cause, "Run this command again, or start the daemon.") from None
    finally:
        if is_new:
            with suppress(OSError):  # Only a folder that a failure has left empty is removed.
                data.rmdir()
        os.close(lock)
    return len(list(data.glob(f"campaigns/*/{DATABASE}"))), manifest.lacks


def _begin_restore(archive: Path, data: Path, manifest: Manifest, unpacked: Path) -> None:
    staging = data / _UNPACKING
    try:
        staging.mkdir(0o700)
        _unpack(archive, staging, manifest, archives.BACKUP)
        with closing(DaemonDatabase(staging)) as database:
            table = CampaignTable(database)
            for campaign in manifest.deleted:
                table.remove(campaign)
            EventTable(database).renumber()
            manifest.lacks |= _move_paths(staging, table, manifest.uploads, data / "uploads")
        if (staging / FILES[1]).exists():  # SQLite had no room to merge its log into the database.
            raise DiskFullError(data)
        with suppress(PermissionError):  # A volume may be root's, but its content is private.
            data.chmod(0o700)
        staging.rename(unpacked)
        (unpacked / FILES[0]).rename(data / FILES[0])
    except BaseException:
        _finish_restore(data)
        raise


def _finish_restore(data: Path) -> None:
    """Completes a restore that has put daemon.db in place, and clears away any other."""
    for folder in list(data.glob(f"{_UNPACKED}*")):
        if (folder / FILES[0]).exists():
            folder.rename(data / _UNPACKING)
        else:
            for path in list(folder.iterdir()):
                path.rename(data / path.name)
            folder.rmdir()
    for folder in list(data.glob(f"{_UNPACKING}*")):
        shutil.rmtree(folder)


def recover_folder(data: Path, table: CampaignTable) -> None:
    """Prepares a daemon's folder at start-up, in case it was moved or a command was killed."""
    with writing_to(data):
        _finish_restore(data)
        clear_scratch_folders(data / COPIES)
    if (recorded := table.uploads_folder()) != str(data / "uploads"):
        _move_paths(data, table, recorded, data / "uploads")


class UnpackedExport(NamedTuple):
    """An export that has been unpacked into `top` and checked."""

    top: Path
    summary: Summary
    settings: Settings
    builds: list[Build]

    def move_in(self, campaigns: Path, uploads: Uploads, table: CampaignTable) -> None:
        """Moves the campaign and its uploads into the daemon's folder."""
        place = campaigns / self.summary.id
        if place.exists():
            raise ConflictError(f"Campaign {place.name} is here already.", "Delete it first.")
        with writing_to(campaigns):
            campaigns.mkdir(0o700, exist_ok=True)
            for folder in self.top.glob("uploads/*"):
                if ID.fullmatch(folder.name) and not folder.is_symlink():
                    uploads.take(folder, folder.name)
            table.use_uploads(place.name, uploads.needed_by(self.settings, self.builds))
            (self.top / "campaigns" / place.name).rename(place)


def unpack_export(archive: Path, top: Path, uploads: Uploads) -> UnpackedExport:
    """Unpacks and checks an export in `top`, from where it can be moved in."""
    if archive.is_dir():
        raise KrakenError("That upload was unpacked.", "Upload it with unpack=false.")
    manifest = read_manifest(archive, "export", archives.EXPORT)
    with writing_to(top):
        _unpack(archive, top, manifest, archives.EXPORT)
    damaged = KrakenError("The export does not hold one whole campaign.", "Export it again.")
    folders = list(top.glob("campaigns/*"))
    if len(folders) != 1 or any(path.is_symlink() for path in top.glob("campaigns/**/*")):
        raise damaged
    if _find_damage(folders[0] / DATABASE):
        raise damaged
    with CampaignWriter(folders[0]) as store:
        store.relocate(f"{manifest.uploads}/sha256-", f"{uploads.folder}/sha256-")
        store.forget_events()  # Otherwise they would be sent to webhooks again.
        summary, settings = store.summary(), store.settings()
        if not summary or not settings or summary.id != folders[0].name:
            raise damaged
        builds = [each for each in store.builds() if not each.pruned]
        return UnpackedExport(top, summary, settings, builds)


def _unpack(archive: Path, folder: Path, manifest: Manifest, limits: archives.Limits) -> None:
    archives.unpack(archive, folder, limits)
    (folder / _MANIFEST).unlink()
    # Campaigns and uploads that were deleted during packing are dropped. Damaged ones are kept.
    for pattern, needed in (("campaigns/*", DATABASE), ("uploads/*", DESCRIPTION)):
        for path in list(folder.glob(pattern)):
            is_damaged = str((path / needed).relative_to(folder)) in manifest.lacks
            if path.name in manifest.deleted or not (is_damaged or (path / needed).exists()):
                shutil.rmtree(path, ignore_errors=True)
    # The files are private: campaigns hold their variables' values, and uploads may be exports.
    for path in (*folder.glob("*"), *folder.glob("campaigns/**/*")):
        if not path.is_symlink():
            path.chmod(0o700 if path.is_dir() else 0o600)


def _uploads_of(store: CampaignReader, uploads: Uploads) -> set[str]:
    settings, builds = store.settings(), [each for each in store.builds() if not each.pruned]
    return uploads.needed_by(settings, builds) if settings else set()


def _move_paths(data: Path, table: CampaignTable, old: str | None, new: Path) -> dict[str, str]:
    """Rewrites the campaigns' stored paths for a new uploads folder.

    Returns the databases that are too damaged to be changed, each with the reason.
    """
    damaged = {}
    for database in data.glob(f"campaigns/[!.]*/{DATABASE}") if old else ():
        try:
            with CampaignWriter(database.parent) as store:
                store.relocate(f"{old}/sha256-", f"{new}/sha256-")
                needed = _uploads_of(store, Uploads(new))
        except DiskFullError:
            raise
        except KrakenError:  # The daemon gives the details when it opens the campaign.
            damaged[str(database.relative_to(data))] = "The database is damaged"
        else:
            table.use_uploads(database.parent.name, needed)
    table.set_uploads_folder(str(new))
    return damaged
