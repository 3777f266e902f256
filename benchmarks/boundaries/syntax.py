"""Reads clang's syntax tree, in the form that `-ast-dump=json` gives it."""

import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.work import BuildError

Node = dict[str, Any]

_WRAPPERS = ("ParenExpr", "ImplicitCastExpr", "CStyleCastExpr", "ConstantExpr")
_DECLARATION_END = re.compile(rb"\n    \},?\n")  # Those at the top level are indented by four.
_CHUNK_BYTES = 1 << 22


def declarations(source: Path) -> Iterator[Node]:
    """Yields the top-level declarations one at a time, since a whole tree can take gigabytes."""
    command = ["clang", "-w", "-fsyntax-only", "-Xclang", "-ast-dump=json", str(source)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as clang:
        assert clang.stdout
        while clang.stdout.readline() not in (b'  "inner": [\n', b""):
            pass
        rest = b""
        while chunk := clang.stdout.read(_CHUNK_BYTES):
            *texts, rest = _DECLARATION_END.split(rest + chunk)
            yield from (json.loads(text + b"}") for text in texts)
    if clang.returncode:
        raise BuildError(f"clang cannot parse {source}.")


def children(node: Node) -> list[Node]:
    """Returns a node's children. Those of an initialiser with gaps have a key of their own."""
    return [child for child in node.get("inner") or node.get("array_filler", []) if child]


def walk(top: Node) -> Iterator[Node]:
    waiting = [top]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(children(node))


def unwrap(node: Node) -> Node:
    """Returns the expression inside any parentheses and casts."""
    while node["kind"] in _WRAPPERS:
        node = children(node)[0]
    return node


def span(node: Node) -> tuple[int, int]:
    """Returns the offsets of a node's start and end, in source that has no macros."""
    first, last = node["range"]["begin"], node["range"]["end"]
    return first["offset"], last["offset"] + last["tokLen"]


def type_of(node: Node) -> str:
    """Returns an expression's type, with a typedef's name replaced by what it stands for."""
    return str(node["type"].get("desugaredQualType", node["type"]["qualType"]))


def name_of(node: Node) -> str:
    """Returns the name of a variable, function or member, or "" for any other expression."""
    node = unwrap(node)
    return str(node.get("referencedDecl", node).get("name", ""))


def is_variable(node: Node) -> bool:
    return node.get("referencedDecl", {}).get("kind") in ("VarDecl", "ParmVarDecl")


def variables(node: Node) -> set[str]:
    """Returns the variables that an expression computes with. `a->b[i]` counts as `*b` alone."""
    node = unwrap(node)
    match node["kind"]:
        case "DeclRefExpr":
            return {name_of(node)} if is_variable(node) else set()
        case "MemberExpr":
            return {name_of(node)}
        case "ArraySubscriptExpr":
            return {f"*{name}" for name in variables(children(node)[0])}
        case "UnaryOperator" if node["opcode"] == "*":
            return {f"*{name}" for name in variables(children(node)[0])}
        case "UnaryExprOrTypeTraitExpr":  # This is sizeof.
            return set()
        case "CallExpr":
            return {f"{name_of(children(node)[0])}()"}
    return {name for child in children(node) for name in variables(child)}


def references(declaration: Node) -> set[str]:
    """Returns the names that a function's body or a variable's initialiser mentions."""
    return {name_of(node) for node in walk(declaration) if node["kind"] == "DeclRefExpr"}
