"""Keeps the uploads of different projects apart, and holds their operators to those. It blocks.

A caller with only some projects knows an upload by the hash of its content, as any caller does. But
it is stored under a hash of that and of those projects. So two teams never share an upload, and
cannot tell whether another has one.
"""

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path

from kraken_server.daemon.scope import Scope
from kraken_server.errors import ForbiddenError, KrakenError, NotFoundError, concerning
from kraken_server.resources import Bundling, NewBundle, Upload
from kraken_server.settings import Settings, map_paths
from kraken_server.store.files import writing_to
from kraken_server.store.uploads import ID, REFERENCE, Uploads
from kraken_server.target.command import split_value

_OWNER = "owner.json"  # In an upload's folder, this has its projects and the id that they know.
_DIGEST = re.compile(r"[0-9a-f]{64}")
_ASK = "Ask an operator of the whole daemon to start this campaign."


class ScopedUploads:
    """The uploads as one caller sees them. For the whole daemon, those are all, as stored."""

    def __init__(self, uploads: Uploads, scope: Scope) -> None:
        self._uploads, self.scope = uploads, scope

    def stored_id(self, text: str) -> str:
        """Returns the id or the digest under which one of the caller's is stored."""
        if not (key := self.scope.key):
            return text
        return _DIGEST.sub(lambda m: hashlib.sha256(f"{key}{m[0]}".encode()).hexdigest(), text, 1)

    def get(self, upload_id: str) -> Upload:
        """Returns one of the caller's uploads, or raises NotFoundError."""
        with suppress(NotFoundError):
            upload = self._uploads.get(self.stored_id(upload_id))
            if self.scope.is_whole or owner_of(self._uploads, upload.id)[0]:
                return upload.model_copy(update={"id": upload_id})
        raise NotFoundError(f"upload {upload_id}")

    def all(self) -> list[Upload]:
        """Returns the caller's uploads, oldest first."""
        if self.scope.is_whole:
            return self._uploads.all()
        owners = ((each, *owner_of(self._uploads, each.id)) for each in self._uploads.all())
        own = ((each, known) for each, projects, known in owners if projects == self.scope.projects)
        return [each.model_copy(update={"id": known}) for each, known in own]

    def admit(self, staging: Path, digest: str, name: str, unpack: bool) -> Upload:
        """Turns a received file into one of the caller's uploads."""
        stored = self.stored_id(digest)
        upload = self._uploads.admit(staging, stored, name, unpack)
        return self._claim(upload, upload.id.replace(stored, digest))

    def bundle(self, new: NewBundle) -> Bundling:
        """Makes one upload from several of the caller's, or says which of them are missing."""
        stored = {digest: self.stored_id(digest) for digest in new.files.values()}
        files = {name: stored[digest] for name, digest in new.files.items()}
        done = self._uploads.bundle(NewBundle(files=files), self.stored_id(new.upload_id))
        missing = set(done.missing)
        return Bundling(
            upload=done.upload and self._claim(done.upload, new.upload_id),
            missing=sorted(digest for digest in stored if stored[digest] in missing),
        )

    def references(self, names: list[str]) -> list[str]:
        """Returns some paths of a request as the daemon knows them. See `confine`."""
        return names if self.scope.is_whole else list(map(self._reference, names))

    def confine(self, settings: Settings) -> Settings:
        """Returns the settings to use for a caller, or raises if they ask for too much.

        An operator of only some projects may name only their uploads, and gets an isolated target.
        """
        if self.scope.is_whole:
            return settings
        loosened = {
            "network": settings.network,
            "writable": settings.writable,
            "confinement": not settings.confinement,
            "isolated": "isolated" in settings.model_fields_set and not settings.isolated,
        }
        for field in filter(loosened.get, loosened):
            with concerning(field):
                raise ForbiddenError("A project's operator cannot loosen the sandbox.", _ASK)
        settings = map_paths(settings, lambda path, _: self._reference(path))
        with concerning("command"):
            command = [settings.command[0], *map(self._word, settings.command[1:])]
        with concerning("environment"):
            environment = {name: self._word(text) for name, text in settings.environment.items()}
            if "LD_LIBRARY_PATH" in environment:
                self._reference(settings.environment["LD_LIBRARY_PATH"])
        update = {"command": command, "environment": environment, "isolated": True}
        return settings.model_copy(update=update)

    def _claim(self, upload: Upload, known_id: str) -> Upload:
        """Notes whose a new upload is. If a kill comes first, they must only send it again."""
        path = self._uploads.folder / upload.id / _OWNER
        if self.scope.projects is not None and not owner_of(self._uploads, upload.id)[0]:
            with writing_to(self._uploads.folder):
                path.write_text(json.dumps([sorted(self.scope.projects), known_id]))
        return upload.model_copy(update={"id": known_id})

    def _reference(self, name: str) -> str:
        if not (match := REFERENCE.fullmatch(name)):
            cause = "A project's operator cannot name a path on the server."
            raise ForbiddenError(cause, "Upload the file, and give the upload's id.")
        try:
            self.get(match[1])
        except NotFoundError as error:
            raise KrakenError(error.cause, "Upload it first.") from None
        return self.stored_id(name)

    def _word(self, word: str) -> str:
        """Converts an argument or a variable that names an upload, alone or as --option=ID."""
        option, value = split_value(word)
        if self._uploads.named_in([word]) or REFERENCE.fullmatch(value):
            if len(ID.findall(word)) > 1:
                raise KrakenError("One word cannot name several uploads.", "Put them in one.")
            return option + self._reference(value)
        return word


def owner_of(uploads: Uploads, stored_id: str) -> tuple[frozenset[str], str]:
    """Returns the projects that have sent an upload, if any, and the id that they know it by."""
    with suppress(OSError, ValueError):
        projects, known_id = json.loads((uploads.folder / stored_id / _OWNER).read_bytes())
        return frozenset(projects), known_id
    return frozenset(), stored_id
