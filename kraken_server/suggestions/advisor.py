"""Ranks a report's blockers and its uncalled public functions. All of it blocks."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from kraken_server.coverage.arrays import Weights, flags_at
from kraken_server.coverage.report import CoverageReport
from kraken_server.coverage.source_graph import SourceFunction
from kraken_server.coverage.units import Linkage
from kraken_server.models import Blocker, EntryPoint, OptionAdvice
from kraken_server.models import BlockerKind as Kind
from kraken_server.suggestions.blockers import FUZZ_OPTIONS, Describer, FoundBlocker, make_id
from kraken_server.suggestions.causes import HARNESS
from kraken_server.suggestions.groups import find_groups
from kraken_server.suggestions.unreached import Ranking, Unreached
from kraken_server.suggestions.values import Values
from kraken_server.util.text import format_count

_LAST_KINDS = (Kind.CONSTANT, Kind.ERROR)
# A blocker's lines count for more if its remedy is only a flag, and for less if none is known.
_FACTORS = {Kind.OPTION: 10, Kind.CONDITION: 0.25}
_PRIVATE_NAME = re.compile(r"^(?:main$|LLVMFuzzer|_)|\b(?:detail|internal|impl)::|::~")
_ALIKE_SHARE = 0.8
_MOST_ALTERNATIVES = 5
_COMPARED_NEIGHBOURS = 40
_MOST_IN_A_ROW = 2


class Advisor:
    """Suggests how to reach more of the code in one report."""

    def __init__(self, report: CoverageReport, crash_blocks: Iterable[int] = ()) -> None:
        """`crash_blocks` are on the stacks of known bugs, so the ways to them are no blockers."""
        self._report, graph = report, report.graph
        values = Values(graph, report.reach)
        self._unreached = unreached = Unreached(graph, report.reach, values)
        self._public = _uncalled_public_functions(report)
        entries = [function.entry for function in self._public]
        self._groups, arcs = find_groups(report, values, unreached, entries, crash_blocks)
        candidates = [group.parts for group in self._groups]
        candidates += [[unreached.parts.item(entry)] for entry in entries]
        self._ranking = Ranking(report, unreached, arcs, candidates)
        self._describer = Describer(report, values, unreached, self._ranking)

    def blockers(
        self, dismissed: Container[str] = (), option_remedy: str = FUZZ_OPTIONS
    ) -> Iterator[FoundBlocker]:
        """Yields the blockers, starting with those that are most worth a person's time."""
        for is_last in (False, True):
            factors = {
                number: _FACTORS.get(group.kind, 1)
                for number, group in enumerate(self._groups)
                if (group.kind in _LAST_KINDS) == is_last
            }
            for number, _ in self._ranking.in_order(factors):
                found = self._describer.describe(number, self._groups[number], option_remedy)
                is_dismissed = found.blocker.id in dismissed
                yield found._replace(
                    blocker=found.blocker.model_copy(update={"dismissed": is_dismissed})
                )

    def entry_points(self, dismissed: Container[str] = ()) -> Iterator[EntryPoint]:
        """Yields the public functions that no target calls, by the code that each one adds.

        A function that reached code can call is not public for sure. It is behind a blocker.
        """
        graph, first = self._report.graph, len(self._groups)
        ways = [n for n, group in enumerate(self._groups) if group.kind not in _LAST_KINDS]
        is_blocked = self._ranking.all_behind(ways)
        uses = graph.uses
        is_running = self._report.reach[graph.function_entries[graph.blocks["function"]]] > 0
        is_inner = flags_at(len(graph.symbols), uses["symbol"][is_running[uses["block"]]])
        is_called = flags_at(len(graph.symbols), np.append(uses["symbol"], graph.members["symbol"]))
        # Of two that add as much, the one that nothing else calls is likelier to be public.
        factors = {
            first + index: 0.99 if is_called[function.symbol] else 1
            for index, function in enumerate(self._public)
            if not is_inner[function.symbol]
            if not (
                is_called[function.symbol] and is_blocked[self._unreached.parts[function.entry]]
            )
        }
        uncalled = [number for number, factor in factors.items() if factor == 1]
        for number, added in self._ranking.in_order(factors):
            if not added.any():
                return
            function = self._public[number - first]
            entry_id = make_id(function.name)
            yield EntryPoint(
                id=entry_id,
                function=function.name,
                file=self._report.file_of(function.entry),
                line=function.line,
                declaration=self._describer.quoter.heading(function.entry),
                lines_behind=int(added.sum()),
                alternatives=self._alternatives(number, added, uncalled),
                dismissed=entry_id in dismissed,
            )

    def advise_on_options(self, remedy: str) -> OptionAdvice | None:
        """Estimates the code behind the program's options, if it has some that no run uses."""
        for number, group in enumerate(self._groups):
            edges = group.kind is Kind.OPTION and self._ranking.edges[self._ranking.behind(number)]
            if edges is not False and (count := int(edges.sum())):
                names = sorted({self._report.file_of(each.test.block) for each, _ in group.members})
                total = int(self._report.tallies["edges_total"].sum())
                message = (
                    f"The program parses options in {', '.join(names)}. By estimate, they hide "
                    f"{format_count(count, 'unreached edge')}, of {total:,} edges in all."
                )
                return OptionAdvice(files=names, edges_behind=count, message=message, remedy=remedy)
        return None

    def _alternatives(self, chosen: int, added: Weights, others: list[int]) -> list[str]:
        """Returns functions near one in its file that lead to most of the lines that it adds."""
        first, ranking = len(self._groups), self._ranking
        own, least = self._public[chosen - first], _ALIKE_SHARE * added.sum()
        near = [n for n in others if n != chosen and self._public[n - first].file == own.file]
        near.sort(key=lambda n: abs(self._public[n - first].line - own.line))
        alike = (
            self._public[n - first].name
            for n in near[:_COMPARED_NEIGHBOURS]
            if added[ranking.behind(n)].sum() >= least
        )
        return list(islice(alike, _MOST_ALTERNATIVES))


def _uncalled_public_functions(report: CoverageReport) -> list[SourceFunction]:
    functions = report.graph.functions
    harness_files = {each.file for each in functions if each.name in (HARNESS, "main")}
    pairs = zip(functions, report.function_files.tolist(), strict=True)
    own = [each for each, file in pairs if file >= 0 and each.file not in harness_files]
    # A static build with -fvisibility=hidden may mark nothing as exported.
    widest = max([Linkage.HIDDEN, *(each.linkage for each in own)])
    return [
        each
        for each in own
        if each.linkage == widest and not report.reach[each.entry]
        if not _PRIVATE_NAME.search(each.name)
    ]


def in_order(entry_points: Sequence[EntryPoint], blockers: Sequence[Blocker]) -> list[str]:
    """Merges two rankings by their lines, and returns the ids.

    A blocker with a known remedy often costs less than its lines suggest. So it waits for at most
    two entry points, and they wait for at most two blockers. Error paths still go last.
    """
    points, useful = list(entry_points), [each for each in blockers if each.kind not in _LAST_KINDS]
    order: list[EntryPoint | Blocker] = []
    while points and useful:
        blocker, latest = useful[0], [isinstance(each, Blocker) for each in order[-_MOST_IN_A_ROW:]]
        is_next = blocker.lines_behind * _FACTORS.get(blocker.kind, 1) >= points[0].lines_behind
        if latest == [True] * _MOST_IN_A_ROW:
            is_next = False
        elif latest == [False] * _MOST_IN_A_ROW:
            is_next |= blocker.kind is not Kind.CONDITION
        order.append(useful.pop(0) if is_next else points.pop(0))
    order += [*points, *useful, *(each for each in blockers if each.kind in _LAST_KINDS)]
    return [each.id for each in order]
