"""Follows values through the code that inputs have reached, to see what a test depends on.

It goes by the flows that the LLVM pass has recorded. They ignore the order of statements, and all
objects of a struct count as one, so the answers are good guesses and not proofs.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kraken_server.coverage.arrays import Arcs, Digraph, Flags, Index, Numbers, flags_at, join
from kraken_server.coverage.source_graph import SourceGraph, Test
from kraken_server.coverage.units import FIRST_VARIABLE, OWN_ADDRESS, Origin, Passage

# glibc's headers rename getopt in strict POSIX mode, and gnulib renames its own copies.
OPTION_PARSER = re.compile(r"(?:rpl_|__posix_)?(?:getopt(?:_long(?:_only)?)?|argp_parse)")
_OPTION_VARIABLE = re.compile(r"(?:rpl_)?opt(?:arg|ind)")
_POSITION_BITS = 24
_LONGEST_WALK = 200  # in flows
_LONGEST_NEAR_WALK = 40


class Flow(NamedTuple):
    """An assignment to a holder."""

    block: int
    source: int  # a holder, or else an `Origin`
    value: int  # of a constant
    passage: int
    mask: int
    is_live: int  # Inputs have reached it.


class Assigned(NamedTuple):
    """A value that can arrive at a test."""

    block: int  # It is assigned here.
    value: int | None  # This is set if it is a constant that arrives unchanged, but for the mask.
    mask: int
    crossing: tuple[int, int] | None  # the block and the holder by which it leaves the harness


@dataclass
class FixedValues:
    """All that is assigned to a test's subject, where none of it depends on the input."""

    live: list[Assigned] = field(default_factory=list)  # constants, in reached code
    missed: list[Assigned] = field(default_factory=list)  # anything, in code that is not reached
    is_unset: bool = False  # It may be a field that keeps the zero that it was allocated with.


@dataclass
class NearSources:
    """What a test's subject is computed from, within its function and those that it calls."""

    names: set[str] = field(default_factory=set)  # of outside functions, variables and structs
    origins: set[int] = field(default_factory=set)
    has_parameter: bool = False
    failures: list[Assigned] = field(default_factory=list)  # null or negative, in unreached code


class Values:
    """The flows of a source graph, given which of its blocks are reached."""

    def __init__(self, graph: SourceGraph, reach: Numbers) -> None:
        self._graph, flows = graph, graph.flows
        is_reached = reach > 0
        used = graph.uses["symbol"][is_reached[graph.uses["block"]]]
        members = Digraph(len(graph.symbols), (graph.members["owner"], graph.members["symbol"]))
        self.is_used = members.closure(flags_at(len(graph.symbols), used))  # by symbol
        # This is indexed by a flow's `block`, so its negative indexes are those of the tables.
        self._is_live: Flags = np.concatenate([is_reached, self.is_used[::-1], [True]])[
            flows["block"]
        ]

        has_holder = flows["from_symbol"] >= 0
        calls = graph.indirect_calls
        ends = _key(flows["symbol"], flows["position"])
        starts = _key(flows["from_symbol"], flows["from_position"])[has_holder]
        pointers = _key(calls["symbol"], calls["position"])
        self._keys, numbers = np.unique(join([ends, starts, pointers]), return_inverse=True)
        self.size = len(self._keys)
        self._ends, starts, self.pointers = np.split(numbers, [len(ends), len(ends) + len(starts)])
        self._sources = flows["from_symbol"].copy()
        self._sources[has_holder] = starts
        # These two describe each holder.
        self.symbols: Numbers = self._keys >> _POSITION_BITS
        self.positions: Numbers = self._keys % (1 << _POSITION_BITS) + OWN_ADDRESS

    def pointer_arcs(self) -> tuple[Arcs, Numbers]:
        """Returns arcs from function pointers back to what was assigned to them, and the ends.

        Each end is the holder that stands for a function's address.
        """
        is_address = self.positions == OWN_ADDRESS
        copies = self._is_live & (self._graph.flows["passage"] == Passage.COPIED.value)
        starts, ends = self._sources[copies], self._ends[copies]
        is_pointer = Digraph(self.size, (starts, ends)).closure(is_address)
        kept = (starts >= 0) & is_pointer[np.maximum(starts, 0)]
        return (ends[kept], starts[kept]), np.flatnonzero(is_address)

    def subjects(self, blocks: Numbers, positions: Numbers) -> Numbers:
        """Returns the holder that each test is about, or -1, given its block and its `subject`."""
        symbols = self._graph.function_symbols[self._graph.blocks["function"][blocks]]
        keys = _key(symbols, positions)
        found = self._keys.searchsorted(keys)
        return np.where((np.append(self._keys, -1)[found] == keys) & (positions >= 0), found, -1)

    @cached_property
    def from_arguments(self) -> Flags:
        """Whether each holder gets values from the command line."""
        return self._live.closure(self._is_argument)

    @cached_property
    def varies(self) -> Flags:
        """Whether each holder may get a value that is neither constant nor a program's argument."""
        graph, sources, live = self._graph, self._sources, self._is_live
        is_read = graph.flows["passage"] == Passage.READ_THROUGH.value
        is_read &= ~((sources >= 0) & self.from_arguments[np.maximum(sources, 0)])
        is_open = flags_at(self.size, self._ends[live & (is_read | (sources < Origin.CONSTANT))])
        # What is passed through a function pointer is not recorded.
        taken = join([graph.uses["symbol"][graph.uses["is_call"] == 0], graph.members["symbol"]])
        is_taken = flags_at(len(graph.symbols), taken) & (graph.symbol_functions >= 0)
        is_open |= is_taken[self.symbols] & (self.positions > 0) & (self.positions < FIRST_VARIABLE)
        is_explained = flags_at(self.size, self._ends[live]) | (self.positions == OWN_ADDRESS)
        is_open |= ~is_explained & ~(self._is_field & flags_at(self.size, self._ends))
        return self._live.closure(is_open & ~self._is_argument)

    def fixed_values(self, subject: int, is_harness: Callable[[int], bool]) -> FixedValues | None:
        """Returns what is assigned to a holder that does not vary, or None if that is too much."""
        found, seen, left = FixedValues(), {subject}, _LONGEST_WALK
        waiting: list[tuple[int, bool, int, tuple[int, int] | None]] = [(subject, True, -1, None)]
        for holder, was_exact, outer_mask, outer_crossing in waiting:
            flows = self._flows_into(holder)
            if (left := left - len(flows)) < 0:
                return None
            position = self.positions.item(holder)
            found.is_unset |= position != OWN_ADDRESS and not any(each.is_live for each in flows)
            for flow in flows:
                is_exact, mask = was_exact and not flow.passage, outer_mask & flow.mask
                if flow.source == holder or not mask:  # As in `flags |= BIT`, or other bits.
                    continue
                crossing = outer_crossing
                is_shared = 0 < position < FIRST_VARIABLE or not self._is_in_function(holder)
                if not crossing and is_shared and flow.block >= 0 and is_harness(flow.block):
                    crossing = (flow.block, holder)
                value = flow.value if is_exact and flow.source == Origin.CONSTANT else None
                if not flow.is_live:
                    found.missed.append(Assigned(flow.block, value, mask, None))
                elif flow.source < 0 or self.positions.item(flow.source) == OWN_ADDRESS:
                    found.live.append(Assigned(flow.block, value, mask, crossing))
                elif flow.source not in seen:
                    seen.add(flow.source)
                    waiting.append((flow.source, is_exact, mask, crossing))
        return found

    def awaited(self, subject: int) -> tuple[int, ...]:
        """Returns the blocks that work out a test's subject, if no input has reached them."""
        flows = self._flows_into(subject)
        return () if any(flow.is_live for flow in flows) else tuple(flow.block for flow in flows)

    def near_sources(self, test: Test, subject: int) -> NearSources:
        """Follows a subject through variables, results, and fields that its function sets."""
        graph, found, seen = self._graph, NearSources(), {subject}
        functions, waiting, left = graph.blocks["function"], [subject], _LONGEST_NEAR_WALK
        for holder in waiting:
            position, is_in_function = self.positions.item(holder), self._is_in_function(holder)
            if is_in_function and 0 < position < FIRST_VARIABLE:
                found.has_parameter = True
                continue
            if not is_in_function or not position:
                found.names.add(graph.symbols[self.symbols.item(holder)])
            if left < 0:
                continue
            flows = self._flows_into(holder)
            left -= len(flows)
            for flow in flows[:_LONGEST_NEAR_WALK]:
                is_near = flow.block >= 0 and functions[flow.block] == functions[test.block]
                if not (is_in_function or is_near):
                    continue
                if not flow.is_live:
                    if flow.source == Origin.CONSTANT and flow.value <= 0 and not flow.passage:
                        found.failures.append(Assigned(flow.block, flow.value, -1, None))
                elif flow.source < 0:
                    found.origins.add(flow.source)
                elif flow.source not in seen:
                    seen.add(flow.source)
                    waiting.append(flow.source)
        return found

    def _is_in_function(self, holder: int) -> bool:
        return bool(self._graph.symbol_functions.item(self.symbols.item(holder)) >= 0)

    def _flows_into(self, holder: int) -> list[Flow]:
        return list(map(Flow._make, self._index[holder][: _LONGEST_WALK + 1]))

    @cached_property
    def _index(self) -> Index:
        flows = self._graph.flows
        columns = (flows["block"], self._sources, flows["from_position"], flows["passage"])
        return Index(np.column_stack([*columns, flows["mask"], self._is_live]), self._ends)

    @cached_property
    def _live(self) -> Digraph:
        return Digraph(self.size, (self._sources[self._is_live], self._ends[self._is_live]))

    @cached_property
    def _is_field(self) -> Flags:
        return np.array([name[:1] == "%" for name in self._graph.symbols], np.bool_)[self.symbols]

    @cached_property
    def _is_argument(self) -> Flags:
        is_main, is_parser = np.zeros((2, len(self._graph.symbols)), np.bool_)
        for symbol, name in enumerate(self._graph.symbols):
            if name == "main":
                is_main[symbol] = True
            elif "opt" in name or "argp" in name:
                is_parser[symbol] = bool(
                    OPTION_PARSER.fullmatch(name) or _OPTION_VARIABLE.fullmatch(name)
                )
        found: Flags = is_main[self.symbols] & np.isin(self.positions, (1, 2))
        found |= is_parser[self.symbols] & (self.positions == 0)
        return found


def _key(symbols: Numbers, positions: Numbers) -> Numbers:
    return symbols << _POSITION_BITS | positions - OWN_ADDRESS
