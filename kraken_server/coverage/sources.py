"""Finds and reads the source files of a build. Nothing outside its source root is ever read."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from kraken_server.languages import language_of, rust
from kraken_server.util.text import printable

NO_FILE = "(no debug information)"

_LARGEST_FILE = 32 << 20
_SHALLOWEST_ROOT = 3  # in parts of a path, so that /home/me may be guessed but /home may not

_LITERAL = r""""(?:\\.|[^"\\\n])*"|(?<![0-9a-fA-F])'(?:\\.|[^'\\\n])*'"""
_LITERAL_OR_COMMENT = re.compile(rf"{_LITERAL}|(//[^\n]*|/\*.*?(?:\*/|\Z))", re.DOTALL)
_LITERAL_OR_SPACE = re.compile(rf"({_LITERAL})|[\s\ufeff]+")


def is_system_file(path: str | None) -> bool:
    """Says whether a source file belongs to the system or to the compiler's runtime."""
    return bool(path and language_of(path).is_runtime(path))


def is_dependency_file(path: str) -> bool:
    """Says whether coverage leaves a file out unless asked. In Python, the script decides that."""
    return rust.is_source(path) and rust.is_dependency(path)


def guess_root(files: Iterable[str], program: str) -> str | None:
    """Guesses the source root from `files`, which holds the file of each function.

    The guess is the Git repository that holds most of the functions, or else their common folder.
    """
    absolute = (file for file in files if file.startswith("/"))
    own = (file for file in absolute if not is_system_file(file) and not is_dependency_file(file))
    folders: Counter[Path] = Counter()
    for file, count in Counter(own).items():
        folders[Path(os.path.realpath(file)).parent] += count
    if not folders:
        return None
    main = folders.most_common(1)[0][0]
    if repository := next((f for f in (main, *main.parents) if os.path.exists(f / ".git")), None):
        return str(repository)
    candidates = ([*folders, Path(os.path.realpath(program)).parent], list(folders))
    common = (os.path.commonpath(candidate) for candidate in candidates)
    return next((path for path in common if len(Path(path).parts) >= _SHALLOWEST_ROOT), str(main))


class SourceTree:
    """The files under a source root, looked up by their paths in the debug information."""

    def __init__(self, root: str | None, is_copy: bool = False, saved: Path | None = None) -> None:
        """The files of a copy, such as an upload, are used even if the originals have changed.

        `saved` is a folder that has the root's files as they were built. They are read from there.
        """
        self._saved = Path(os.path.realpath(saved)) if saved else None
        self.is_copy = is_copy or "/uploads/sha256-" in (root or "")
        self.root = Path(os.path.realpath(root)) if root else None
        self.relative = cache(self._relative)

    def show(self, file: str) -> str:
        """Returns the path to show for a file: relative to the root if it is under it."""
        return self.relative(file) or file

    def has(self, file: str) -> bool:
        """Says whether a file exists under the root."""
        return bool(self.locate(file))

    def locate(self, file: str) -> Path | None:
        """Returns the path from which a file is read, if it exists under the root."""
        return self._locate(self.relative(file))

    def read(self, file: str) -> list[str] | None:
        """Returns a file's lines as a compiler counts them, or None if it cannot be read."""
        try:
            path = self._locate(self._relative(file))
            if not path or path.stat().st_size > _LARGEST_FILE:
                return None
            return printable(b"\n".join(path.read_bytes().splitlines())).split("\n")
        except OSError:
            return None

    def _locate(self, relative: str | None) -> Path | None:
        paths = (folder / relative for folder in (self._saved, self.root) if folder and relative)
        return next((p for p in paths if os.path.isfile(p) and os.path.realpath(p) == str(p)), None)

    def _relative(self, file: str) -> str | None:
        if not self.root or not file or "\0" in file:
            return None
        path = self.root / file
        candidates = [path]
        is_here = os.path.lexists(path) and Path(os.path.realpath(path)).is_relative_to(self.root)
        if not is_here and not is_system_file(file) and not is_dependency_file(file):
            # The build was made elsewhere, so find the longest tail of the path that exists here.
            ends = (self.root.joinpath(*path.parts[start:]) for start in range(1, len(path.parts)))
            candidates = [*(end for end in ends if self._may_be_copy(end, path)), path]
        real = Path(os.path.realpath(candidates[0]))
        return str(real.relative_to(self.root)) if real.is_relative_to(self.root) else None

    def _may_be_copy(self, copy: Path, original: Path) -> bool:
        if not os.path.isfile(copy):
            return False
        is_alone = self.is_copy or not os.path.exists(original)
        return is_alone or os.path.getsize(copy) == os.path.getsize(original)


def without_comments(lines: Sequence[str]) -> list[str]:
    """Returns lines of C or C++ with spaces in place of their comments."""

    def blank(match: re.Match[str]) -> str:
        return re.sub(r"[^\n]", " ", match[0]) if match[1] else match[0]

    return _LITERAL_OR_COMMENT.sub(blank, "\n".join(lines)).split("\n") if lines else []


def bare_code(text: str) -> str:
    """Returns a line's code without comments and spaces, which can change without effect."""
    return squeezed(without_comments([text])[0])


def squeezed(code: str) -> str:
    """Removes the spaces from code that has no comments, apart from those inside its literals."""
    return _LITERAL_OR_SPACE.sub(r"\1", code)
