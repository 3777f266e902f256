"""Maps each changed line of a diff to the basic blocks of a build that run it.

Most lines have instructions, and the build's graph lists their blocks. The others are mapped by the
source's structure: a deletion to its neighbour, a macro or a table to the lines that use it, and a
statement that the optimiser merged away to those that run with it. This reads source files, so the
event loop must call it in a thread.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cache
from typing import NamedTuple

import numpy as np

from kraken_server.coverage.program_graph import ProgramGraph
from kraken_server.coverage.sources import SourceTree, is_system_file, squeezed, without_comments
from kraken_server.diff.patch import HEADER_SUFFIXES, SOURCE_SUFFIXES, FilePatch, Hunk
from kraken_server.diff.syntax import Syntax

# A line does nothing by itself if it has only punctuation, a label, or a directive but `#define`.
_NO_STATEMENT = re.compile(r"(?:[{}();,\\]|else|do|try|\w+:(?!:))*|#(?!define).*")
_WORD = re.compile(r"[A-Za-z_]\w*")
_NEIGHBOURHOOD = 50  # A deletion's neighbour is looked for within this many lines.

_NOT_IN_BUILD = "No target has code from this file."
_NO_FUNCTION = "No target has code from this function. The compiler drops one that nothing calls."
_COMPILED_OUT = "No target has code from this branch of an `#if`."
_NO_USER = "No code in a target uses what this line defines."
_NO_CODE = "The compiler made no code for this line."


class SourcePlace(NamedTuple):
    """A line of one of the build's files, whose path is as `SourceTree.show` gives it."""

    file: str
    line: int


@dataclass
class MappedLine:
    """A changed line, and the code that counts as running it."""

    file: str  # the path in the diff
    line: int
    text: str
    hunk: int  # The hunks of all files are numbered together.
    function: str | None = None
    blocks: list[int] = field(default_factory=list)
    places: list[SourcePlace] = field(default_factory=list)  # the lines that those blocks run
    why_not_built: str = ""  # This is set if there are no blocks.
    is_beside_deletion: bool = False


class ChangeMap:
    """A diff's lines in one build."""

    def __init__(self, patches: list[FilePatch], graph: ProgramGraph, sources: SourceTree) -> None:
        self.graph = graph
        self.sources = sources
        self.lines: list[MappedLine] = []
        self.other_files: list[str] = []  # These are changed, but are not C or C++.
        self.mismatches: list[SourcePlace] = []  # Here, the source is not as the diff leaves it.
        self.scope_files = [sources.show(scope.file) for scope in graph.scopes]
        self._scopes: dict[str, list[int]] = defaultdict(list)
        for scope, file in enumerate(self.scope_files):
            if file and not is_system_file(file):
                self._scopes[file].append(scope)
        self.blocks_in = cache(self._blocks_in)
        self._words_in = cache(self._index_words)
        self._hunk_count = 0
        for patch in patches:
            is_source = patch.path.endswith(SOURCE_SUFFIXES) or patch.path in self._scopes
            if patch.is_binary or not is_source:
                self.other_files.append(patch.path)
            elif patch.hunks and not patch.is_deleted:
                self._add_file(patch)

    def _blocks_in(self, file: str) -> dict[int, list[int]]:
        """Returns the blocks that have instructions from each line of a file."""
        rows = self.graph.lines[np.isin(self.graph.lines[:, 1], self._scopes.get(file, []))]
        found: dict[int, list[int]] = defaultdict(list)
        for block, _, line in rows.tolist():
            found[line].append(block)
        return dict(found)

    def _locate(self, patch: FilePatch) -> tuple[str, list[str]] | None:
        """Returns the build's name for a changed file, and its text. It notes a mismatch.

        The diff's paths may start above or below the source root, so their ends are compared, and
        the text decides. The name is empty if the file is not found.
        """
        path = patch.path
        near = self.sources.relative(path) or ""
        certain = [path, *(file for file in self._scopes if file.endswith(f"/{path}"))]
        rest = path.partition("/")[2]
        likely = [file for file in self._scopes if rest and f"/{file}".endswith(f"/{rest}")]
        mismatch = None
        for file in dict.fromkeys([*certain, near, *likely]):
            text = self.sources.read(file) if self.sources.show(file) == file else None
            if text is None:
                if file in self._scopes and file in certain:
                    return file, patch.quoted_source()
            elif (line := patch.first_mismatch(text)) is None:
                return file, text
            elif file in certain:
                mismatch = mismatch or SourcePlace(path, line)
        if mismatch:
            self.mismatches.append(mismatch)
            return None
        return "", patch.quoted_source()

    def _add_file(self, patch: FilePatch) -> None:
        if not (located := self._locate(patch)):
            return
        file, syntax = located[0], Syntax(patch.path, located[1])
        old_text, old_spans = patch.undo(syntax.lines)
        old_code = without_comments(old_text)
        found: dict[int, MappedLine] = {}
        for hunk, old_span in zip(patch.hunks, old_spans, strict=True):
            numbers = range(hunk.line, hunk.line + hunk.added)
            before = [squeezed(old_code[index]) for index in old_span]
            after = [squeezed(syntax.code[number - 1]) for number in numbers]
            if "".join(before) == "".join(after):
                continue  # Only comments and spaces have changed.
            self._hunk_count += 1
            edits = SequenceMatcher(None, before, after).get_opcodes()
            changed = (n for tag, *_, i, j in edits if tag != "equal" for n in numbers[i:j])
            mapped = [each for n in changed if (each := self._map(patch, file, syntax, n))]
            if not mapped and (number := _neighbour(syntax, hunk)):
                mapped = list(filter(None, [self._map(patch, file, syntax, number)]))
                for each in mapped:
                    each.is_beside_deletion = any(before)
            found |= {each.line: each for each in mapped}
        self.lines += found.values()

    def _map(self, patch: FilePatch, file: str, syntax: Syntax, line: int) -> MappedLine | None:
        """Maps one line, or returns None if it is not one that could run."""
        if _NO_STATEMENT.fullmatch(squeezed(syntax.code[line - 1])):
            return None
        function, blocks = syntax.function_at(line), self.blocks_in(file)
        text = syntax.lines[line - 1].strip()
        mapped = MappedLine(patch.path, line, text, self._hunk_count, function and function.name)
        branch = syntax.branch_at(line)
        if line in blocks:
            mapped.places = [SourcePlace(file, line)]
        elif function and not _first_with_code(blocks, function.lines):
            mapped.why_not_built = _NO_FUNCTION if blocks else _NOT_IN_BUILD
        elif function and branch and not _first_with_code(blocks, branch):
            mapped.why_not_built = _COMPILED_OUT
        elif not function:
            if not (declared := syntax.declared_at(line)):
                return self._map_unparsed(mapped, file, syntax)
            is_local = declared.is_private and not patch.path.endswith(HEADER_SUFFIXES)
            mapped.places = list(self._users(declared.names, [file] if is_local else self._scopes))
            mapped.why_not_built = _NO_USER
        else:
            self._map_optimised(mapped, file, syntax)
        for place in mapped.places:
            mapped.blocks += self.blocks_in(place.file)[place.line]
        return mapped

    def _map_optimised(self, mapped: MappedLine, file: str, syntax: Syntax) -> None:
        """Maps a line of a function that was built, where the line has no instructions."""
        blocks = self.blocks_in(file)
        for span in syntax.run_together(mapped.line):
            if line := _first_with_code(blocks, span):
                mapped.places = [SourcePlace(file, line)]
                return
        mapped.why_not_built = _NO_CODE
        if condition := syntax.condition_of(mapped.line):
            # An arm that only jumps, as `return -1` or `break` may, is left as an empty block.
            tests = [block for line in condition for block in blocks.get(line, [])]
            arms = (arm for test in tests for arm in self.graph.successors[test])
            mapped.blocks = [arm for arm in arms if self._is_empty(arm, condition)]
        elif function := syntax.function_at(mapped.line):
            line = _first_with_code(blocks, function.lines)
            mapped.places = [SourcePlace(file, line)] if line else []

    def _is_empty(self, block: int, condition: range) -> bool:
        line = self.graph.places[block][1]
        return len(self.graph.successors[block]) == 1 and (not line or line in condition)

    def _map_unparsed(self, mapped: MappedLine, file: str, syntax: Syntax) -> MappedLine | None:
        """Maps a line outside any function. It may be in one that macros made unreadable."""
        if not syntax.is_unparsed(mapped.line):
            return None
        blocks = self.blocks_in(file)
        if line := _first_with_code(blocks, range(mapped.line, mapped.line + 3)):
            mapped.places, mapped.blocks = [SourcePlace(file, line)], blocks[line]
        mapped.why_not_built = _NO_CODE if blocks else _NOT_IN_BUILD
        return mapped

    def _users(self, names: list[str], files: Iterable[str]) -> Iterator[SourcePlace]:
        for file in files:
            words = self._words_in(file)
            yield from (SourcePlace(file, line) for name in names for line in words.get(name, ()))

    def _index_words(self, file: str) -> dict[str, list[int]]:
        """Returns the lines with instructions that each word of a file is used in."""
        blocks, found = self.blocks_in(file), defaultdict(list)
        for number, code in enumerate(without_comments(self.sources.read(file) or []), 1):
            for word in set(_WORD.findall(code)) if number in blocks else ():
                found[word].append(number)
        return found


def _first_with_code(blocks: dict[int, list[int]], lines: range) -> int | None:
    return next((line for line in lines if line in blocks), None)


def _neighbour(syntax: Syntax, hunk: Hunk) -> int | None:
    """Returns the line to stand for a deletion or a new label, if that is inside a function."""
    after = hunk.line + hunk.added
    function = syntax.function_at(after)
    if not function or after == function.lines.start:
        return None
    for number in range(after, min(function.lines.stop, after + _NEIGHBOURHOOD)):
        if (code := squeezed(syntax.code[number - 1])).startswith(("}", "else")):
            break  # The deleted lines were the last of their block.
        if not _NO_STATEMENT.fullmatch(code):
            return number
    before = reversed(range(max(function.lines.start, hunk.line - _NEIGHBOURHOOD), hunk.line))
    statements = (n for n in before if not _NO_STATEMENT.fullmatch(squeezed(syntax.code[n - 1])))
    return next(statements, None)
