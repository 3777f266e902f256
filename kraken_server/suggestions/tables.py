"""Finds tables of functions, such as an interpreter's built-ins, with rows that no run calls."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from kraken_server.coverage.arrays import Index, Numbers
from kraken_server.coverage.source_graph import SourceGraph

_LEAST_UNNAMED_ROWS = 2  # A single function pointer is no table.


class Row(NamedTuple):
    """A function in a table, and the string that stands beside it, if one does."""

    function: int
    name: bytes


class Table(NamedTuple):
    """A table that reached code uses, or the functions that one function registers by name."""

    name: str | None  # A table that is built by calls has none.
    block: int  # This reached block uses it.
    size: int
    uncalled: list[Row]


def find_tables(graph: SourceGraph, reach: Numbers) -> list[Table]:
    """Returns the tables that have functions which no input reaches."""
    uses, members = graph.uses[reach[graph.uses["block"]] > 0], graph.members
    members_of = Index(members[["symbol", "name", "is_row"]], members["owner"])
    direct = uses[np.isin(uses["symbol"], members["owner"])]
    users: dict[int, int] = dict(direct[["symbol", "block"]][::-1].tolist())
    found = []
    waiting = sorted(users)
    for table in waiting:
        rows = []
        for symbol, name, is_row in members_of[table]:
            if is_row:
                rows.append((symbol, name))
            elif symbol not in users:
                users[symbol] = users[table]
                waiting.append(symbol)
        found.append(_table(graph, reach, graph.symbols[table], users[table], rows))

    registered = defaultdict(list)
    for block, symbol, _, name in uses[uses["name"] >= 0].tolist():
        registered[graph.blocks["function"].item(block)].append((block, symbol, name))
    for calls in registered.values():
        found.append(_table(graph, reach, None, calls[0][0], [call[1:] for call in calls]))
    return [
        table
        for table in found
        if table.uncalled and (table.uncalled[0].name or table.size >= _LEAST_UNNAMED_ROWS)
    ]


def uncalled_names(graph: SourceGraph, reach: Numbers) -> list[bytes]:
    """Returns the names of the functions that no input reaches, in the tables that are used."""
    names = (row.name for table in find_tables(graph, reach) for row in table.uncalled)
    return list(filter(None, dict.fromkeys(names)))


def _table(
    graph: SourceGraph, reach: Numbers, name: str | None, block: int, rows: list[tuple[int, int]]
) -> Table:
    distinct = dict.fromkeys(row for row in rows if graph.symbol_entries[row[0]] >= 0)
    uncalled = [
        Row(graph.symbol_functions.item(symbol), graph.text(text))
        for symbol, text in distinct
        if not reach[graph.symbol_entries[symbol]]
    ]
    return Table(name, block, len(distinct), uncalled)
