"""Answers questions about one outcome of a test: which values take it, and where it leads."""

import operator
import re

from kraken_server.coverage.arrays import Index, Numbers
from kraken_server.coverage.source_graph import SourceGraph, Test
from kraken_server.coverage.units import BlockFlag, Relation, TestFlag
from kraken_server.util.text import as_c_string

_RELATIONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
# These are the words for each relation, if it is to hold and if it is not.
_WORDS = {
    Relation.LESS: ("less than", "at least"),
    Relation.AT_MOST: ("at most", "more than"),
    Relation.GREATER: ("more than", "at most"),
    Relation.AT_LEAST: ("at least", "less than"),
}
_COMPARISON = re.compile(
    r"cmp|compare|equal|match|streq|starts|prefix|strstr|mem|St(?:eq|ne)", re.I
)
_ZERO_IF_SAME = re.compile(r"cmp|compare|Stne", re.I)
_DEEPEST_CRASH = 40  # in blocks


class Outcome:
    """A test, and the arm that one of its outcomes leads to."""

    def __init__(self, graph: SourceGraph, test: Test, arm: int) -> None:
        self._graph, self.test, self.arm = graph, test, arm
        self.is_switch = test.relation == Relation.SWITCH
        self.has_constant = bool(test.flags & TestFlag.HAS_CONSTANT.value)
        self.is_of_pointers = bool(test.flags & TestFlag.OF_POINTERS.value)
        self.side = arm == test.if_true if test.if_true >= 0 else None
        self.is_equality = test.relation <= Relation.UNEQUAL
        self.needs_equal = self.is_equality and self.side == (test.relation == Relation.EQUAL)
        self.needs_null = self.needs_equal and self.has_constant and self.is_of_pointers

    @property
    def cases(self) -> list[int]:
        """The values that lead to the arm, if the test is a switch."""
        cases = self._graph.cases_of[self.test.block] if self.is_switch else []
        return [value for value, arm in cases if arm == self.arm]

    @property
    def keyword(self) -> bytes:
        """The string that the test compares something with, if the outcome is a match."""
        test = self.test
        if test.text < 0 or test.callee < 0 or not self.is_equality or test.constant:
            return b""
        name = self._graph.symbols[test.callee]
        is_match = self.needs_equal == bool(_ZERO_IF_SAME.search(name))
        return self._graph.text(test.text) if is_match and _COMPARISON.search(name) else b""

    def is_taken_by(self, value: int, mask: int) -> bool | None:
        """Says whether a value takes this outcome once it is masked, or None if that is unknown."""
        test = self.test
        if self.is_switch:
            arms = dict(self._graph.cases_of[test.block])
            return bool(arms.get(value & mask, test.if_false) == self.arm)
        if not self.has_constant or test.relation >= len(_RELATIONS):
            return None
        return bool(_RELATIONS[test.relation](value & mask, test.constant) == self.side)

    def values(self, mask: int = -1) -> list[str]:
        """Describes the values that take this outcome, where only the mask's bits are tested."""
        test = self.test
        if self.is_switch:
            return [*map(format_number, self.cases), *["default"][: self.arm == test.if_false]]
        if self.keyword:
            return [as_c_string(self.keyword)]
        if not self.has_constant or test.relation >= len(_RELATIONS):
            return []
        if self.is_of_pointers:
            return ["NULL" if self.needs_equal else "not NULL"]
        if not self.is_equality:
            return [f"{_WORDS[Relation(test.relation)][not self.side]} {test.constant}"]
        if mask != -1 and not test.constant:
            return [f"{'without the' if self.needs_equal else 'the'} bit {mask % 2**64:#x}"]
        return [f"{'' if self.needs_equal else 'not '}{format_number(test.constant)}"]


def format_number(value: int, may_be_text: bool = True) -> str:
    """Writes a number as it would be in the source, and as text if it could stand for some."""
    unsigned = value % 2**32 if -(2**31) <= value < -(2**16) else value % 2**64
    if -(2**16) <= value < ord(" "):
        return str(value)
    text = unsigned.to_bytes(8, "little").rstrip(b"\0")
    if not (may_be_text and re.fullmatch(rb"[ -~]+", text)):
        return f"{unsigned:#x}" if unsigned > 0xFF else str(value)
    return f"{unsigned:#x} ({as_c_string(text)})" if text[1:] else f"{value} ('{text.decode()}')"


class Crashes:
    """Finds the unreached blocks from which every way ends in a crash, such as a failed assert."""

    def __init__(self, graph: SourceGraph, reach: Numbers) -> None:
        self._graph, self._reach = graph, reach
        self._crashes = graph.has_flag(BlockFlag.CRASHES)
        calls = graph.uses[graph.uses["is_call"] > 0]
        entries = graph.symbol_entries[calls["symbol"]]
        is_unreached = (entries >= 0) & (reach[entries] == 0)
        self._callees = Index(entries[is_unreached], calls["block"][is_unreached])
        self._known: dict[int, bool] = {}

    def is_certain(self, block: int, depth: int = 0) -> bool:
        """Says whether a run that gets to this block must crash."""
        if self._reach.item(block) or depth > _DEEPEST_CRASH:
            return False
        if block not in self._known:
            self._known[block] = False  # This is the answer within a loop.
            following = self._graph.successors_of[block]
            self._known[block] = (
                self._crashes.item(block)
                or any(self.is_certain(each, depth + 1) for each in self._callees[block])
                or (bool(following) and all(self.is_certain(each, depth + 1) for each in following))
            )
        return self._known[block]
