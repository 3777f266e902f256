"""Notices when a target's files change."""

import os
from collections.abc import Iterable


class FileWatch:
    def __init__(self, paths: Iterable[str | bytes]) -> None:
        self._paths = list(paths)
        self._marks = self._read()

    def differs(self) -> bool:
        """From how the files were at the last call of `changed`, or else at the start."""
        return self._marks != self._read()

    def missing(self) -> list[str]:
        marked = zip(self._paths, self._marks, strict=True)
        return list(dict.fromkeys(os.fsdecode(path) for path, mark in marked if mark is None))

    def changed(self) -> bool:
        """Since the last call."""
        before, self._marks = self._marks, self._read()
        return before != self._marks

    def _read(self) -> list[tuple[int, int, int] | None]:
        return [_mark(path) for path in self._paths]


def _mark(path: str | bytes) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
