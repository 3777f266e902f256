"""Groups the untaken outcomes by their causes, so that one remedy is suggested once."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from kraken_server.coverage.arrays import Arcs, Digraph, Flags, flags_at, join
from kraken_server.coverage.report import CoverageReport
from kraken_server.models import BlockerKind as Kind
from kraken_server.suggestions.causes import Cause, Causes
from kraken_server.suggestions.outcomes import Crashes, Outcome
from kraken_server.suggestions.tables import Table, find_tables
from kraken_server.suggestions.unreached import Unreached, lines_of_parts
from kraken_server.suggestions.values import Values


@dataclass
class Group:
    """Untaken outcomes that have one cause, or the uncalled functions of one table."""

    kind: Kind
    parts: list[int] = field(default_factory=list)  # It leads to these parts of the unreached code.
    members: list[tuple[Outcome, Cause]] = field(default_factory=list)  # one for each part
    table: Table | None = None


def find_groups(
    report: CoverageReport,
    values: Values,
    unreached: Unreached,
    entries: list[int],
    crash_blocks: Iterable[int],
) -> tuple[list[Group], Arcs]:
    """Returns the groups, and arcs from each part to the outcomes that it would open.

    An outcome that only waits for other unreached code to set a value is in no group. Its code is
    counted behind that other code, if a blocker or one of the public functions' `entries` leads
    there. `crash_blocks` are on the stacks of known bugs.
    """
    graph, parts = report.graph, unreached.parts
    causes, crashes = Causes(report, values), Crashes(graph, report.reach)
    crashing = {parts.item(block) for block in crash_blocks}
    is_counted = report.function_files[graph.blocks["function"]] >= 0
    outcomes = [
        Outcome(graph, test, arm) for test, arm in unreached.untaken() if is_counted[test.block]
    ]
    tests = np.array([(each.test.block, each.test.subject) for each in outcomes], np.int64)
    subjects = values.subjects(*tests.reshape(-1, 2).T).tolist()
    matters, found = _parts_that_matter(report, unreached), []
    for outcome, subject in zip(outcomes, subjects, strict=True):
        # A flag is worth naming even if all that it does is to skip code.
        if not matters[parts[outcome.arm]] and (subject < 0 or values.varies[subject]):
            continue
        if parts[graph.past_empty(outcome.arm)] in crashing or crashes.is_certain(outcome.arm):
            continue
        cause = causes.of(outcome, subject)
        if matters[parts[outcome.arm]] or cause.kind is Kind.ARGUMENT:
            found.append((outcome, cause, subject))

    waiting = [(block, each.arm) for each, cause, _ in found for block in cause.needs]
    arcs: Arcs = tuple(parts[np.array(waiting, np.int64).reshape(-1, 2).T])
    free = np.array([each.arm for each, cause, _ in found if not cause.needs], np.int64)
    tables = find_tables(graph, report.reach)
    in_tables = [row.function for table in tables for row in table.uncalled]
    roots = [graph.function_entries[in_tables], np.array(entries, np.int64)]
    starts = flags_at(unreached.size, parts[join([free, *roots])])
    is_explained = Digraph(unreached.size, *unreached.arcs, arcs).closure(starts)

    groups: dict[object, Group] = {}
    for outcome, cause, subject in found:
        kind, part = cause.kind, parts.item(outcome.arm)
        if cause.needs and is_explained[part]:
            continue
        if cause.needs:  # Nothing that can be suggested would set its value.
            kind = causes.kind_by_input(outcome, values.near_sources(outcome.test, subject))
        group = groups.setdefault(_key(report, kind, outcome, cause), Group(kind))
        group.parts.append(part)
        group.members.append((outcome, cause))
    for table in tables:
        bodies = [parts.item(graph.functions[row.function].entry) for row in table.uncalled]
        if left := [part for part in bodies if part not in crashing]:
            groups[table.name, table.block] = Group(Kind.TABLE, left, table=table)
    return list(groups.values()), arcs


def _parts_that_matter(report: CoverageReport, unreached: Unreached) -> Flags:
    """Flags the parts that lead to a line, or to an assignment that other outcomes may wait for."""
    assigning = report.graph.flows["block"]
    has_code = flags_at(unreached.size, unreached.parts[assigning[assigning >= 0]])
    has_code |= lines_of_parts(report, unreached, unreached.size) > 0
    return Digraph(unreached.size, *unreached.arcs).reversed().closure(has_code)


def _key(report: CoverageReport, kind: Kind, outcome: Outcome, cause: Cause) -> object:
    """Returns what the outcomes of one group have in common."""
    if kind is Kind.OPTION:
        return kind
    if cause.passed and cause.passed.crossing:
        return kind, cause.passed.crossing[1]
    function = report.graph.function_of(outcome.test.block)
    return kind, function.file, function.line if kind is Kind.KEYWORD else outcome.test.line
