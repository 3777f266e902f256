"""Stands in for the source graph of code that has none.

That is code from release 1.0's compilers, or from a compiler without Kraken's LLVM pass. Its
optimised blocks are taken for those of the source, and nothing is known about its values.
"""

from collections.abc import Sequence

from kraken_server.coverage.cfg import (
    Block,
    EdgeKind,
    Function,
    Scope,
    Trace,
    TracedFunction,
    clean_scope,
    key_of,
)
from kraken_server.coverage.sources import is_system_file
from kraken_server.coverage.units import FunctionRecord, Linkage, Relation, Unit


def as_unit(functions: Sequence[Function], unit_id: int) -> tuple[Unit, list[TracedFunction]]:
    """Returns a unit that has the functions' optimised blocks, and their ties to that unit."""
    unit = Unit(format=1)
    symbols: dict[str, int] = {}
    files: dict[str, int] = {}
    inlined: dict[Scope, int] = {}

    def add_function(scope: Scope, key: str, block_count: int) -> int:
        symbol = symbols.setdefault(key or f":{len(symbols)}", len(symbols))
        place = (files.setdefault(scope.file, len(files)), scope.line, len(unit.blocks) // 4)
        linkage = Linkage.EXPORTED if key == key_of(scope.name) else Linkage.PRIVATE
        unit.functions.append(FunctionRecord(symbol, scope.name, *place, block_count, linkage, []))
        return len(unit.functions) - 1

    traced = []
    for cfg, first_edge, first_region in functions:
        own, *others = scopes = list(map(clean_scope, cfg.scopes))
        numbers = [add_function(own, cfg.key, len(cfg.blocks))]
        for scope in others:
            if scope not in inlined:
                inlined[scope] = add_function(scope, "", 0)
            numbers.append(inlined[scope])
        is_users = [not is_system_file(scope.file) for scope in scopes]
        base = len(unit.blocks) // 4
        unit.lines += (base, numbers[0], own.line) if own.line else ()
        trace = Trace(1, edge_blocks=cfg.edge_blocks, region_blocks=cfg.region_blocks, unit=unit_id)
        for index, block in enumerate(cfg.blocks):
            _add_block(unit, block, base, numbers, is_users)
            for key in block.calls:
                unit.uses += (base + index, symbols.setdefault(key, len(symbols)), False, -1)
            following = block.successors[0] if len(block.successors) == 1 else -1
            trace.links += (block.dominator, following, EdgeKind.OWN)
            trace.proofs += (index, base + index)
            trace.branches += (base + index, -1, -1) if block.choice else ()
        traced.append(TracedFunction(trace, first_edge, first_region))
    unit.symbols, unit.files = list(symbols), list(files)
    return unit, traced


def _add_block(
    unit: Unit, block: Block, base: int, numbers: list[int], is_users: list[bool]
) -> None:
    """Adds a block's rows. Code from a system header counts for the function that called it."""
    number = len(unit.blocks) // 4
    tests = [place for place in block.choice if is_users[place[0]]]
    places = tests or [place for place in block.first if is_users[place[0]] and number > base]
    dominator = base + block.dominator if block.dominator >= 0 else -1
    unit.blocks += (numbers[places[0][0] if places else 0], dominator, -1, 0)
    for scope, line in block.lines:
        unit.lines += (number, numbers[scope], line)
    for successor in block.successors:
        unit.successors += (number, base + successor)
    if tests:
        unit.tests += (number, tests[0][1], 0, Relation.OTHER, 0, 0, -1, -1, -1, -1, -1)
