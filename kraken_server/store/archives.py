"""Unpacks untrusted tar and zip archives, within limits and without writing outside a folder."""

import errno
import io
import lzma
import os
import stat
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple, Self

from kraken_server.errors import DiskFullError, KrakenError, TooLargeError
from kraken_server.store.files import has_room, is_full
from kraken_server.util.text import printable

_ALWAYS_ALLOWED = 64 << 20  # An archive may expand to this size, however small it is.
_CHUNK = 1 << 20
_LONGEST_PATH = 4096
_LARGEST_ZIP_DIRECTORY = 64 << 20

_DAMAGE_ERRORS = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError),
    *(EOFError, RuntimeError, ValueError, KeyError),
)


class Limits(NamedTuple):
    """The most that an archive may hold."""

    entries: int = 200_000
    size: int = 8 << 30
    # This is a multiple of the archive's own size. What Kraken packs expands at most 230 times.
    expansion: int = 250
    depth: int = 32


UPLOAD = Limits()
# An export holds a whole corpus, and holds uploads three folders down.
EXPORT = Limits(entries=1_000_000, depth=UPLOAD.depth + 3)
BACKUP = Limits(sys.maxsize, sys.maxsize, sys.maxsize, EXPORT.depth)


class _Entry(NamedTuple):
    """A member of a tar or zip archive. It is a folder if it has only a name."""

    name: str
    size: int = 0
    open: Callable[[], IO[bytes] | None] | None = None  # opens a regular file
    link: str | None = None  # the target of a symbolic link
    hard_link: str | None = None  # the target of a hard link


class _TarHeader(tarfile.TarInfo):
    """A tar header that is parsed more strictly than tarfile's own."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        """Refuses a missing or broken header, which tarfile would take for the archive's end."""
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                raise
            raise tarfile.ReadError("it is cut short, or a header is damaged") from None

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        """Refuses a huge long name or extended header, which tarfile would read into memory.

        No public method can do this. `fromtarfile` returns only after that read, and newer releases
        of Python, such as 3.13.13, no longer call `frombuf`, so a check there would be skipped
        silently. tarfile's source names this method as the one for subclasses to override.
        """
        if not self.isreg() and self.size > _CHUNK:
            raise tarfile.ReadError("a header is too long")
        return super()._proc_member(archive)  # type: ignore[misc,no-any-return]


class _ZipSource(io.BufferedReader):
    """A zip file that refuses a huge directory before zipfile builds an object for each entry."""

    limits: Limits | None = None

    def read(self, size: int | None = -1) -> bytes:
        """Checks what it reads for as long as `limits` is set."""
        if self.limits and (size or 0) > _LARGEST_ZIP_DIRECTORY:
            raise _too_large(self.limits)
        data = super().read(size)
        if self.limits and data.count(b"PK\1\2") > self.limits.entries:
            raise _too_large(self.limits)
        return data


def is_archive(path: Path) -> bool:
    """Tells whether the file starts as a tar or a zip does, even if the rest is missing."""
    with open(path, "rb") as file:
        start = file.read(4096)
    with suppress(zlib.error):
        start = zlib.decompressobj(wbits=31).decompress(start, tarfile.BLOCKSIZE)
    if _is_zip(path) or start[257:265] in (b"ustar\x0000", b"ustar  \0"):
        return True
    try:
        with tarfile.open(path, tarinfo=_TarHeader) as archive:
            return archive.next() is not None
    except (*_DAMAGE_ERRORS, OSError):
        return False


def unpack(archive: Path, folder: Path, limits: Limits = UPLOAD) -> list[str]:
    """Unpacks an archive into a folder, and returns the names of its files.

    Every file is made executable, since a zip may not say which ones are programs.
    """
    files: dict[str, None] = {}
    links: dict[Path, str] = {}
    with _reading():
        size = _measure(archive, limits)
        folder.mkdir(parents=True, exist_ok=True)
        if not has_room(folder, size):
            raise DiskFullError(folder)
        for entry in _entries(archive, limits):
            path = folder / entry.name
            is_folder = not (entry.open or entry.link or entry.hard_link)
            (path if is_folder else path.parent).mkdir(parents=True, exist_ok=True)
            if entry.link:
                links[path] = entry.link
            elif entry.hard_link:
                path.hardlink_to(folder / entry.hard_link)
            elif entry.open and (source := entry.open()):
                _copy(source, path, entry.size)
                files[str(path.relative_to(folder))] = None
        _make_links(links, folder)
    return list(files)


def read_file(archive: Path, name: str, limits: Limits) -> bytes | None:
    """Reads the archive to its end, and returns the file of that name if there is one."""
    found = None
    with _reading():
        for entry in _entries(archive, limits):
            if entry.name == name and entry.open and (source := entry.open()):
                found = source.read(_ALWAYS_ALLOWED)
    return found


def read_files(archive: Path, most_bytes: int) -> list[tuple[str, int, bytes]]:
    """Returns the name, size and first bytes of each file in an archive.

    Nothing is written, so the names are not checked.
    """
    with _reading(f"The archive {archive}"):
        for _ in _entries(archive, UPLOAD):  # This pass refuses it before any file is in memory.
            pass
        return [
            (entry.name, entry.size, source.read(most_bytes))
            for entry in _entries(archive, UPLOAD)
            if entry.open and (source := entry.open())
        ]


@contextmanager
def _reading(subject: str = "The archive") -> Iterator[None]:
    """Turns the errors that a damaged archive causes into a KrakenError."""
    try:
        yield
    except (*_DAMAGE_ERRORS, OSError) as error:
        if isinstance(error, OSError) and is_full(Path(), error):
            raise
        is_from_system = isinstance(error, OSError) and error.errno not in (None, errno.EINVAL)
        if is_from_system and not getattr(error, "filename", None):
            raise  # The error came from writing, so the archive is not at fault.
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0].rstrip(":")
        raise _refusal(f"{subject} cannot be unpacked: {reason}.") from None


def _measure(archive: Path, limits: Limits) -> int:
    """Returns the size of the content, after checking every entry without writing any."""
    size = 0
    for entry in _entries(archive, limits):
        for name in (entry.name, entry.hard_link or ""):
            check_name(name, limits.depth)
        if max(len(entry.name), len(entry.link or "")) > _LONGEST_PATH:
            raise _refusal(f"A name is longer than {_LONGEST_PATH:,} characters.")
        size += entry.size
    return size


def _entries(archive: Path, limits: Limits) -> Iterator[_Entry]:
    """Yields an archive's entries, and raises an error as soon as they pass a limit."""
    room = min(limits.size, max(_ALWAYS_ALLOWED, limits.expansion * archive.stat().st_size))
    entries = _zip_entries(archive, limits) if _is_zip(archive) else _tar_entries(archive)
    for count, entry in enumerate(entries):
        if entry.size < 0:
            raise ValueError("an entry has a negative size")
        room -= entry.size
        if room < 0 or count == limits.entries:
            raise _too_large(limits)
        yield entry


def _is_zip(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(4) in (b"PK\3\4", b"PK\5\6")


def _zip_entries(path: Path, limits: Limits) -> Iterator[_Entry]:
    with _ZipSource(io.FileIO(path)) as source:
        source.limits = limits
        archive = zipfile.ZipFile(source)
        source.limits = None
        for member in archive.infolist():
            name = member.filename.replace("\\", "/")
            if name.endswith("/"):
                yield _Entry(name)
            elif stat.S_ISLNK(member.external_attr >> 16):
                with archive.open(member) as file:
                    yield _Entry(name, link=os.fsdecode(file.read(_LONGEST_PATH)))
            elif not name.startswith("__MACOSX/"):
                yield _Entry(name, member.file_size, partial(archive.open, member))


def _tar_entries(path: Path) -> Iterator[_Entry]:
    with tarfile.open(path, tarinfo=_TarHeader) as archive:
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # It would keep them all.
            if member.isdir():
                yield _Entry(member.name)
            elif member.issym():
                yield _Entry(member.name, link=member.linkname)
            elif member.islnk():
                yield _Entry(member.name, hard_link=member.linkname)
            elif member.isreg():
                yield _Entry(member.name, member.size, partial(archive.extractfile, member))
            else:
                raise _refusal(f"The entry {member.name} is a device or a pipe.")
        archive.fileobj.read(_CHUNK)  # A compressed tar has its checksum after the padding.


def check_name(name: str, depth: int = UPLOAD.depth) -> PurePosixPath:
    """Refuses a name that leads out of its folder, or too deep into it."""
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts:
        raise _refusal(f"The entry {name} leads out of the archive.")
    if len(path.parts) > depth:
        raise _refusal(f"An entry is nested more than {depth} folders deep.")
    return path


def _copy(source: IO[bytes], path: Path, room: int) -> None:
    with source, open(path, "wb") as file:
        os.fchmod(file.fileno(), 0o755)
        while chunk := source.read(_CHUNK):
            if file.tell() + len(chunk) > room:
                raise ValueError("an entry is larger than its header says")
            file.write(chunk)


def _make_links(links: dict[Path, str], folder: Path) -> None:
    """Makes the symbolic links. They come last, so that nothing is written through one."""
    for path, target in links.items():
        path.symlink_to(target)
    top = folder.resolve()
    for path, target in links.items():
        # The folder will be renamed, so a link must not leave it and come back by name.
        normalised = os.path.normpath(path.parent.relative_to(folder) / target)
        if normalised.split("/")[0] in ("", "..") or not path.resolve().is_relative_to(top):
            raise _refusal(f"The link {path.relative_to(folder)} leads out of the archive.")


def _refusal(cause: str) -> KrakenError:
    remedy = "Pack it again, with only files, folders, and links that stay inside it."
    return KrakenError(printable(cause), remedy)


def _too_large(limits: Limits) -> TooLargeError:
    return TooLargeError(
        f"An archive may hold {limits.entries:,} entries and {limits.size >> 30} GiB, and expand "
        f"to {limits.expansion} times its size.",
        "Split it, or compress it less.",
    )
