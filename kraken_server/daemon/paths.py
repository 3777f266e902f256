"""Decides which paths a request may name, and turns references to uploads into paths."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from kraken_server.corpus.seed_files import is_seed_archive, list_seeds
from kraken_server.errors import ForbiddenError, KrakenError
from kraken_server.ipc.launch import own_libraries
from kraken_server.ipc.records import Sandbox
from kraken_server.models import Build
from kraken_server.settings import PathKind, Settings, map_paths, paths_in
from kraken_server.store.uploads import ID, REFERENCE, Uploads
from kraken_server.target.command import split_value
from kraken_server.target.preflight import make_absolute

_LIBRARY = re.compile(r".*\.so(\.\d+)*")
_PROGRAMS = (PathKind.TARGET, PathKind.TWIN)
_SOURCE_SUFFIXES = {".c", ".cc", ".cpp", ".cxx"}


class PathPolicy:
    """The daemon's rules for paths. Its methods block, apart from `sandbox_for`.

    Paths must be uploads or lie under `roots`; if that is None, any path is allowed. No target may
    read the `secrets`.
    """

    def __init__(
        self, uploads: Uploads, roots: Sequence[Path] | None, secrets: Sequence[Path]
    ) -> None:
        self._uploads = uploads
        self._roots = None if roots is None else [Path(os.path.realpath(root)) for root in roots]
        self._secrets = [Path(os.path.realpath(path)) for path in secrets]

    def resolve(self, settings: Settings) -> Settings:
        """Checks the paths in the settings, and makes them and references to uploads absolute."""
        settings = map_paths(settings, self._resolve)
        program = settings.command[0]
        environment = {name: self._word(text) for name, text in settings.environment.items()}
        if libraries := self._libraries(program):
            environment.setdefault("LD_LIBRARY_PATH", ":".join(libraries))
        update = {
            "command": [program, *map(self._word, settings.command[1:])],
            "source_root": settings.source_root or self._source_root(program, settings.isolated),
            "environment": environment,
        }
        settings = make_absolute(settings.model_copy(update=update))
        self.check_program(settings)
        return settings

    def check_program(self, settings: Settings) -> None:
        """Raises unless the daemon may run these programs, with this choice of confinement.

        It is called at every start of a campaign, because the daemon may have been made stricter.
        """
        for program in paths_in(settings, *_PROGRAMS):
            if not self._upload_of(program):
                self._check(program)
                if settings.isolated:
                    raise KrakenError("An isolated target must be an upload.", "Upload it.")
        if not settings.confinement and self._roots is not None:
            cause = "This daemon limits the paths that may be used, so it confines every target."
            raise ForbiddenError(cause, "Use `writable`, `network` and `environment`.")

    def files(self, names: Iterable[str]) -> list[str]:
        """Returns the absolute paths of files, folders or uploads, after checking each file."""
        paths = [os.path.abspath(self._path(name)) for name in names]
        if self._roots is not None:  # A symbolic link in a folder may lead anywhere.
            folders = (path for path in paths if os.path.isdir(path) and not self._upload_of(path))
            for file in list_seeds(folders):
                for path in filter(None, (file.path, file.parts_path)):
                    self._check(path)
        return paths

    def seeds(self, names: Iterable[str]) -> list[str]:
        """Works like `files`, but an archive that was uploaded packed becomes a seed itself.

        Its folder is returned in its place, because an archive within a folder is not unpacked.
        """
        named = list(names)
        return [
            os.path.dirname(path) if ID.fullmatch(name) and is_seed_archive(path) else path
            for name, path in zip(named, self.files(named), strict=True)
        ]

    def check_stored(self, settings: Settings, builds: Iterable[Build]) -> None:
        """Raises unless every path of an imported campaign and its builds is allowed."""
        self.check_program(settings)
        for name in paths_in(settings, PathKind.WRITABLE):
            self._writable(name)
        paths: list[str | None] = [*paths_in(settings)]
        for build in builds:
            paths += [build.source_root, *(variant.command[0] for variant in build.variants)]
        for path in filter(None, paths):
            if not self._upload_of(path):
                self._check(path)

    def sandbox_for(self, settings: Settings) -> Sandbox:
        """Returns the sandbox rules that hide the daemon's files, but not the target's uploads."""
        used = paths_in(settings, *_PROGRAMS, PathKind.WORKING_FOLDER)
        own = sorted(self._uploads.named_in([*used, *settings.command[1:]]))
        own += self._uploads.named_in(settings.environment.values())
        return Sandbox(
            hidden=list(map(str, self._secrets)),
            readable=[str(self._uploads.content(upload)) for upload in own],
        )

    def sandbox_to_run(self, settings: Settings) -> Sandbox:
        """Returns the sandbox for a stored campaign's target, or raises if that must not run."""
        self.check_program(settings)
        return self.sandbox_for(settings)

    def _resolve(self, name: str, kind: PathKind) -> str:
        match kind:
            case PathKind.TARGET | PathKind.TWIN:
                return self._program(name)
            case PathKind.SEEDS:
                return self.seeds([name])[0]
            case PathKind.DICTIONARY:
                return self.files([name])[0]
            case PathKind.SOURCE_ROOT | PathKind.WORKING_FOLDER | PathKind.SCRIPT:
                return self._path(name)
            case PathKind.WRITABLE:
                return self._writable(name)

    def _path(self, name: str) -> str:
        if match := REFERENCE.fullmatch(name):
            return str(self._uploads.locate(match[1], match[2] or ""))
        self._check(name)
        return name

    def _program(self, name: str) -> str:
        path = self._path(name)
        if (match := REFERENCE.fullmatch(name)) and os.path.isdir(path):
            upload = self._uploads.get(match[1])
            if upload.file_count == 1:
                return str(self._uploads.locate(upload.id, upload.files[0]))
            remedy = f"Name its program, as ID/PATH. It has {', '.join(upload.files[:10])}."
            raise KrakenError(f"The upload {upload.name} is an archive.", remedy)
        return path

    def _word(self, word: str) -> str:
        """Resolves an argument or a variable that names an upload, alone or as --option=ID."""
        option, value = split_value(word)
        return option + self._path(value) if REFERENCE.fullmatch(value) else word

    def _writable(self, name: str) -> str:
        if not os.path.isabs(name):
            cause = f"The writable path {name} is relative, so the daemon cannot locate it."
            raise KrakenError(cause, "Give an absolute path on the daemon's machine.")
        self._check(name)
        path = Path(os.path.realpath(name))
        if any(s.is_relative_to(path) or path.is_relative_to(s) for s in self._secrets):
            cause = f"The target could change the daemon's own files through {name}."
            raise ForbiddenError(cause, "Name a folder that does not overlap with them.")
        return str(path)

    def _check(self, name: str) -> None:
        if self._roots is not None and not self._root_of(name):
            raise ForbiddenError(
                f"This daemon does not allow the path {name}.",
                "Upload it, or have the daemon started with --allow-path.",
            )

    def _root_of(self, name: str) -> Path | None:
        path = Path(os.path.realpath(name))
        if any(path.is_relative_to(secret) for secret in self._secrets):
            return None
        return next((root for root in self._roots or [] if path.is_relative_to(root)), None)

    def _upload_of(self, path: str) -> Path | None:
        is_within = path.startswith(f"{self._uploads.folder}/") and ".." not in Path(path).parts
        found = self._uploads.named_in([path]) if is_within else set()
        return self._uploads.content(found.pop()) if len(found) == 1 else None

    def _libraries(self, program: str) -> list[str]:
        top = self._upload_of(program)
        walk = os.walk(top) if top and not own_libraries(program) else ()
        found = [folder for folder, _, names in walk if any(map(_LIBRARY.fullmatch, names))]
        return sorted(found, key=lambda folder: (folder != os.path.dirname(program), folder))

    def _source_root(self, program: str, is_isolated: bool) -> str | None:
        """Guesses the source root of a program.

        None leaves it to the target's debug information, which is safe only if any path is allowed.
        """
        if top := self._upload_of(program):
            has_source = any(path.suffix in _SOURCE_SUFFIXES for path in top.rglob("*"))
            return str(top) if has_source or is_isolated or self._roots is not None else None
        if not (root := self._root_of(program)):
            return None
        parents = Path(os.path.realpath(program)).parents
        inner = (folder for folder in parents if folder.is_relative_to(root))
        return str(next((folder for folder in inner if (folder / ".git").exists()), root))
