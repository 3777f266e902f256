"""The record that Kraken's LLVM pass makes of each translation unit, before it is optimised.

The section `__kraken_units` holds one JSON object for each unit. Its tables are flat arrays of
integers, with the columns that are listed here. A column that refers to nothing has -1. Targets
built by older releases must stay readable, so a format may only gain keys.
"""

from enum import IntEnum, IntFlag

import msgspec


class BlockFlag(IntFlag):
    """Facts about a block of the source."""

    CRASHES = 1  # It aborts, or writes to a null pointer.
    IS_EMPTY = 2  # It only stands for an outcome of a test, such as a missing `else`.
    ALWAYS_GOES_ON = 4  # It calls nothing, and has one successor.


class TestFlag(IntFlag):
    """Facts about a test."""

    HAS_CONSTANT = 1
    OF_POINTERS = 2


class Linkage(IntEnum):
    """Who can call a function."""

    PRIVATE = 0  # It is static or inline.
    HIDDEN = 1  # Other units can, but a shared library would not export it.
    EXPORTED = 2


class Relation(IntEnum):
    """How a test compares its subject with its constant, or with its other operand."""

    EQUAL = 0
    UNEQUAL = 1
    LESS = 2
    AT_MOST = 3
    GREATER = 4
    AT_LEAST = 5
    SWITCH = 6
    OTHER = 7


class Origin(IntEnum):
    """Where a value comes from, if not from a holder."""

    CONSTANT = -1  # The flow's `from_position` is its value.
    UNKNOWN = -2
    MIXING = -3  # It is the kind of arithmetic that hashes do.
    ADDRESS = -4  # It is a pointer that is used as a number.


class Passage(IntEnum):
    """What happens to a value as it flows."""

    COPIED = 0
    CHANGED = 1
    READ_THROUGH = 2  # It is a pointer, and what it points to flows on.


# A holder of values is a symbol and a position. For a function, position 0 is its result, and its
# parameters follow. For a struct, whose symbol starts with %, the position is that of a field.
OWN_ADDRESS = -1
FIRST_VARIABLE = 256

# Each column is a plain number, or refers to a block, a function, a symbol or a text of the unit.
TABLES = {
    # `next` is where every run goes after the block and its branches, if it goes on at all.
    "blocks": "function:function dominator:block next:block flags",
    "successors": "block:block successor:block",
    "lines": "block:block function:function line",
    # A block calls a symbol, or takes its address. `name` is a string that is passed beside it.
    "uses": "block:block symbol:symbol is_call name:text",
    # A table leads to a symbol, and so may a function that is not measured. A row may be named.
    "members": "owner:symbol symbol:symbol name:text is_row",
    # `subject` is a holder of the block's function. `callee` and `text` are set if the test is of
    # a call's result, and that call has a constant string. A switch has its default as `if_false`.
    "tests": "block:block line column relation flags constant subject callee:symbol text:text "
    "if_true:block if_false:block",
    "cases": "block:block value arm:block",
    # A flow is an assignment, an argument or a `return`. Only the bits in `mask` arrive. For a
    # variable's first value, `block` is -1. For an entry of a table, it is -2 - the table's symbol.
    "flows": "block:block symbol:symbol position from_symbol:symbol from_position passage mask",
    "indirect_calls": "block:block symbol:symbol position",
    # `#line` or `#include` can put part of a function in another file. Such a part is listed as a
    # function with no blocks. These blocks end in one.
    "moved_blocks": "block:block function:function",
}


class FunctionRecord(msgspec.Struct, array_like=True, gc=False):
    """A function of the user's. Its blocks are numbered in a row, from its entry on."""

    symbol: int
    name: str
    file: int
    line: int
    first_block: int
    block_count: int
    linkage: Linkage
    parameters: list[str]


class Unit(msgspec.Struct, gc=False):
    """One translation unit."""

    format: int
    excluded: int = 0  # So many of the user's functions are not instrumented.
    has_bitcode: bool = False  # This stands for an archive whose units could not be read.
    files: list[str] = []  # Each is a path, and then a null and a checksum if there is one.
    symbols: list[str] = []  # A name starts with a colon if it is private to the unit.
    texts: list[str] = []  # These are in hexadecimal.
    functions: list[FunctionRecord] = []
    aliases: list[int] = []  # Each symbol is followed by the one that it stands for.
    blocks: list[int] = []
    successors: list[int] = []
    lines: list[int] = []
    uses: list[int] = []
    members: list[int] = []
    tests: list[int] = []
    cases: list[int] = []
    flows: list[int] = []
    indirect_calls: list[int] = []
    moved_blocks: list[int] = []


class UnitFiles(msgspec.Struct, gc=False):
    """A view of a unit that decodes only its files, for speed."""

    files: list[str] = []
