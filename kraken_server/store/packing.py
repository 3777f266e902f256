"""Writes .tar.gz archives as a stream, from files that a running campaign may be changing."""

import io
import os
import stat
import tarfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from gzip import GzipFile
from pathlib import Path
from tarfile import TarFile
from typing import IO

from kraken_server.errors import ConflictError
from kraken_server.store.input_files import PARTS, parts_folder

# This is called to add the members to an archive.
Filling = Callable[[TarFile], None]
# This is called with each path that cannot be read, and the reason.
OnError = Callable[[Path, str], None]

_CHUNK = 256 << 10
_LEVEL = 1  # A higher level could compress more than `archives.Limits` lets an archive expand.


def pack(fill: Filling, file: IO[bytes]) -> None:
    """Writes the archive that `fill` makes to the file."""
    with (
        GzipFile("", "wb", _LEVEL, file, mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w|") as archive,
    ):
        fill(archive)


def _refuse(path: Path, reason: str) -> None:
    raise ConflictError(f"Cannot read {path}: {reason}.", "Repair it, or remove it.")


def add_bytes(archive: TarFile, name: str, data: bytes, mode: int = 0o644) -> None:
    """Adds a file with this content."""
    member = tarfile.TarInfo(name)
    member.size, member.mode = len(data), mode
    archive.addfile(member, io.BytesIO(data))


def add_tree(
    archive: TarFile, folder: Path, name: str, on_error: OnError = _refuse, keep_links: bool = True
) -> None:
    """Adds what the folder holds. A file that is replaced meanwhile is taken in one version."""
    for entry in list_folder(folder, on_error):
        path, inner = folder / entry, f"{name}/{entry}"
        is_link = os.path.islink(path)
        if is_link and keep_links:
            with suppress(FileNotFoundError):
                archive.add(path, inner)
        elif os.path.isdir(path) and not is_link:
            member = tarfile.TarInfo(inner)
            member.type, member.mode = tarfile.DIRTYPE, 0o755
            archive.addfile(member)
            add_tree(archive, path, inner, on_error, keep_links)
        else:
            _add_file(archive, path, inner, on_error, keep_links)


def add_file(archive: TarFile, path: Path, name: str, on_error: OnError = _refuse) -> None:
    """Adds a file, if it exists."""
    _add_file(archive, path, name, on_error)


def add_corpus(
    archive: TarFile, folder: Path, prefix: str = "", on_error: OnError = _refuse
) -> None:
    """Adds a folder of inputs, which a campaign may be replacing with smaller ones.

    An input's other parts come just before it, so an archive that is cut short splits no input.
    """
    parts, parts_prefix = parts_folder(folder), f"{prefix.removesuffix('/')}{PARTS}/"
    seen: set[str] = set()
    has_changed = True
    while has_changed:
        names = [name for name in list_folder(folder, on_error) if name not in seen]
        seen.update(names)
        have_parts = set(list_folder(parts, on_error))
        has_changed = False
        for name in names:
            if name in have_parts:
                _add_file(archive, parts / name, parts_prefix + name, on_error)
            if not name.startswith("."):
                has_changed |= not _add_file(archive, folder / name, prefix + name, on_error)


def list_folder(folder: Path, on_error: OnError) -> list[str]:
    """Returns the sorted names in a folder. A folder that does not exist has none."""
    with _reading(folder, on_error):
        return sorted(os.listdir(folder))
    return []


@contextmanager
def _reading(path: Path, on_error: OnError) -> Iterator[None]:
    """Reports a path that cannot be read to `on_error`, unless it has just been removed."""
    try:
        yield
    except OSError as error:
        if not isinstance(error, FileNotFoundError) or os.path.islink(path):
            on_error(path, error.strerror or str(error))


def _add_file(
    archive: TarFile, path: Path, name: str, on_error: OnError, keep_links: bool = False
) -> bool:
    """Adds a file, and returns false if it has gone or cannot be read."""
    with ExitStack() as stack:
        member = None
        with _reading(path, on_error):
            if not stat.S_ISREG(path.stat().st_mode):
                raise OSError("It is not a regular file")
            file = stack.enter_context(open(path, "rb"))
            # The file is read twice, since it cannot be left out once its header is written.
            while file.read(_CHUNK):
                pass
            if keep_links:
                member = archive.gettarinfo(arcname=name, fileobj=file)
            else:
                member = tarfile.TarInfo(name)
                member.size = file.tell()
            file.seek(0)
        if member:
            archive.addfile(member, file if member.isreg() else None)
    return member is not None
