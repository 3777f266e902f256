"""Makes .tar.gz archives as they are sent, of files that a campaign may be changing."""

import io
import os
import tarfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from gzip import GzipFile
from pathlib import Path
from typing import IO

Filling = Callable[[tarfile.TarFile], None]

_CHUNK = 256 << 10


def pack(fill: Filling, file: IO[bytes]) -> None:
    with (
        GzipFile("", "wb", 1, file, mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w|") as archive,
    ):
        fill(archive)


def stream(fill: Filling) -> Iterator[bytes]:
    """A failure is raised at the end, which breaks the connection that it was being sent on."""
    outlet, inlet = os.pipe()

    def write() -> None:
        with open(inlet, "wb") as file:
            pack(fill, file)

    with ThreadPoolExecutor(1) as pool, open(outlet, "rb") as file:
        writing = pool.submit(write)
        while chunk := file.read1(_CHUNK):
            yield chunk
    writing.result()


def add_bytes(archive: tarfile.TarFile, name: str, data: bytes, mode: int = 0o644) -> None:
    member = tarfile.TarInfo(name)
    member.size, member.mode = len(data), mode
    archive.addfile(member, io.BytesIO(data))


def add_tree(archive: tarfile.TarFile, folder: Path, name: str) -> None:
    """A file that is replaced meanwhile is taken whole, as one version or the other."""
    for path in sorted(folder.rglob("*")):
        inner = f"{name}/{path.relative_to(folder)}"
        with suppress(FileNotFoundError):
            if path.is_symlink():
                archive.add(path, inner)
            elif path.is_file():
                with open(path, "rb") as file:
                    member = archive.gettarinfo(arcname=inner, fileobj=file)
                    archive.addfile(member, file if member.isreg() else None)


def add_corpus(archive: tarfile.TarFile, folder: Path, prefix: str = "") -> None:
    seen: set[str] = set()
    has_changed = folder.is_dir()
    while has_changed:  # an input that has gone has a smaller one in its place
        has_changed = False
        for name in sorted(set(os.listdir(folder)) - seen):
            seen.add(name)
            if name.startswith("."):
                continue
            try:
                data = (folder / name).read_bytes()
            except OSError:
                has_changed = True
            else:
                add_bytes(archive, prefix + name, data)
