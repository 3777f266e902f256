"""Uploaded files, by the hash of their content. Calls block.

uploads/<id>/upload.json describes one, and uploads/<id>/content/ holds it, unpacked.
"""

import os
import re
import secrets
import shutil
import time
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from kraken_server.errors import KrakenError, NotFoundError
from kraken_server.models import now
from kraken_server.resources import Upload
from kraken_server.store import archives
from kraken_server.store.space import writing_to
from kraken_server.text import printable

ID = re.compile(r"sha256-[0-9a-f]{64}(?:-packed)?")
LARGEST_UPLOAD = 2 << 30
_UNUSED_S = 7 * 86400  # after which one that no campaign uses is removed
_LISTED_FILES = 100


class Uploads:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def stage(self) -> Path:
        """A new folder to receive one in, as the file `body`."""
        staging = self.folder / f".{secrets.token_hex(16)}"
        with writing_to(self.folder):
            (staging / "content").mkdir(parents=True)
        return staging

    def admit(self, staging: Path, digest: str, name: str, unpack: bool) -> Upload:
        body = staging / "body"
        is_archive = archives.is_archive(body)
        upload_id = f"sha256-{digest}{'-packed' * (is_archive and not unpack)}"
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
            upload = Upload(
                id=upload_id,
                name=name,
                size=size,
                is_archive=is_archive and unpack,
                file_count=len(files),
                files=list(map(printable, files[:_LISTED_FILES])),
                created_at=now(),
            )
            (staging / "upload.json").write_text(upload.model_dump_json())
            try:
                staging.rename(self.folder / upload_id)
            except OSError:
                if not (self.folder / upload_id).exists():  # else another request was faster
                    raise
        return self.get(upload_id)

    def get(self, upload_id: str) -> Upload:
        """Whoever asks may be about to use it, so it counts as new."""
        upload = self._read(upload_id)
        with suppress(OSError):
            os.utime(self.folder / upload_id)
        return upload

    def all(self) -> list[Upload]:
        found = []
        for path in self.folder.glob("sha256-*"):
            with suppress(NotFoundError):
                found.append(self._read(path.name))
        return sorted(found, key=lambda upload: upload.created_at)

    def content(self, upload_id: str) -> Path:
        return self.folder / upload_id / "content"

    def locate(self, upload_id: str, inner: str) -> Path:
        """The file itself; or an archive's folder, or what `inner` names in that."""
        try:
            upload = self.get(upload_id)
        except NotFoundError as error:
            raise KrakenError(error.cause, "Upload it first.") from None
        top = self.content(upload_id)
        path = top / (inner if inner or upload.is_archive else upload.name)
        if ".." in Path(inner).parts or not path.is_relative_to(top) or not os.path.exists(path):
            remedy = f"It has {', '.join(upload.files[:10]) or 'nothing'}."
            raise KrakenError(f"The upload {upload.name} has no {inner}.", remedy)
        return path

    def remove(self, upload_id: str) -> None:
        doomed = self.folder / f".{secrets.token_hex(16)}"
        with suppress(FileNotFoundError):
            (self.folder / upload_id).rename(doomed)
        shutil.rmtree(doomed, ignore_errors=True)

    def prune(self, used: Container[str]) -> None:
        for path in self.folder.glob("sha256-*"):
            with suppress(FileNotFoundError):
                if path.name not in used and time.time() - path.stat().st_mtime > _UNUSED_S:
                    self.remove(path.name)

    def _read(self, upload_id: str) -> Upload:
        if ID.fullmatch(upload_id):
            with suppress(FileNotFoundError):
                text = (self.folder / upload_id / "upload.json").read_bytes()
                return Upload.model_validate_json(text)
        raise NotFoundError(f"upload {upload_id}")
