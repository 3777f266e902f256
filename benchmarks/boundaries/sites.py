"""Finds the index, length and range checks of a C function, in clang's syntax tree.

A site is a `<`, `<=`, `>` or `>=` of integers or pointers, in the condition of an `if` that:

- rejects: its body ends by giving up, with a constant result, a `goto` or a call that never
  returns;
- guards: its body uses the smaller operand as an index, a pointer or the length of a copy; or
- protects: the statement after it uses the larger operand in one of those ways.

The fault at a site lets through one more value: the first that the real check keeps out.
Loops' conditions are not sites. Nor are comparisons with zero, since most of them test a status.
"""

from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from benchmarks.boundaries.syntax import (
    Node,
    children,
    is_variable,
    name_of,
    span,
    type_of,
    unwrap,
    variables,
    walk,
)

# This is the left operand minus the right, when the comparison is only just false, and just true.
_OFFSETS = {"<": (0, -1), "<=": (1, 0), ">": (0, 1), ">=": (-1, 0)}
_SIGNED = ("int", "long", "long long")
_INTEGERS = (*_SIGNED, *(f"unsigned {name}" for name in _SIGNED))
_BYTE_POINTER = "const char *"
_TAKE_A_LENGTH = ("memcpy", "memmove", "memset", "memcmp", "strncpy", "strncmp")
# libjpeg reports errors through this member. It never returns, but its type does not say so.
_ERROR_HANDLER = "*error_exit"


class Site(NamedTuple):
    """A comparison. Its four positions are offsets in the preprocessed file."""

    function: str
    role: str
    start: int
    left_end: int
    right_start: int
    end: int
    operator: str
    type: str  # The operands are compared as this type.
    offset: int  # The fault is triggered when the left operand minus the right is this.


def find_sites(function: Node) -> list[Site]:
    """Returns the function's sites, in the order of the source."""
    following: dict[str, Node | None] = {}
    sites: dict[int, Site] = {}
    for node in walk(function):
        if node["kind"] == "CompoundStmt":
            statements = children(node)
            following |= zip_longest((each["id"] for each in statements), statements[1:])
        elif node["kind"] == "IfStmt":
            for comparison, role, outcome in _checks(node, following.get(node["id"])):
                if site := _site(function["name"], comparison, role, outcome):
                    sites.setdefault(site.left_end, site)
    return sorted(sites.values(), key=lambda site: site.start)


def _checks(statement: Node, following: Node | None) -> Iterator[tuple[Node, str, bool]]:
    """Yields comparisons, each with its role and the outcome by which it keeps a value out."""
    condition, body, *_ = children(statement)
    for comparison, outcome in _deciding(condition, False):
        if _larger_operand(comparison, outcome) & _accessed_with(body):
            yield comparison, "guards", outcome
    for comparison, outcome in _deciding(condition, True):
        # A body that computes with the operands is a fast path, even if it ends by returning.
        if _gives_up(body) and variables(comparison).isdisjoint(variables(body)):
            yield comparison, "rejects", outcome
        elif following and _larger_operand(comparison, outcome) & _accessed_with(following):
            yield comparison, "protects", outcome


def _deciding(condition: Node, value: bool) -> Iterator[tuple[Node, bool]]:
    """Yields each comparison, with its outcome, that settles the condition as `value` at once."""
    node = unwrap(condition)
    operator, operands = node.get("opcode"), children(node)
    if operator in _OFFSETS:
        yield node, value
    elif operator == "!":
        yield from _deciding(operands[0], not value)
    elif operator in ("&&", "||"):
        if value == (operator == "||"):
            yield from _deciding(operands[0], value)
        yield from _deciding(operands[1], value)
    elif operator == "!=" and _is_zero(operands[1]):
        yield from _deciding(operands[0], value)
    elif node["kind"] == "CallExpr" and name_of(operands[0]) == "__builtin_expect":
        yield from _deciding(operands[1], value)


def _larger_operand(comparison: Node, outcome: bool) -> set[str]:
    """Returns the variables of the operand that is too large when the comparison has `outcome`."""
    left, right = children(comparison)
    return variables(left if comparison["opcode"].startswith(">") == outcome else right)


def _accessed_with(statement: Node) -> set[str]:
    """Returns the variables that the statement uses as an index, a pointer or a copy's length."""
    names: set[str] = set()
    for node in walk(statement):
        if node["kind"] == "ArraySubscriptExpr":
            base, index = children(node)
            names |= variables(index) or variables(base)
        elif node["kind"] == "UnaryOperator" and node["opcode"] == "*":
            names |= variables(children(node)[0])
        elif node["kind"] == "CallExpr" and name_of(children(node)[0]) in _TAKE_A_LENGTH:
            names |= variables(children(node)[-1])
    return names


def _gives_up(statement: Node) -> bool:
    """Tells whether the statement ends by giving up. To return a variable is not to give up."""
    node = unwrap(statement)
    parts = [part for part in children(node) if part["kind"] != "NullStmt"]
    if node["kind"] == "CompoundStmt" or node.get("opcode") == ",":
        return bool(parts) and _gives_up(parts[-1])
    if node["kind"] == "DoStmt":  # This is how a macro wraps several statements.
        return _is_zero(parts[-1]) and _gives_up(parts[0])
    if node["kind"] == "CallExpr":
        return "noreturn" in type_of(parts[0]) or _ERROR_HANDLER in variables(parts[0])
    if node["kind"] == "ReturnStmt":
        return not any(map(is_variable, walk(node)))
    return bool(node["kind"] == "GotoStmt")


def _site(function: str, comparison: Node, role: str, outcome: bool) -> Site | None:
    left, right = children(comparison)
    if _is_zero(left) or _is_zero(right) or not variables(comparison):
        return None
    if (kind := type_of(left)) not in _INTEGERS:
        if not _points_to_bytes(kind):
            return None
        kind = _BYTE_POINTER
    operator = comparison["opcode"]
    offset = _OFFSETS[operator][outcome]
    return Site(function, role, *span(left), *span(right), operator, kind, offset)


def _points_to_bytes(kind: str) -> bool:
    """Pointers to anything larger are left out, since their boundary is not one byte away."""
    words = [word for word in kind.split() if word not in ("const", "unsigned", "signed")]
    return words[1:] == ["*"] and words[0] in ("char", "uint8_t", "u8", "xmlChar", "png_byte")


def _is_zero(node: Node) -> bool:
    return (unwrap(node)["kind"], unwrap(node).get("value")) == ("IntegerLiteral", "0")
