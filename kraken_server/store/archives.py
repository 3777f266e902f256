"""Unpacks tar and zip archives that nobody has vouched for."""

import errno
import lzma
import os
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from kraken_server.errors import KrakenError, TooLargeError
from kraken_server.text import printable

MOST_ENTRIES = 200_000
DEEPEST_PATH = 32
LARGEST_CONTENT = 8 << 30
MOST_EXPANSION = 200  # times its own size,
_ALWAYS_ALLOWED = 64 << 20  # or this, if that is more
_CHUNK = 1 << 20
_LONGEST_LINK = 4096

_DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError),
    *(EOFError, RuntimeError, ValueError, KeyError),
)


class _Entry(NamedTuple):
    name: str
    size: int = 0
    open: Callable[[], IO[bytes] | None] | None = None  # for a file
    link: str | None = None  # for a symbolic link
    same_as: str | None = None  # for a hard one


class _TarHeader(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        # tarfile would read a long name or an extended header of any size into memory.
        if not self.isreg() and self.size > _CHUNK:
            raise tarfile.ReadError("a header is too long")
        return super()._proc_member(archive)  # type: ignore[misc,no-any-return]


def is_archive(path: Path) -> bool:
    if _is_zip(path):
        return True
    try:
        with tarfile.open(path, tarinfo=_TarHeader) as archive:
            return archive.next() is not None
    except (*_DAMAGE, OSError):
        return False


def unpack(archive: Path, folder: Path, any_size: bool = False) -> list[str]:
    """Returns the names of the files. All of them can be run, as zip may not say which to."""
    files: dict[str, None] = {}
    links: dict[Path, str] = {}
    with _reading():
        for entry in _entries(archive, any_size):
            path = folder / check_name(entry.name)
            is_folder = not (entry.open or entry.link or entry.same_as)
            (path if is_folder else path.parent).mkdir(parents=True, exist_ok=True)
            if entry.link:
                links[path] = entry.link
            elif entry.same_as:
                path.hardlink_to(folder / check_name(entry.same_as))
            elif entry.open and (source := entry.open()):
                _copy(source, path, entry.size)
                files[str(path.relative_to(folder))] = None
        _make_links(links, folder)
    return list(files)


def read_files(archive: Path, most_bytes: int) -> list[tuple[str, int, bytes]]:
    """The name, size and start of each. Nothing is written, so any name will do."""
    with _reading(f"The archive {archive}"):
        return [
            (entry.name, entry.size, source.read(most_bytes))
            for entry in _entries(archive)
            if entry.open and (source := entry.open())
        ]


@contextmanager
def _reading(subject: str = "The archive") -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, OSError) as error:
        is_systems = isinstance(error, OSError) and error.errno not in (None, errno.EINVAL)
        if is_systems and not getattr(error, "filename", None):
            raise  # in writing
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0].rstrip(":")
        raise _refusal(f"{subject} cannot be unpacked: {reason}.") from None


def _entries(archive: Path, any_size: bool = False) -> Iterator[_Entry]:
    room = min(LARGEST_CONTENT, max(_ALWAYS_ALLOWED, MOST_EXPANSION * archive.stat().st_size))
    for count, entry in enumerate((_zip_entries if _is_zip(archive) else _tar_entries)(archive)):
        room -= entry.size
        if not any_size and (room < 0 or count == MOST_ENTRIES):
            raise _too_large()
        yield entry


def _is_zip(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(4) in (b"PK\3\4", b"PK\5\6")


def _zip_entries(path: Path) -> Iterator[_Entry]:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            name = member.filename.replace("\\", "/")
            if name.endswith("/"):
                yield _Entry(name)
            elif stat.S_ISLNK(member.external_attr >> 16):
                with archive.open(member) as file:
                    yield _Entry(name, link=os.fsdecode(file.read(_LONGEST_LINK)))
            elif not name.startswith("__MACOSX/"):
                yield _Entry(name, member.file_size, partial(archive.open, member))


def _tar_entries(path: Path) -> Iterator[_Entry]:
    with tarfile.open(path, tarinfo=_TarHeader) as archive:
        for member in archive:
            if member.isdir():
                yield _Entry(member.name)
            elif member.issym():
                yield _Entry(member.name, link=member.linkname)
            elif member.islnk():
                yield _Entry(member.name, same_as=member.linkname)
            elif member.isreg():
                yield _Entry(member.name, member.size, partial(archive.extractfile, member))
            else:
                raise _refusal(f"The entry {member.name} is a device or a pipe.")


def check_name(name: str) -> PurePosixPath:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts:
        raise _refusal(f"The entry {name} leads out of the archive.")
    if len(path.parts) > DEEPEST_PATH:
        raise _refusal(f"An entry is nested more than {DEEPEST_PATH} folders deep.")
    return path


def _copy(source: IO[bytes], path: Path, room: int) -> None:
    with source, open(path, "wb") as file:
        os.fchmod(file.fileno(), 0o755)
        while chunk := source.read(_CHUNK):
            if file.tell() + len(chunk) > room:
                raise _too_large()
            file.write(chunk)


def _make_links(links: dict[Path, str], folder: Path) -> None:
    """After all the folders, so that nothing is written through one."""
    for path, target in links.items():
        path.symlink_to(target)
    top = folder.resolve()
    for path, target in links.items():
        # The folder will be renamed, so a link must not leave it and come back by name.
        spelt = os.path.normpath(path.parent.relative_to(folder) / target)
        if spelt.split("/")[0] in ("", "..") or not path.resolve().is_relative_to(top):
            raise _refusal(f"The link {path.relative_to(folder)} leads out of the archive.")


def _refusal(cause: str) -> KrakenError:
    return KrakenError(printable(cause), "Pack it again, with only files, folders and inner links.")


def _too_large() -> TooLargeError:
    return TooLargeError(
        f"An archive may hold {MOST_ENTRIES:,} entries and {LARGEST_CONTENT >> 30} GiB, and expand "
        f"to {MOST_EXPANSION} times its size.",
        "Split it, or compress it less.",
    )
