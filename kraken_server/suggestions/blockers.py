"""Describes a group of untaken outcomes as a blocker: its cause, its remedy and its branches."""

import hashlib
from typing import NamedTuple

import numpy as np

from kraken_server.coverage.report import CoverageReport
from kraken_server.coverage.units import FIRST_VARIABLE, Relation
from kraken_server.models import Blocker, Branch
from kraken_server.models import BlockerKind as Kind
from kraken_server.suggestions.causes import OPTION_LIKE
from kraken_server.suggestions.groups import Group
from kraken_server.suggestions.outcomes import Outcome
from kraken_server.suggestions.quoting import Quoter
from kraken_server.suggestions.tables import Table
from kraken_server.suggestions.unreached import Ranking, Unreached
from kraken_server.suggestions.values import Assigned, Values
from kraken_server.util.text import as_c_string, printable

FUZZ_OPTIONS = "Fuzz them too, with --fuzz-options (fuzz_options in the API)."

_MOST_BRANCHES = 20
_MOST_VALUES = 200
_SEED = "Write a seed that does, and check it with `kraken try`."
_WORDS = {
    Kind.KEYWORD: (
        "No input has the right keyword or magic value.",
        "Add the values as dictionary tokens, or write a seed that has one.",
    ),
    Kind.CHECKSUM: (
        "No input has the right checksum or hash.",
        "Skip the check in fuzzing builds, or have the harness work out the right value.",
    ),
    Kind.SWITCH: ("No input takes some cases of this switch.", _SEED),
    Kind.CONDITION: ("No input takes one side of this condition.", _SEED),
    Kind.CONSTANT: (
        "The tested value is the same for every input, and nothing in the build can change it.",
        "Dismiss it, or build the code in another configuration.",
    ),
    Kind.ERROR: (
        "This handles what no input can cause, such as a failed allocation or a null argument.",
        "Dismiss it, or cover it with a unit test.",
    ),
}


class FoundBlocker(NamedTuple):
    """A blocker, and the outcome that it is placed at. A table has only a block."""

    blocker: Blocker
    block: int
    outcome: Outcome | None


class _Wording(NamedTuple):
    """What is said about one blocker."""

    identity: tuple[str, ...]  # Its id is made from this, so it must not have a line number.
    cause: str
    remedy: str
    values: list[str]


def make_id(*parts: str) -> str:
    """Returns the id of a suggestion."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:10]


class Describer:
    """Turns the groups of one report into blockers."""

    def __init__(
        self, report: CoverageReport, values: Values, unreached: Unreached, ranking: Ranking
    ) -> None:
        self._report, self._graph = report, report.graph
        self._values, self._unreached, self._ranking = values, unreached, ranking
        self.quoter = Quoter(report)

    def describe(self, number: int, group: Group, option_remedy: str) -> FoundBlocker:
        """Describes the group that is the ranking's candidate of that number."""
        order = np.argsort(-self._ranking.estimates[group.parts], kind="stable").tolist()
        members = [group.members[index] for index in order] if group.members else []
        masks = (cause.passed.mask if cause.passed else -1 for _, cause in members)
        branches = list(
            map(self.quoter.branch, (each for each, _ in members[:_MOST_VALUES]), masks)
        )
        outcome = members[0][0] if members else None
        if table := group.table:
            block = table.block
            branches = [self.quoter.place(block, self._graph.first_lines.item(block))]
            wording = self._of_table(table, branches[0])
        else:
            block, passed = members[0][0].test.block, members[0][1].passed
            values = [value for branch in branches for value in branch.values]
            if group.kind is Kind.OPTION:
                cause = "The program has command-line options that no run uses."
                wording = _Wording(("options",), cause, option_remedy, self._options_in(group))
            elif passed:
                wording = self._of_argument(passed, values)
            else:
                first = branches[0]
                is_shared = group.kind is Kind.KEYWORD
                place = "keywords" if is_shared else self.quoter.landmark(block, first.line)
                identity = (first.file, first.function, place)
                wording = _Wording(identity, *_WORDS[group.kind], values)

        # The cases of a switch are one branch.
        distinct = list({(b.file, b.line, b.clause): None for b in branches})
        firsts = {(b.file, b.line, b.clause): b for b in reversed(branches)}
        behind = self._ranking.behind(number)
        values = list(dict.fromkeys(wording.values))[:_MOST_VALUES]
        blocker = Blocker(
            **dict(branches[0]) | {"values": values},
            id=make_id(*wording.identity),
            kind=group.kind,
            cause=wording.cause,
            remedy=wording.remedy,
            inputs=self._report.reach.item(block),
            lines_behind=int(self._ranking.lines[behind].sum()),
            edges_behind=int(self._ranking.edges[behind].sum()),
            branch_count=len(distinct) + max(0, len(members) - _MOST_VALUES),
            other_branches=[firsts[key] for key in distinct[1:_MOST_BRANCHES]],
        )
        return FoundBlocker(blocker, block, outcome)

    def _of_argument(self, passed: Assigned, values: list[str]) -> _Wording:
        assert passed.crossing
        graph, (block, holder) = self._graph, passed.crossing
        symbol, position = self._values.symbols.item(holder), self._values.positions.item(holder)
        value = "the same value" if passed.value is None else str(passed.value)
        values = [each for each in values if each != value]  # Another clause may ask for it.
        remedy = "Take it from a few bytes of the input, or give one of the values."
        if (number := graph.symbol_functions.item(symbol)) >= 0 and position < FIRST_VARIABLE:
            callee = graph.functions[number]
            name = "".join(callee.parameters[position - 1 : position]).partition(".")[0]
            name = f"`{printable(name)}`" if name else f"argument {position}"
            cause = f"The harness always passes {value} as {name} to {callee.name}."
            return _Wording((callee.name, name), cause, remedy, values)
        owner = printable(graph.symbols[symbol])
        if owner.startswith("%"):
            owner = f"field {position + 1} of {owner[1:].replace('.', ' ', 1)}"
        cause = f"The harness always sets {owner} to {value}, in {graph.function_of(block).name}."
        return _Wording((owner,), cause, remedy, values)

    def _of_table(self, table: Table, place: Branch) -> _Wording:
        functions = [self._graph.functions[row.function] for row in table.uncalled]
        names = [
            as_c_string(row.name) if row.name else function.name
            for row, function in zip(table.uncalled, functions, strict=True)
        ]
        where = f"that {place.function} registers"
        where = f"in the table `{printable(table.name)}`" if table.name else where
        cause = f"No input calls {len(names):,} of the {table.size:,} functions {where}."
        remedy = "Write seeds that make the program choose them, or call them from a harness."
        if any(row.name for row in table.uncalled):
            remedy = "Write seeds that use these names. Kraken already tries them as tokens."
        return _Wording((table.name or place.function, functions[0].file), cause, remedy, names)

    def _options_in(self, group: Group) -> list[str]:
        """Returns the options that are tested at a group's outcomes, or directly behind them."""
        graph, outcomes = self._graph, [outcome for outcome, _ in group.members]
        behind = graph.tests[np.isin(self._unreached.parts[graph.tests["block"]], group.parts)]
        words = [*(each.keyword for each in outcomes), *map(graph.text, behind["text"].tolist())]
        switches = behind["block"][behind["relation"] == Relation.SWITCH.value].tolist()
        codes = [code for block in switches[:1] for code, _ in graph.cases_of[block]]
        codes += (code for each in outcomes for code in each.cases)
        words += (b"-%c" % code for code in sorted(codes) if 0 < code < 128)
        return [word.decode() for word in words if OPTION_LIKE.fullmatch(word)]
