"""Sends a daemon the files that a campaign needs, and only those that it lacks."""

import hashlib
import os
import shutil
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from pathlib import Path

from kraken_server.cli.output import warn
from kraken_server.client import Client
from kraken_server.corpus.dictionary import without_level
from kraken_server.corpus.seed_files import is_seed_archive, list_seeds
from kraken_server.coverage.outdated import edited_sources
from kraken_server.settings import PathKind, Settings, absolute, map_paths, paths_in
from kraken_server.store.files import explain_os_errors
from kraken_server.target import command
from kraken_server.target.build_warnings import stale_build_warning
from kraken_server.target.discovery import find_targets
from kraken_server.target.files import FileSet, find_sources, program_file_set, read_portably
from kraken_server.target.oss_fuzz import oss_fuzz_files_of
from kraken_server.target.unsupported import check_sendable
from kraken_server.util.text import is_utf8

# A folder of targets may hold their data and plug-ins. With more than this, it is a build tree.
_MOST_DATA_FILES = 2000
_MOST_DATA_BYTES = 256 << 20
_BUILD_PRODUCTS = (".o", ".a", ".d", ".lo", ".la", ".log")
_NOT_SENT = (
    "{} is not sent, so the target may not find it on the daemon, or may not be allowed to read "
    "it. To send it, give its folder as --cwd, and name it from there."
)


class Uploader:
    """Uploads the files that campaigns' settings name, and sends no file twice."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._digest = cache(lambda path: hashlib.sha256(read_portably(path)).hexdigest())
        self._bundles: dict[str, str] = {}  # keyed by the bundle's paths and digests
        self.send = cache(self._send_path)  # It uploads one file or folder, and returns its id.
        self._shared_files = cache(_shared_files)
        self._warn_once = cache(warn)
        self._pool = ThreadPoolExecutor()
        self._queue = ThreadPoolExecutor(1)

    def close(self) -> None:
        """Cancels the uploads that have not begun."""
        self._queue.shutdown(wait=False, cancel_futures=True)

    def upload_later(self, settings: Settings, is_one_of_many: bool) -> Future[Settings]:
        """Queues an upload, so that it runs while the daemon is busy with earlier builds."""
        return self._queue.submit(self.upload, settings, is_one_of_many)

    def upload(self, settings: Settings, is_one_of_many: bool) -> Settings:
        """Uploads a campaign's files, and returns its settings with upload ids for paths."""
        check_sendable(shutil.which(settings.command[0]) or settings.command[0])
        for _, path in map(command.split_value, settings.command[1:]):
            # A server reads the folders that it is given, but other programs mostly write to them.
            is_read = os.path.isfile(path) or (settings.socket and os.path.isdir(path))
            if is_read and (os.path.isabs(path) or not settings.cwd):
                self._warn_once(_NOT_SENT.format(path))
        programs = paths_in(settings, PathKind.TARGET, PathKind.TWIN)
        if missing := [program for program in programs if not os.path.exists(program)]:
            raise command.missing_target_error(missing[0])
        with explain_os_errors("Check the path."):
            hashing = [self._pool.submit(self._digest, Path(program)) for program in programs]
            files = [self._file_set(program, is_one_of_many) for program in programs]
            modules = list(files[0].values())
            tree, sources = find_sources(programs[0], modules, settings.source_root)
            if edited := edited_sources(map(bytes, modules), tree):
                self._warn_once(f"{settings.title}: {stale_build_warning(edited)}")
            files[0] |= {name: Path(path) for name, path in oss_fuzz_files_of(programs[0]).items()}
            wait(hashing)
            fast, *sanitized = (
                f"{self._bundle(file_set)}/{os.path.basename(program)}"
                for program, file_set in zip(programs, files, strict=True)
            )
            root = self._bundle(sources) if sources else None
        sent_sanitized = iter(sanitized)

        def send(path: str, kind: PathKind) -> str:
            match kind:
                case PathKind.TARGET:
                    return fast
                case PathKind.TWIN:
                    return next(sent_sanitized)
                case PathKind.SEEDS | PathKind.WORKING_FOLDER:
                    return self.send(path)
                case PathKind.DICTIONARY:
                    return self.send(without_level(path))
                case PathKind.SOURCE_ROOT:
                    return path  # The bundle of sources takes its place below.
                case PathKind.WRITABLE | PathKind.SCRIPT:
                    return absolute(path)

        update = {"name": settings.title, "source_root": root}
        return map_paths(settings, send).model_copy(update=update)

    def _file_set(self, program: str, is_one_of_many: bool) -> FileSet:
        folder = os.path.dirname(os.path.abspath(program))
        preferred, data_files = self._shared_files(folder) if is_one_of_many else ([], {})
        library_path = [*command.library_path(), folder, f"{folder}/lib"]
        return data_files | program_file_set(program, library_path, preferred)

    def _bundle(self, file_set: FileSet) -> str:
        digests = {name: self._digest(path) for name, path in file_set.items() if is_utf8(name)}
        for name in sorted(file_set.keys() - digests.keys()):
            path = file_set[name]
            self._warn_once(f"{path} is not sent, because its name is not UTF-8. Rename it.")
        if (key := repr(digests)) not in self._bundles:
            bundle = self._client.bundle(digests, lambda name: read_portably(file_set[name]))
            self._bundles[key] = bundle.id
        return self._bundles[key]

    def _send_path(self, path: str) -> str:
        if is_seed_archive(path):  # It keeps its name, so the daemon also sees an archive.
            name = os.path.basename(path)
            return f"{self._bundle({name: Path(path)})}/{name}"
        if os.path.isfile(path) and (file := list_seeds([path])[0]).parts_path:
            with tempfile.TemporaryDirectory() as folder:  # It is sent with its other parts.
                (whole := Path(folder, file.name)).write_bytes(file.read_or_fail())
                return self._client.upload(whole, unpack=False).id
        return self._client.upload(path, unpack=False).id


def _shared_files(folder: str) -> tuple[list[str], FileSet]:
    """Returns a folder's subfolders that hold libraries, and its files that no one target owns."""
    files = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    libraries = sorted({str(path.parent) for path in files if ".so" in path.suffixes}, key=len)
    owned: set[str] = set()
    for name in find_targets(folder):
        program = os.path.join(folder, name)
        for paths in (program_file_set(program, [], libraries), oss_fuzz_files_of(program)):
            owned |= set(map(os.path.realpath, paths.values()))
    data_files = {
        str(path.relative_to(folder)): path
        for path in files
        if os.path.realpath(path) not in owned and _may_be_needed(path.relative_to(folder), path)
    }
    size = sum(path.stat().st_size for path in data_files.values())
    if len(data_files) > _MOST_DATA_FILES or size > _MOST_DATA_BYTES:
        remedy = "Move the targets, with the files that they need, to a folder of their own."
        warn(f"{folder} holds too many other files to send them. {remedy}")
        data_files = {}
    return libraries, data_files


def _may_be_needed(name: Path, path: Path) -> bool:
    if name.suffix in _BUILD_PRODUCTS or any(part.startswith(".") for part in name.parts):
        return False
    with open(path, "rb") as file:
        return ".so" in name.suffixes or file.read(4) != b"\x7fELF"
