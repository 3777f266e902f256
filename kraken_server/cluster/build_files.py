"""Gets a build's files onto a node. Everything here that touches files blocks.

The daemon lists the files with `gather_build_files`. The node keeps them in a `FileCache`, links
them into a `Checkout` for each session, and translates paths with a `PathMap`.
"""

import hashlib
import os
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kraken_server.cluster.messages import BuildManifest, FileChunk
from kraken_server.errors import KrakenError
from kraken_server.ipc.binary_info import binary_info_of
from kraken_server.ipc.coverage_map import ModuleMap
from kraken_server.ipc.launch import SYSTEM_PATHS, library_folders
from kraken_server.ipc.records import Fault, RawFrame, Target
from kraken_server.store.database import lock_folder
from kraken_server.store.files import explain_os_errors, writing_to
from kraken_server.target.command import split_value
from kraken_server.target.files import program_file_set, read_portably
from kraken_server.util.system import cache_folder

_MOST_FILES = 20_000
_MOST_BYTES = 8 << 30
_SYSTEM_FOLDERS = ("/dev/", "/proc/", "/sys/")  # Each machine has its own, so these are never sent.
_UNUSED_S = 3 * 86400  # A cached file is removed after this long without use.


class BuildFiles(NamedTuple):
    """A build's manifest, and where the daemon can read the files that it lists."""

    manifest: BuildManifest
    sources: dict[str, Path]  # each file's path, by its digest


def gather_build_files(target: Target, modules: ModuleMap, warnings: list[str]) -> BuildFiles:
    """Lists a target's programs, libraries, uploads, working folder and the files that it names."""
    places: dict[str, Path] = {}
    for variant in target.variants():
        if (binary := binary_info_of(program := variant.command[0])).is_python:
            cause = "A Python target needs its virtual environment, which the nodes lack."
            raise KrakenError(cause, "Run it on one machine.")
        if not binary.is_instrumented:
            raise KrakenError(f"{program} is a script.", "Name the program that it runs.")
        file_set = program_file_set(program, library_folders(variant))
        places |= {f"{os.path.dirname(program)}/{name}": path for name, path in file_set.items()}
    libraries = set(map(os.path.realpath, places.values()))
    plug_ins = (os.fsdecode(module.path) for module in modules)
    named = [path for path in plug_ins if os.path.realpath(path) not in libraries]
    named += filter(os.path.isfile, _paths_in([*target.command[1:], *target.environment.values()]))
    with explain_os_errors("Check that the file exists and can be read."):
        for path in _files(named, [*target.sandbox.readable, *filter(None, [target.cwd])], target):
            places.setdefault(str(path), path)
        if target.sandbox.is_isolated:  # On a node, it can read whatever is sent there.
            allowed = (*target.sandbox.readable, *SYSTEM_PATHS)
            tops = tuple(f"{os.path.realpath(path)}/" for path in allowed)
            places = {name: p for name, p in places.items() if f"{p.resolve()}/".startswith(tops)}
        files = {name: hashlib.sha256(read_portably(p)).hexdigest() for name, p in places.items()}
    origins = {name: str(path) for name, path in places.items() if name != str(path)}
    sources = {digest: places[name] for name, digest in files.items()}
    return BuildFiles(BuildManifest(target, files, origins, warnings), sources)


def _paths_in(words: list[str]) -> list[str]:
    """Returns the absolute paths among the words, whether alone or as --option=PATH."""
    values = (value for _, value in map(split_value, words))
    return [v for v in values if v.startswith("/") and not v.startswith(_SYSTEM_FOLDERS)]


def _files(named: list[str], folders: list[str], target: Target) -> Iterator[Path]:
    """Yields the named files and those in the folders, except any that the sandbox hides."""
    hidden, readable = (
        tuple(f"{os.path.realpath(path)}/" for path in paths)
        for paths in (target.sandbox.hidden, target.sandbox.readable)
    )
    count = size = 0
    for paths in (map(Path, named), *(Path(folder).rglob("*") for folder in folders)):
        for path in filter(Path.is_file, paths):
            real = f"{path.resolve()}/"
            if real.startswith(readable) or not real.startswith(hidden):
                count, size = count + 1, size + path.stat().st_size
                if count > _MOST_FILES or size > _MOST_BYTES:
                    cause = f"It has more than {_MOST_FILES:,} files, or {_MOST_BYTES >> 30} GiB."
                    raise KrakenError(cause, "Give it a smaller working folder.")
                yield path


class Checkout:
    """A folder that holds one build's files, each at the daemon's path for it below `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._lock = lock_folder(root)

    def remove(self) -> None:
        """Deletes the folder, and releases its lock."""
        shutil.rmtree(self.root, ignore_errors=True)
        os.close(self._lock)


class FileCache:
    """A node's store of the files of builds. Each file is kept once, under its digest."""

    def __init__(self) -> None:
        self.folder = Path(cache_folder(), "node").resolve()
        self._files = self.folder / "files"
        self._incoming = self._files / f".{secrets.token_hex(8)}"
        self._receiving: str | None = None
        self._files.mkdir(parents=True, exist_ok=True)
        self.errors: dict[str, KrakenError] = {}  # why files could not be stored, by their digests

    def lacks(self, digest: str) -> bool:
        """Returns whether the file with that digest has yet to be received."""
        return not (self._files / digest).exists()

    def receive(self, chunks: list[FileChunk]) -> None:
        """Stores the next parts of files. A failure is recorded in `errors`."""
        for chunk in chunks:
            try:
                with writing_to(self.folder):
                    self._add(chunk)
            except KrakenError as error:
                self.errors[chunk.digest] = error
            self._receiving = None if chunk.is_last else chunk.digest

    def checkout(self, files: dict[str, str], folders: list[str]) -> Checkout:
        """Makes a checkout with those folders and files. `files` maps each path to its digest."""
        checkout = Checkout(self.folder / "builds" / secrets.token_hex(8))
        try:
            with writing_to(self.folder):
                for folder in (*folders, *map(os.path.dirname, files)):
                    os.makedirs(f"{checkout.root}{os.path.normpath(folder)}", exist_ok=True)
                for path, digest in files.items():
                    os.utime(self._files / digest)
                    with suppress(FileExistsError):
                        os.link(self._files / digest, f"{checkout.root}{os.path.normpath(path)}")
        except KrakenError:
            checkout.remove()
            raise
        self._sweep()
        return checkout

    def _add(self, chunk: FileChunk) -> None:
        with open(self._incoming, "ab" if chunk.digest == self._receiving else "wb") as file:
            file.write(chunk.data)
        if chunk.is_last:
            if hashlib.sha256(self._incoming.read_bytes()).hexdigest() != chunk.digest:
                raise KrakenError("One of its files changed as it was being sent.", "")
            self._incoming.chmod(0o755)
            self._incoming.rename(self._files / chunk.digest)

    def _sweep(self) -> None:
        """Removes the checkouts that killed actors have left, and files unused for days."""
        for root in self.folder.glob("builds/*"):
            with suppress(KrakenError, OSError):
                if time.time() - root.stat().st_mtime > 60:  # A newer one may not be locked yet.
                    Checkout(root).remove()
        for path in self._files.iterdir():
            with suppress(OSError):
                status = path.stat()
                if status.st_nlink == 1 and time.time() - status.st_mtime > _UNUSED_S:
                    path.unlink()


def ray_secrets() -> list[str]:
    """Returns the files that a target could take the cluster's token or TLS key from."""
    named = map(os.environ.get, ("RAY_AUTH_TOKEN_PATH", "RAY_TLS_SERVER_KEY"))
    paths = [*filter(None, named), os.path.expanduser("~/.ray/auth_token")]
    return list(filter(os.path.exists, paths))


class PathMap:
    """Turns the daemon's paths into those of a node's copy, and back."""

    def __init__(self, manifest: BuildManifest, root: Path) -> None:
        self._manifest = manifest
        self._root = str(root)
        self._copied = {*manifest.files, *manifest.target.sandbox.readable}
        self._origins = {
            os.fsencode(os.path.normpath(name)): os.fsencode(path)
            for name, path in manifest.origins.items()
        }
        self._node_path = re.compile(re.escape(bytes(root)) + rb"(/[^\n]*?)(?=\+0x|$)", re.M)

    def target(self, file_cache: Path) -> Target:
        """Returns the target as the node runs it, with the file cache and Ray's secrets hidden."""
        target = self._manifest.target
        variables = {
            name: ":".join(map(self._to_node, text.split(":")))
            for name, text in target.environment.items()
        }
        return replace(
            target,
            command=list(map(self._to_node, target.command)),
            twins=list(map(self._to_node, target.twins)),
            environment=variables,
            cwd=target.cwd and self._root + target.cwd,
            sandbox=replace(
                target.sandbox, hidden=[str(file_cache), *ray_secrets()], readable=[self._root]
            ),
        )

    def modules_to_daemon(self, modules: ModuleMap) -> ModuleMap:
        """Returns the modules with the daemon's paths."""
        return [replace(module, path=self._to_daemon(module.path)) for module in modules]

    def fault_to_daemon(self, fault: Fault) -> Fault:
        """Returns the fault with the daemon's paths in its stacks and its report."""

        def moved(frames: list[RawFrame]) -> list[RawFrame]:
            return [replace(each, path=each.path and self._to_daemon(each.path)) for each in frames]

        report = self._to_daemon(fault.report)
        return replace(fault, frames=moved(fault.frames), loop=moved(fault.loop), report=report)

    def _to_node(self, word: str) -> str:
        option, value = split_value(word)
        is_copied = value.startswith("/") and not self._copied.isdisjoint(
            [value, *map(str, Path(value).parents)]
        )
        return option + self._root + os.path.normpath(value) if is_copied else word

    def _to_daemon(self, text: bytes) -> bytes:
        return self._node_path.sub(lambda match: self._origins.get(match[1], match[1]), text)
