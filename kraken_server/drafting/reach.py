"""Keeps track of the library's lines that targets reach, and of those behind each function."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Set
from functools import cache

import numpy as np

from kraken_server.analysis.sampling import Line
from kraken_server.coverage.arrays import Digraph, Numbers, join
from kraken_server.coverage.source_graph import SourceGraph

# A line that a call could lead to counts for this much, beside one that it was seen to reach.
_POSSIBLE = 0.3
_THROWS = re.compile(r"__cxa_throw|_ZSt\d+__throw_(out_of_range|invalid_argument)")
_TAKES_PATH = re.compile(
    r"(f|fre|gz|dl)?open(at|dir)?(64)?|creat|l?stat(64)?|unlink|remove|rename|mkdir|"
    r"_Z.*(basic_[io]?fstream|basic_filebuf|filesystem).*"
)


class Reach:
    """The lines that the targets so far reach, and those that they could lead to."""

    def __init__(self, graph: SourceGraph, name_of: Callable[[str], str | None]) -> None:
        """`name_of` returns a file's path from the source root, or None if it is elsewhere."""
        self.seen: set[Line] = set()
        self._numbers = {name: number for number, name in enumerate(graph.symbols)}
        owners = graph.function_symbols[graph.blocks["function"]]
        uses, members = graph.uses, graph.members
        self._calls = Digraph(
            len(graph.symbols),
            (owners[uses["block"]], uses["symbol"]),
            (members["owner"], members["symbol"]),
        )
        files = [name_of(function.file) for function in graph.functions]
        self._symbols: dict[Line, int] = {
            (file, line): owners.item(block)
            for block, function, line in graph.lines.tolist()
            if (file := files[function])
        }
        symbols = np.array(list(self._symbols.values()), np.int64)
        self._sizes = np.bincount(symbols, minlength=len(graph.symbols))
        self._unseen = self._sizes.copy()
        self._is_claimed = np.zeros(len(graph.symbols), np.bool_)  # A target could get there.
        self._takes_path = np.array(
            [bool(_TAKES_PATH.fullmatch(s)) for s in graph.symbols], np.bool_
        )
        self._throws = np.array([bool(_THROWS.match(s)) for s in graph.symbols], np.bool_)
        self._behind = cache(self._search)

    @property
    def total(self) -> int:
        """The number of the library's lines."""
        return len(self._symbols)

    def count(self, lines: Set[Line]) -> int:
        """Returns how many of these lines are the library's."""
        return len(lines & self._symbols.keys())

    def size_behind(self, symbols: Iterable[str]) -> int:
        """Returns the number of lines that these functions could lead to."""
        return int(self._sizes[self._all_behind(symbols)].sum())

    def unseen_behind(self, symbol: str) -> int:
        """Returns how many of the lines that a function could lead to are not yet reached."""
        return int(self._unseen[self._behind(symbol)].sum())

    def may_throw(self, symbol: str) -> bool:
        """Says whether a function could lead to a `throw`."""
        return bool(self._throws[self._behind(symbol)].any())

    def may_use_files(self, symbol: str) -> bool:
        """Says whether a function could lead to one that takes a file's path."""
        return bool(self._takes_path[self._behind(symbol)].any())

    def gain(self, symbols: Iterable[str], lines: Set[Line]) -> float:
        """Returns what calls to these functions would add, given the lines that they reached."""
        behind = self._all_behind(symbols)
        possible = int(self._unseen[behind[~self._is_claimed[behind]]].sum())
        return len(lines - self.seen) + _POSSIBLE * possible

    def add(self, symbols: Iterable[str], lines: Set[Line]) -> None:
        """Notes that a target calls these functions, and has reached these lines."""
        self._is_claimed[self._all_behind(symbols)] = True
        counts: dict[int, int] = defaultdict(int)
        for line in (lines - self.seen) & self._symbols.keys():
            counts[self._symbols[line]] += 1
        self._unseen[list(counts)] -= np.array(list(counts.values()), np.int64)
        self.seen |= lines

    def _all_behind(self, symbols: Iterable[str]) -> Numbers:
        return np.unique(join(map(self._behind, symbols)))

    def _search(self, symbol: str) -> Numbers:
        # A constructor's two symbols have one body, which the graph has under the second.
        number = self._numbers.get(symbol, self._numbers.get(symbol.replace("C1E", "C2E"), -1))
        return join([self._calls.search(number)] if number >= 0 else [])
