"""Gathers the files and texts of a checkout that may be good seeds for one of its targets."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice, zip_longest
from pathlib import Path

import tree_sitter
import tree_sitter_cpp

from kraken_server.analysis.sampling import Sample
from kraken_server.project.checkout import (
    C_SOURCES,
    CXX_SOURCES,
    HEADERS,
    SEEDS,
    Checkout,
    is_for_testing,
)

MOST_FILES = 1500
LARGEST_FILE = 128 << 10
_MOST_TEXTS = 300
_SHORTEST_TEXT = 4
_LARGEST_SOURCE = 1 << 20
_CODE = (*C_SOURCES, *CXX_SOURCES, *HEADERS)
_FOR_BUILDING = re.compile(
    r"(GNU)?[Mm]akefile.*|CMakeLists\.txt|meson[._].*|configure.*|config\.(guess|sub|rpath)|"
    r"COPYING.*|LICEN[CS]E.*|Change[Ll]og.*|AUTHORS|NEWS|INSTALL|kraken\.toml|considered\.txt|\..*|"
    r".*\.(m4|am|in|cmake|mk|sh|pc|po|sln|vcx?proj|filters|dict|a|so)"
)
_FENCED = re.compile(rb"^ *```[^\n]*\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def gather_samples(checkout: Checkout) -> list[Sample]:
    """Returns data files, and then texts from the tests and from the README.

    Folders and file types take turns, so any start of each list has a little of everything.
    """
    kinds: dict[tuple[bool, Path, str], list[Path]] = defaultdict(list)
    for path in checkout.files:
        if path.suffix not in _CODE and not _FOR_BUILDING.fullmatch(path.name):
            is_hidden = any(part.startswith(".") for part in path.parts)
            if not is_hidden and not path.is_relative_to(SEEDS):
                kinds[not is_for_testing(path), path.parent, path.suffix].append(path)
    groups = [
        [each for path in kinds[kind][:MOST_FILES] if (each := _read(checkout, path, LARGEST_FILE))]
        for kind in sorted(kinds)
    ]
    files = _in_turns([sorted(group, key=lambda each: len(each.data)) for group in groups])
    texts = _in_turns([list(_texts_in(checkout, path)) for path in checkout.files])
    chosen = chain(islice(files, MOST_FILES), islice(texts, _MOST_TEXTS))
    return list({each.data: each for each in chosen}.values())


def _in_turns(groups: list[list[Sample]]) -> Iterator[Sample]:
    return filter(None, chain.from_iterable(zip_longest(*filter(None, groups))))


def _read(checkout: Checkout, path: Path, largest: int) -> Sample | None:
    file = checkout.root / path
    with suppress(OSError):  # The build has said so if it needs a file that cannot be read.
        if not file.is_symlink() and 0 < file.stat().st_size <= largest:
            return Sample(str(path), file.read_bytes(), is_file=True)
    return None


def _texts_in(checkout: Checkout, path: Path) -> Iterator[Sample]:
    """Yields the string literals of a test, or the examples in a README, the longest first."""
    is_readme = path.name.lower() == "readme.md"
    is_test = path.suffix in (*C_SOURCES, *CXX_SOURCES) and is_for_testing(path)
    if (is_readme or is_test) and (file := _read(checkout, path, _LARGEST_SOURCE)):
        found = _FENCED.findall(file.data) if is_readme else list(_literals(file.data))
        texts = [each for each in dict.fromkeys(found) if len(each) >= _SHORTEST_TEXT]
        for number, text in enumerate(sorted(texts, key=len, reverse=True), 1):
            yield Sample(f"{path}-text-{number}", text[:LARGEST_FILE], is_file=False)


def _literals(source: bytes) -> Iterator[bytes]:
    parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_cpp.language()))
    waiting = [parser.parse(source).root_node]
    while waiting:
        node = waiting.pop()
        if node.type in ("string_literal", "concatenated_string", "raw_string_literal"):
            yield b"".join(_pieces(node))
        elif node.type != "preproc_include":
            waiting += node.children


def _pieces(node: tree_sitter.Node) -> Iterator[bytes]:
    if node.type in ("string_content", "raw_string_content"):
        yield node.text or b""
    elif node.type == "escape_sequence" and re.fullmatch(rb"\\([^xuU\n]+|x\w\w)", node.text or b""):
        with suppress(UnicodeError, DeprecationWarning):
            yield (node.text or b"").decode("unicode_escape").encode("latin-1")
    for child in node.children:
        yield from _pieces(child)
