"""Says of each changed line whether the corpus reached it, and if not, why."""

from collections import deque
from collections.abc import Iterable
from functools import cache, cached_property

from kraken_server.coverage.program_graph import Counts
from kraken_server.diff.change_map import ChangeMap, MappedLine
from kraken_server.models import ChangeCoverage, ChangedLine, Frame, Location

_NOT_CALLED = "No harness calls this function."
_LONGEST_TEXT = 300  # characters
_MOST_SEARCHED = 20_000  # blocks, in looking for a line's blocker


def judge_changes(change_map: ChangeMap, reach: Counts, frames: Iterable[Frame]) -> ChangeCoverage:
    """Sorts the changed lines, given how many inputs reach each block, and the crashes' frames."""
    counts: list[int] = reach.tolist()
    for frame in frames:  # An input that crashes is not in the corpus, but it did get there.
        for block in _blocks_passed(change_map, frame):
            counts[block] = max(1, counts[block])
    blockers = _Blockers(change_map, counts)
    reached, missed, not_built = [], [], []
    for mapped in change_map.lines:
        if not mapped.blocks:
            not_built.append(_describe(mapped, reason=mapped.why_not_built))
        elif inputs := max(counts[block] for block in mapped.blocks):
            reached.append(_describe(mapped, inputs=inputs))
        else:
            reason, blocker = blockers.explain(tuple(mapped.blocks))
            missed.append(_describe(mapped, reason=reason, blocker=blocker))
    others = change_map.other_files
    return ChangeCoverage(reached=reached, missed=missed, not_built=not_built, other_files=others)


def _describe(mapped: MappedLine, **fields: object) -> ChangedLine:
    return ChangedLine(
        file=mapped.file,
        line=mapped.line,
        text=mapped.text[:_LONGEST_TEXT],
        function=mapped.function,
        beside_deletion=mapped.is_beside_deletion,
        **fields,
    )


def _blocks_passed(change_map: ChangeMap, frame: Frame) -> set[int]:
    """Returns blocks that a run must have gone through, if it had this frame on its stack."""
    file = change_map.sources.show(frame.file or "")
    if not (blocks := change_map.blocks_in(file).get(frame.line or 0)):
        return set()
    chains = (set(change_map.graph.dominator_chain(block)) for block in blocks)
    return {blocks[0]} | set.intersection(*chains)


class _Blockers:
    """Finds the last branch that inputs reach on the way to a line that they miss."""

    def __init__(self, change_map: ChangeMap, counts: list[int]) -> None:
        self._map = change_map
        self._graph = change_map.graph
        self._counts = counts
        self._read = cache(change_map.sources.read)
        self.explain = cache(self._explain)

    @cached_property
    def _entries(self) -> set[int]:
        return set(self._graph.entries.values())

    def _explain(self, blocks: tuple[int, ...]) -> tuple[str, Location | None]:
        seen, waiting = set(blocks), deque(blocks)
        while waiting and len(seen) < _MOST_SEARCHED:
            block = waiting.popleft()
            for before in self._graph.predecessors[block]:
                if self._counts[before]:
                    return self._describe(before, is_call=block in self._entries)
                if before not in seen:
                    seen.add(before)
                    waiting.append(before)
        return ("No input comes near this function." if waiting else _NOT_CALLED), None

    def _describe(self, block: int, is_call: bool) -> tuple[str, Location | None]:
        scope, line = (None if is_call else self._graph.choices[block]) or self._graph.places[block]
        file, function = self._map.scope_files[scope], self._graph.scopes[scope].name
        if is_call:
            return f"No input calls it, although `{function}` runs and refers to it.", None
        text = "".join((self._read(file) or [])[line - 1 : line]).strip()[:_LONGEST_TEXT]
        place = f"{file}:{line}" if line else f"`{function}`"
        reason = f"Inputs get to {place}, but none goes on this way{f': {text}' if text else '.'}"
        return reason, Location(function=function, file=file, line=line, column=None)
