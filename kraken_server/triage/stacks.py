"""Gathers every stack of a crash's report, with the source around each frame. It blocks."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from kraken_server.coverage.sources import SourceTree, is_system_file
from kraken_server.coverage.symbolizer import Symbolizer
from kraken_server.models import Bug, Build, Frame, Snippet, SourceFrame, Stack, Stacks
from kraken_server.store.campaign_reader import SAVED_BUILDS
from kraken_server.target.saved_builds import SOURCE
from kraken_server.triage import kinds
from kraken_server.triage.crash import Crash, symbolise_stack
from kraken_server.triage.drafts import calls_in_draft
from kraken_server.util.text import hide_values, one_line

SHOWN_FRAMES = 64
_MOST_STACKS = 12
_SNIPPET_MARGIN = 3  # lines
_LONGEST_LINE = 300  # characters
_CACHED_FILES = 16

_CRASHED = "Where it crashed"
_FIRST_TITLES = {
    kinds.LEAK: "Where the leaked memory was allocated",
    kinds.TIMEOUT: "Where it was when its time ran out",
    kinds.OUT_OF_MEMORY: "Where it was when its memory ran out",
}
# A sanitizer's heading that starts with one of these patterns gets the plainer title.
_TITLES = {
    r"freed by": "Where the memory was freed",
    r"(previously )?allocated by|Location is heap block": "Where the memory was allocated",
    r"Address \S+ is located in stack": "The function whose variable it is",
}
_NOISE = re.compile(r" at 0x[0-9a-f]+| \(tid=[^)]*\)|( here| at)?:$")


class BuildSources:
    """Quotes a build's source from the campaign's saved copy, which later edits do not change.

    The source root is read until that copy has been made, and for an upload, which has no copy.
    """

    def __init__(self, folder: Path, build: Build) -> None:
        self.build = build
        self.tree = SourceTree(build.source_root)
        self._copy = SourceTree(str(folder / SAVED_BUILDS / build.id / SOURCE))
        self._lines = lru_cache(_CACHED_FILES)(self._read)

    def quote(self, frame: Frame) -> Snippet | None:
        """Returns the lines around a frame, or None if they cannot be read."""
        lines, line = self._lines(frame.file or ""), frame.line or 0
        first = max(1, line - _SNIPPET_MARGIN)
        shown = [text[:_LONGEST_LINE] for text in lines[first - 1 : line + _SNIPPET_MARGIN]]
        return Snippet(first_line=first, lines=shown) if 0 < line <= len(lines) else None

    def draft_calls(self, stack: Sequence[Frame]) -> list[str] | None:
        """Returns the calls that led to a crash, if its stack starts in a drafted harness."""
        calls = calls_in_draft(stack, self._lines)
        return calls and [each[:_LONGEST_LINE] for each in calls]

    def _read(self, file: str) -> list[str]:
        name = self.tree.relative(file)
        return (name and (self._copy.read(name) or self.tree.read(file))) or []


def gather_stacks(
    crash: Crash, symbolizer: Symbolizer, sources: BuildSources, variables: Mapping[str, str]
) -> Stacks:
    """Returns the stack of a crash, and then the other stacks that its sanitizer printed."""
    # A report of leaks also has the stacks of other bugs.
    reported = [] if crash.kind == kinds.LEAK else kinds.stacks_in(crash.fault.report)
    titled: list[tuple[str, Sequence[Frame]]] = [
        (hide_values(_title_of(heading), variables), symbolise_stack(addresses, symbolizer))
        for heading, addresses in reported[:_MOST_STACKS]
    ]
    if not (titled and crash.kind in kinds.BY_TSAN_HEADLINE.values()):
        # The first stack of a report is the crash's own, which Kraken has recorded too.
        own = crash.full_stack or (titled[0][1] if titled else [])
        titled[:1] = [(_FIRST_TITLES.get(crash.kind, _CRASHED), own)]
    instrumented = {frame.function for stack in crash.stacks for frame in stack}
    items = [
        Stack(
            title=title,
            frames=[_with_source(each, sources, instrumented) for each in frames[:SHOWN_FRAMES]],
            omitted=max(0, len(frames) - SHOWN_FRAMES),
        )
        for title, frames in titled
        if frames
    ]
    return Stacks(items=items, build=sources.build.id, revision=sources.build.revision)


def first_stack_of(bug: Bug) -> Stacks:
    """Returns the one stack that is in a bug's row, for a bug that has no stored stacks."""

    def with_source(frame: Frame) -> SourceFrame:
        place = bug.location
        is_blamed = place and (frame.function, frame.line) == (place.function, place.line)
        snippet = bug.snippet if is_blamed else None
        return SourceFrame(**dict(frame), is_library=is_system_file(frame.file), snippet=snippet)

    title = _FIRST_TITLES.get(bug.kind, _CRASHED)
    items = [Stack(title=title, frames=list(map(with_source, bug.frames)))] if bug.frames else []
    return Stacks(items=items, build=None, revision=None)


def _title_of(heading: str) -> str:
    known = (title for start, title in _TITLES.items() if re.match(start, heading))
    return next(known, one_line(_NOISE.sub("", heading)))


def _with_source(frame: Frame, sources: BuildSources, instrumented: set[str]) -> SourceFrame:
    # Code that the optimiser has merged from several lines has only its function's line.
    frame = frame.model_copy(update={"line": frame.line or frame.function_line})
    snippet = sources.quote(frame)
    is_own = snippet or (frame.function in instrumented and not is_system_file(frame.file))
    file = sources.tree.show(frame.file) if frame.file and snippet else frame.file
    return SourceFrame(**dict(frame) | {"file": file}, is_library=not is_own, snippet=snippet)
