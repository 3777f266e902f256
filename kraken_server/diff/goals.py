"""Turns a diff's lines into what steers the workers: goals, and tokens."""

import re
from array import array
from collections import Counter, defaultdict, deque
from collections.abc import Sequence

import numpy as np

from kraken_server.coverage.cfg import key_of
from kraken_server.coverage.program_graph import ProgramGraph
from kraken_server.coverage.sources import without_comments
from kraken_server.diff.change_map import ChangeMap, MappedLine
from kraken_server.ipc.coverage_map import ModuleMap
from kraken_server.settings import LONGEST_TOKEN
from kraken_server.strategy.directed import FAR, Goal

_MOST_GOALS = 64  # A larger diff has neighbouring lines merged into one goal.
_BLOCKS_PER_GOAL = 2000  # The search for the ways to a goal ends after this many blocks.
_MOST_TOKENS = 256
_ENTRY_POINTS = ("LLVMFuzzerTestOneInput", "main")

_STRING = re.compile(r'"((?:\\.|[^"\\])+)"')
_NUMBER = re.compile(r"\b(0[xX][0-9a-fA-F]{3,16}|[1-9]\d{2,18})[uUlL]*\b")


def make_goals(change_map: ChangeMap, modules: ModuleMap) -> list[Goal]:
    """Returns a goal for each set of blocks that a changed line has."""
    graph = change_map.graph
    callable_ = _callable_blocks(graph)
    lines = {tuple(sorted({*each.blocks})): each for each in change_map.lines if each.blocks}
    wanted = [(key, each.hunk) for key, each in lines.items() if not callable_.isdisjoint(key)]
    wanted = wanted or [(key, each.hunk) for key, each in lines.items()]
    sizes = Counter(hunk for _, hunk in wanted)
    spans = [np.arange(m.first_edge, m.first_edge + m.edge_count) for m in modules]
    edges_in: dict[int, list[int]] = defaultdict(list)
    for edge, block in zip(np.concatenate(spans).tolist(), graph.edge_blocks.tolist(), strict=True):
        edges_in[block].append(edge)
    dominated: dict[int, list[int]] = defaultdict(list)
    for block, dominator in enumerate(graph.dominators):
        dominated[dominator].append(block)

    goals, step = [], -(-len(wanted) // _MOST_GOALS) or 1
    for group in (wanted[start : start + step] for start in range(0, len(wanted), step)):
        distances = _distances(graph, [block for key, _ in group for block in key], dominated)
        pairs = [(edge, far) for block, far in distances.items() for edge in edges_in[block]]
        edges = array("I", (edge for edge, _ in pairs)).tobytes()
        share = sum(1 / sizes[hunk] for _, hunk in group)
        goals.append(Goal(edges, bytes(far for _, far in pairs), share))
    return goals


def reachable_lines(change_map: ChangeMap) -> int:
    """Counts the changed lines that the target's entry point could lead to, going by its calls."""
    callable_ = _callable_blocks(change_map.graph)
    return sum(not callable_.isdisjoint(each.blocks) for each in change_map.lines)


def literals_in(lines: Sequence[MappedLine]) -> list[bytes]:
    """Returns the strings and the large numbers in the changed lines, as tokens."""
    tokens: dict[bytes, None] = {}
    for line in (each for each in lines if each.blocks):
        (code,) = without_comments([line.text])
        for text in _STRING.findall(code):
            unescaped = text.encode().decode("unicode_escape", "ignore")
            tokens[unescaped.encode("latin-1", "ignore")] = None
        for text in _NUMBER.findall(code):
            value = int(text, 0)
            packed = value.to_bytes(next(n for n in (2, 4, 8) if value < 1 << 8 * n), "little")
            tokens |= dict.fromkeys([packed, packed[::-1], str(value).encode()])
    return [token for token in tokens if 0 < len(token) <= LONGEST_TOKEN][:_MOST_TOKENS]


def _callable_blocks(graph: ProgramGraph) -> set[int]:
    """Returns the blocks that an entry point leads to, or all of them if the build has none."""
    keys = map(key_of, _ENTRY_POINTS)
    waiting = [graph.entries[key] for key in keys if key in graph.entries]
    found = set(waiting or range(len(graph.places)))
    while waiting:
        for other in graph.next_blocks(waiting.pop()):
            if other not in found:
                found.add(other)
                waiting.append(other)
    return found


def _distances(
    graph: ProgramGraph, goal: list[int], dominated: dict[int, list[int]]
) -> dict[int, int]:
    """Returns, by block, how many branches a run that has been there may have missed the goal by.

    Only some blocks have counters. So a block also takes the distance of those that dominate it,
    since a run that gets to it has been through them.
    """
    backwards: dict[int, int] = {}
    waiting = deque((block, 0) for block in goal)
    while waiting and len(backwards) < len(goal) + _BLOCKS_PER_GOAL:
        block, distance = waiting.popleft()
        if block in backwards or distance >= FAR:
            continue
        backwards[block] = distance
        for before in graph.predecessors[block]:
            if graph.successors[before] == [block]:
                waiting.appendleft((before, distance))
            else:
                waiting.append((before, distance + 1))
    distances: dict[int, int] = {}
    for start, distance in backwards.items():  # The nearest come first.
        below = [start]
        while below:
            if (block := below.pop()) not in distances:
                distances[block] = distance
                below += dominated[block]
    return distances
