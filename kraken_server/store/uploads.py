"""Stores uploaded files by the hash of their content. All calls block.

`uploads/<id>/upload.json` describes an upload, and `uploads/<id>/content/` holds it, unpacked.
"""

import os
import re
import secrets
import shutil
import time
from collections.abc import Container, Iterable
from contextlib import suppress
from pathlib import Path

from kraken_server.errors import KrakenError, NotFoundError
from kraken_server.models import Build, now
from kraken_server.resources import Bundling, NewBundle, Upload
from kraken_server.settings import Settings, paths_in
from kraken_server.store import archives
from kraken_server.store.files import writing_to
from kraken_server.util.text import printable

ID = re.compile(r"sha256-[0-9a-f]{64}(?:-packed)?")
REFERENCE = re.compile(rf"({ID.pattern})(?:/(.*))?", re.DOTALL)  # an id, and a path within it
DESCRIPTION = "upload.json"
_MEMBERS = "members"  # In a bundle, this file lists the digests of its files.
LARGEST_UPLOAD = 2 << 30
_UNUSED_S = 7 * 86400  # An upload that no campaign uses is removed after this long.
_LISTED_FILES = 100


class Uploads:
    """The daemon's folder of uploads: single files, unpacked archives, and bundles of files."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def stage(self) -> Path:
        """Makes a temporary folder in which to receive an upload, as the file `body`."""
        staging = self.folder / f".{secrets.token_hex(16)}"
        with writing_to(self.folder):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)  # An upload may be an export.
            try:
                (staging / "content").mkdir(parents=True)
            except OSError:
                shutil.rmtree(staging, ignore_errors=True)
                raise
        return staging

    def admit(self, staging: Path, digest: str, name: str, unpack: bool) -> Upload:
        """Turns a received file into an upload, or returns the one that has the same content."""
        body = staging / "body"
        is_archive = archives.is_archive(body)
        upload_id = f"sha256-{digest}-packed" if is_archive and not unpack else f"sha256-{digest}"
        with suppress(NotFoundError):
            return self.get(upload_id)
        with writing_to(self.folder):
            size = body.stat().st_size
            if is_archive and unpack:
                files = archives.unpack(body, staging / "content")
                body.unlink()
            else:
                files = [name]
                body.rename(staging / "content" / name).chmod(0o755)
            return self._finish(staging, upload_id, name, size, files, is_archive and unpack)

    def bundle(self, new: NewBundle, upload_id: str) -> Bundling:
        """Makes one upload from several uploaded files, or says which of them are missing.

        A bundle's files are hard links to uploads, so bundles share what they have in common.
        """
        with suppress(NotFoundError):
            return Bundling(upload=self.get(upload_id), missing=[])
        places = {digest: self._file_of(digest) for digest in set(new.files.values())}
        files = {name: place for name, digest in new.files.items() if (place := places[digest])}
        if missing := sorted(digest for digest, place in places.items() if not place):
            return Bundling(upload=None, missing=missing)
        staging = self.stage()
        try:
            with writing_to(self.folder):
                for name, place in files.items():
                    path = staging / "content" / archives.check_name(name)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.hardlink_to(place)
                (staging / _MEMBERS).write_text(" ".join(places))
                size = sum(place.stat().st_size for place in files.values())
                upload = self._finish(staging, upload_id, "bundle", size, list(files), True)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        return Bundling(upload=upload, missing=[])

    def release_bundles(self, unwanted: Iterable[str], used: Container[str]) -> None:
        """Removes the unwanted bundles that are not in use, and the files that only they have."""
        for upload_id in unwanted:
            if upload_id in used or not (listing := self.folder / upload_id / _MEMBERS).exists():
                continue
            digests = listing.read_text().split()
            self.remove(upload_id)
            for place in filter(None, map(self._file_of, digests)):
                if place.stat().st_nlink == 1 and place.parents[1].name not in used:
                    self.remove(place.parents[1].name)

    def _file_of(self, digest: str) -> Path | None:
        """Returns the path of the uploaded file with this digest, unless it has been unpacked."""
        for upload_id in (f"sha256-{digest}", f"sha256-{digest}-packed"):
            with suppress(NotFoundError):
                if not (upload := self.get(upload_id)).is_archive:
                    return self.content(upload_id) / upload.name
        return None

    def _finish(
        self, folder: Path, upload_id: str, name: str, size: int, files: list[str], is_archive: bool
    ) -> Upload:
        upload = Upload(
            id=upload_id,
            name=name,
            size=size,
            is_archive=is_archive,
            file_count=len(files),
            files=list(map(printable, files[:_LISTED_FILES])),
            created_at=now(),
        )
        (folder / DESCRIPTION).write_text(upload.model_dump_json())
        self.take(folder, upload_id)
        return self.get(upload_id)

    def take(self, folder: Path, upload_id: str) -> None:
        """Moves a complete upload's folder into place, unless that upload exists already."""
        try:
            folder.rename(self.folder / upload_id)
        except OSError:
            if not (self.folder / upload_id).exists():  # If it exists, another request was faster.
                raise

    def get(self, upload_id: str) -> Upload:
        """Returns an upload and renews its age, since the caller may be about to use it."""
        upload = self._read(upload_id)
        with suppress(OSError):
            os.utime(self.folder / upload_id)
        return upload

    def all(self) -> list[Upload]:
        """Returns every upload, oldest first."""
        found = []
        for path in self.folder.glob("sha256-*"):
            with suppress(NotFoundError):
                found.append(self._read(path.name))
        return sorted(found, key=lambda upload: upload.created_at)

    def shorten(self, text: str) -> str:
        """Leaves only the names of uploaded files in a text, since users know them by those."""
        return re.sub(f"{re.escape(str(self.folder))}/{ID.pattern}/content/", "", text)

    def named_in(self, texts: Iterable[str | None]) -> set[str]:
        """Returns the ids of the uploads whose paths occur in these texts."""
        path = re.compile(f"{re.escape(str(self.folder))}/({ID.pattern})")
        return {found for text in texts for found in path.findall(text or "")}

    def needed_by(self, settings: Settings, builds: Iterable[Build] = ()) -> set[str]:
        """Returns the ids of the uploads that a campaign's settings and builds refer to."""
        texts = [*paths_in(settings), *settings.command, *settings.environment.values()]
        for build in builds:
            texts.append(build.source_root or "")
            texts += (word for each in build.variants for word in each.command + each.library_path)
        return self.named_in(texts)

    def content(self, upload_id: str) -> Path:
        """Returns the folder that holds an upload's files."""
        return self.folder / upload_id / "content"

    def locate(self, upload_id: str, inner: str) -> Path:
        """Returns the path of an uploaded file, an archive's folder, or `inner` within that."""
        try:
            upload = self.get(upload_id)
        except NotFoundError as error:
            raise KrakenError(error.cause, "Upload it first.") from None
        top = self.content(upload_id)
        path = top / (inner if inner or upload.is_archive else upload.name)
        if ".." in Path(inner).parts or not path.is_relative_to(top) or not os.path.exists(path):
            remedy = f"The upload holds {', '.join(upload.files[:10]) or 'nothing'}."
            raise KrakenError(f"The upload {upload.name} has no {inner}.", remedy)
        return path

    def remove(self, upload_id: str) -> None:
        """Deletes an upload. It is renamed first, so that nobody sees a part of it."""
        hidden = self.folder / f".{secrets.token_hex(16)}"
        with writing_to(self.folder), suppress(FileNotFoundError):
            (self.folder / upload_id).rename(hidden)
        shutil.rmtree(hidden, ignore_errors=True)

    def prune(self, used: Container[str]) -> None:
        """Removes the uploads that are not in use and that nobody has asked for in a week."""
        for path in self.folder.glob("sha256-*"):
            with suppress(FileNotFoundError):
                if path.name not in used and time.time() - path.stat().st_mtime > _UNUSED_S:
                    self.remove(path.name)

    def _read(self, upload_id: str) -> Upload:
        if ID.fullmatch(upload_id):
            with suppress(FileNotFoundError):
                text = (self.folder / upload_id / DESCRIPTION).read_bytes()
                return Upload.model_validate_json(text)
        raise NotFoundError(f"upload {upload_id}")
