"""Reads a patch in the unified format, as `git diff` and `diff -u` write it."""

import codecs
import re
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby

from unidiff.errors import UnidiffParseError
from unidiff.patch import PatchedFile, PatchSet

from kraken_server.errors import KrakenError
from kraken_server.util.text import one_line, printable

HEADER_SUFFIXES = (
    ".h",
    ".hh",
    ".hpp",
    ".hxx",
    ".h++",
    ".H",
    ".inc",
    ".inl",
    ".ipp",
    ".tcc",
    ".def",
)
SOURCE_SUFFIXES = (".c", ".cc", ".cp", ".cpp", ".cxx", ".c++", ".C", *HEADER_SUFFIXES)

_LAST_LINE = 5_000_000
_REMEDY = "Give the output of `git diff` or `diff -u`, without colours."
# Spaces and bytes outside ASCII are left out of comparisons, since editors and shells change them.
_UNSTABLE = re.compile(r"\\x[0-9a-f]{2}|[^!-~]|\?")


@dataclass
class Hunk:
    """A run of added and removed lines, with no unchanged line between them."""

    line: int  # In the new file, this is its first added line, or else the line that follows it.
    added: int
    removed: list[str]


@dataclass
class FilePatch:
    """What a patch does to one file."""

    path: str  # the new path, if the file was renamed
    is_deleted: bool = False
    is_binary: bool = False
    hunks: list[Hunk] = field(default_factory=list)
    lines: dict[int, str] = field(default_factory=dict)  # the new file's lines that it quotes

    def first_mismatch(self, source: list[str]) -> int | None:
        """Returns the first line at which a file is not as the patch leaves it, if there is one."""
        for number, text in self.lines.items():
            actual = source[number - 1] if 0 < number <= len(source) else None
            if actual != text and (actual is None or _stable(actual) != _stable(text)):
                return number
        return None

    def quoted_source(self) -> list[str]:
        """Returns the new file as far as the patch shows it. Its other lines are empty."""
        return [self.lines.get(number, "") for number in range(1, max(self.lines, default=0) + 1)]

    def undo(self, source: list[str]) -> tuple[list[str], list[range]]:
        """Returns the file as it was before the patch, and the indexes of each hunk's old lines."""
        old: list[str] = []
        spans, copied = [], 0
        for hunk in self.hunks:
            old += source[copied : hunk.line - 1]
            spans.append(range(len(old), len(old) + len(hunk.removed)))
            old += hunk.removed
            copied = hunk.line - 1 + hunk.added
        return old + source[copied:], spans


def normalise(text: str) -> str:
    """Returns a patch with Unix line endings, and with control characters escaped."""
    return printable(text.removeprefix("\ufeff").replace("\r", ""))


@lru_cache(maxsize=2)
def parse_patch(text: str) -> list[FilePatch]:
    """Returns what a patch does to each file. It raises KrakenError if the text is no patch."""
    try:
        files = PatchSet(normalise(text))
    except UnidiffParseError as error:
        raise KrakenError(f"The diff is damaged: {one_line(str(error)[:200])}.", _REMEDY) from None
    if text.strip() and not files:
        raise KrakenError("The diff is not a patch in the unified format.", _REMEDY)
    if re.search(r"^diff --(?:cc|combined) ", text, re.MULTILINE):
        raise KrakenError("The diff is that of a merge, with several parents.", _REMEDY)
    return list(map(_read_file, files))


def _read_file(file: PatchedFile) -> FilePatch:
    is_deleted = file.target_file == "/dev/null"
    path = _path_of(file.source_file if is_deleted else file.target_file)
    patch = FilePatch(path, is_deleted, file.is_binary_file or file.is_symlink)
    for hunk in file:
        # A hunk that leaves no lines is numbered by the line before it.
        number = hunk.target_start + (not hunk.target_length)
        if number > _LAST_LINE:
            raise KrakenError(f"The diff names a line past {_LAST_LINE:,}, in {path}.", _REMEDY)
        if not number:
            raise KrakenError(f"The diff names a line 0, in {path}.", _REMEDY)
        body = (line for line in hunk if line.is_added or line.is_removed or line.is_context)
        for is_context, group in groupby(body, lambda line: line.is_context):
            change = Hunk(number, 0, [])
            for line in group:
                if line.is_removed:
                    change.removed.append(line.value.rstrip("\n"))
                else:
                    patch.lines[number] = line.value.rstrip("\n")
                    change.added, number = change.added + 1, number + 1
            patch.hunks += [] if is_context else [change]
    return patch


def _path_of(name: str) -> str:
    if name.startswith('"'):  # Git quotes an unusual name as C would.
        try:
            name = printable(codecs.escape_decode(name.strip('"').encode())[0])
        except ValueError:
            raise KrakenError(f"The diff has a damaged name, {one_line(name)}.", _REMEDY) from None
    return re.sub(r"^(?:[abciow12]/|\./)", "", name)


def _stable(text: str) -> str:
    return _UNSTABLE.sub("", text)
