"""Packs a corpus as it is read, while its campaign may be changing it."""

import io
import os
import tarfile
from collections.abc import Iterator
from gzip import GzipFile
from pathlib import Path

_CHUNK = 256 << 10


def stream_corpus(folder: Path) -> Iterator[bytes]:
    buffer = io.BytesIO()
    with (
        GzipFile(fileobj=buffer, mode="wb", compresslevel=1) as packed,
        tarfile.open(fileobj=packed, mode="w|") as archive,
    ):
        for name, data in _inputs(folder):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
            if buffer.tell() > _CHUNK:
                yield buffer.getvalue()
                buffer.seek(0)
                buffer.truncate()
    yield buffer.getvalue()


def _inputs(folder: Path) -> Iterator[tuple[str, bytes]]:
    seen: set[str] = set()
    has_changed = folder.is_dir()
    while has_changed:  # an input that has gone has a smaller one in its place
        has_changed = False
        for name in sorted(set(os.listdir(folder)) - seen):
            seen.add(name)
            try:
                yield name, (folder / name).read_bytes()
            except OSError:
                has_changed = True
