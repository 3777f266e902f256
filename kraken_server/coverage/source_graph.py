"""Joins the records of translation units into one graph of the project's source."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kraken_server.coverage.arrays import Arcs, Flags, Index, Numbers, Table, first_by, join
from kraken_server.coverage.cfg import Scope, clean_scope
from kraken_server.coverage.units import TABLES, BlockFlag, Linkage, Unit

_COLUMNS = {name: [each.partition(":")[::2] for each in TABLES[name].split()] for name in TABLES}
_TYPES = {name: np.dtype([(each, np.int64) for each, _ in _COLUMNS[name]]) for name in TABLES}


class SourceFunction(NamedTuple):
    """A function of the project."""

    name: str
    file: str  # as the compiler saw it
    line: int
    version: str  # the checksum of the file, or nothing
    symbol: int
    entry: int  # its first block, or -1 if only inlined copies of it are known
    linkage: Linkage
    parameters: list[str]


class Test(NamedTuple):
    """A row of the table of tests. coverage/units.py describes the columns."""

    block: int
    line: int
    column: int
    relation: int
    flags: int
    constant: int
    subject: int
    callee: int
    text: int
    if_true: int
    if_false: int


class SourceGraph:
    """The functions and blocks of some units, as they were before optimisation.

    A function that several units have, as from a header, is here once. The tables are those of
    coverage/units.py, with numbers that run through all units.
    """

    def __init__(self, units: Mapping[int, Unit]) -> None:
        self.functions: list[SourceFunction] = []
        self.symbols: list[str] = []
        self.texts: list[str] = []
        self.block_maps: dict[int, Numbers] = {}  # each unit's blocks, by the unit's id
        self.size = 0  # the number of blocks
        self.excluded = sum(unit.excluded for unit in units.values())
        self.has_bitcode = any(unit.has_bitcode for unit in units.values())
        self._aliases = {
            unit.symbols[alias]: unit.symbols[target]
            for unit in units.values()
            for alias, target in zip(unit.aliases[::2], unit.aliases[1::2], strict=True)
        }
        self._public: dict[str, int] = {}
        self._defined: set[int] = set()
        self._known: dict[object, int] = {}
        self._parts: dict[str, list[Table]] = defaultdict(list)
        self._near_calls: list[Arcs] = []
        for unit_id, unit in units.items():
            self.block_maps[unit_id] = self._add(unit)

        self.blocks, self.successors = self._table("blocks"), self._table("successors")
        self.lines, self.uses = self._table("lines"), self._table("uses")
        self.members, self.tests = self._table("members"), self._table("tests")
        self.cases, self.flows = self._table("cases"), self._table("flows")
        self.indirect_calls = self._table("indirect_calls")
        # This gives the function, or the part of one, in whose file each block is shown.
        self.homes, moved = self.blocks["function"].copy(), self._table("moved_blocks")
        self.homes[moved["block"]] = moved["function"]
        # These are the calls that could have been inlined: each block, and the callee's function.
        self.near_calls = tuple(join(each[side] for each in self._near_calls) for side in (0, 1))
        self.function_entries = np.array([each.entry for each in self.functions], np.int64)
        self.function_symbols = np.array([each.symbol for each in self.functions], np.int64)
        has_body = np.flatnonzero(self.function_entries >= 0)
        # This gives the function that each symbol names, or -1.
        self.symbol_functions = first_by(
            len(self.symbols), self.function_symbols[has_body], has_body, -1
        )
        self.symbol_entries = np.append(self.function_entries, -1)[self.symbol_functions]

    @cached_property
    def successors_of(self) -> Index:
        """The successors of each block."""
        return Index(self.successors["successor"], self.successors["block"])

    @cached_property
    def cases_of(self) -> Index:
        """The value and the arm of each case, by the block of its switch."""
        return Index(self.cases[["value", "arm"]], self.cases["block"])

    @cached_property
    def first_lines(self) -> Numbers:
        """The first line of each block, or 0."""
        own = self.lines[self.lines["function"] == self.homes[self.lines["block"]]]
        return first_by(self.size, own["block"], own["line"], 0)

    @cached_property
    def last_lines(self) -> Numbers:
        """The last line with code in each function."""
        last = np.zeros(len(self.functions), np.int64)
        np.maximum.at(last, self.lines["function"], self.lines["line"])
        return last

    def defined_symbols(self) -> set[str]:
        """Returns the symbols of the functions that other units can call."""
        public = (each for each in self.functions if each.linkage is not Linkage.PRIVATE)
        return {self.symbols[each.symbol] for each in public} | self._aliases.keys()

    def has_flag(self, flag: BlockFlag) -> Flags:
        """Says of each block whether it has this flag."""
        found: Flags = self.blocks["flags"] & int(flag) > 0
        return found

    def function_of(self, block: int) -> SourceFunction:
        """Returns the function that a block is in."""
        return self.functions[int(self.blocks["function"][block])]

    def home_of(self, block: int) -> SourceFunction:
        """Returns the function, or the part of one in another file, that a block ends in."""
        return self.functions[int(self.homes[block])]

    def past_empty(self, block: int) -> int:
        """Returns a block, or the one that it leads to if it only stands for a test's outcome."""
        _, _, following, flags = self.blocks.item(block)
        return int(following) if flags & BlockFlag.IS_EMPTY.value else block

    def text(self, number: int) -> bytes:
        """Returns one of the constant strings, or no bytes for -1."""
        return bytes.fromhex(self.texts[number]) if number >= 0 else b""

    def _table(self, name: str) -> Table:
        return np.concatenate([np.zeros(0, _TYPES[name]), *self._parts.pop(name, [])])

    def _new_symbol(self, name: str) -> int:
        self.symbols.append(name.removeprefix(":"))
        return len(self.symbols) - 1

    def _number_symbols(self, unit: Unit) -> list[int]:
        private: dict[str, int] = {}
        numbers = []
        for given in unit.symbols:
            name = self._aliases.get(given, given)
            known = private if name.startswith(":") else self._public
            if name not in known:
                known[name] = self._new_symbol(name)
            numbers.append(known[name])
        return numbers

    def _add(self, unit: Unit) -> Numbers:
        """Adds a unit's new functions and their rows, and returns the number of each block."""
        symbols = self._number_symbols(unit)
        functions, is_new = [], []
        for record in unit.functions:
            file, name = unit.files[record.file], unit.symbols[record.symbol]
            identity = (file, name, record.name, record.line, record.block_count)
            is_new.append(identity not in self._known)
            if is_new[-1]:
                if symbols[record.symbol] in self._defined:  # Each program has its own main().
                    symbols[record.symbol] = self._new_symbol(name)
                self._defined.add(symbols[record.symbol])
                self._known[identity] = len(self.functions)
                path, _, version = file.partition("\0")
                scope = clean_scope(Scope(record.name, path, record.line))
                place = (symbols[record.symbol], self.size if record.block_count else -1)
                self.functions.append(
                    SourceFunction(*scope, version, *place, record.linkage, record.parameters)
                )
                self.size += record.block_count
            functions.append(self._known[identity])
            symbols[record.symbol] = self.functions[functions[-1]].symbol

        counts = [record.block_count for record in unit.functions]
        shifts = [
            self.functions[number].entry - record.first_block
            for number, record in zip(functions, unit.functions, strict=True)
        ]
        maps = {
            "block": np.arange(sum(counts)) + np.repeat(np.array(shifts, np.int64), counts),
            "function": np.array(functions, np.int64),
            "symbol": np.array(symbols, np.int64),
            "text": np.arange(len(unit.texts)) + len(self.texts),
        }
        self.texts += unit.texts
        self._add_rows(unit, maps, np.repeat(np.array(is_new, np.bool_), counts))
        return maps["block"]

    def _add_rows(self, unit: Unit, maps: dict[str, Numbers], is_new_block: Flags) -> None:
        for name, columns in _COLUMNS.items():
            rows = np.array(getattr(unit, name), np.int64).view(_TYPES[name])
            if name == "blocks":
                rows = rows[is_new_block]
            elif name != "members":
                rows = rows[np.append(is_new_block, True)[np.maximum(rows["block"], -1)]]
            if name == "uses":
                own = np.array([each.symbol for each in unit.functions], np.int64)
                callees = first_by(len(unit.symbols), own, maps["function"], -1)[rows["symbol"]]
                is_near = (callees >= 0) & (rows["is_call"] > 0)
                self._near_calls.append((maps["block"][rows["block"][is_near]], callees[is_near]))
            if name == "flows":
                in_table = rows["block"] < -1
                rows["block"][in_table] = -2 - maps["symbol"][-2 - rows["block"][in_table]]
            for column, kind in columns:
                if kind:
                    values = rows[column]
                    values[values >= 0] = maps[kind][values[values >= 0]]
            self._parts[name].append(rows)
