"""Adds probes to a module's syntax tree: a counter for each statement and each short branch.

Only code within functions is counted, because the rest runs once, before any input. Kraken runs
this on the same source to learn the line of each counter.
"""

from __future__ import annotations

import ast
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

# These name the built-in functions of executor/python/probes.c.
COUNT, WATCH = "__kraken_count__", "__kraken_watch__"

Node = TypeVar("Node", bound=ast.AST)

_DEEPEST = 10_000  # calls
_LONGEST_TOKEN = 32
_PATTERN_WORD = re.compile(
    rb"\\[A-Za-z0-9]|\[[^\]]*\]|\(\?P?<\w+>|\(\?.|((?:\\\W|[^\\\[\](){}|?*+^$.])+)"
)
# Their values are text to the compiler, or differ between versions of Python.
_UNTOUCHED_NODES = ("JoinedStr", "TemplateStr", "TypeAlias")
_UNTOUCHED_FIELDS = ("annotation", "returns", "pattern", "type_params")


class Test(Enum):
    """What a comparison asks of its first operand."""

    EQUAL = auto()
    BELOW = auto()  # The outcome changes between the second operand less one, and itself.
    ABOVE = auto()
    IN = auto()
    PREFIX = auto()
    SUFFIX = auto()


_TESTS: dict[object, Test] = {
    **dict.fromkeys((ast.Eq, ast.NotEq), Test.EQUAL),
    **dict.fromkeys((ast.Lt, ast.GtE), Test.BELOW),
    **dict.fromkeys((ast.Gt, ast.LtE), Test.ABOVE),
    **dict.fromkeys((ast.In, ast.NotIn), Test.IN),
    "startswith": Test.PREFIX,
    "endswith": Test.SUFFIX,
}


class Site(NamedTuple):
    """A comparison."""

    test: Test
    constant: tuple[object, ...]  # This holds the second operand, if that is a literal.


class Function(NamedTuple):
    """A function with its counters, of which the first is its entry's."""

    scopes: list[str]  # its own name, after those of the classes and functions around it
    line: int
    lines: list[int]  # Each counter has a line, or 0 if it only stands for a branch.
    numbers: list[ast.Constant]  # These are the arguments of its probes.


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Makes room to walk a tree in which each `elif` or `+` of a long chain is another level."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _DEEPEST))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


class Probes:
    """A module's tree with probes in it. They get their numbers from `place`."""

    def __init__(self, source: bytes, path: str) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self.tree = ast.parse(source, path)
        self.functions: list[Function] = []
        self.sites: list[Site] = []
        self.tokens: set[bytes] = set()
        self._operands: list[ast.Constant] = []
        self._scopes: list[str] = []
        self._function: Function | None = None
        self._is_message = False
        with deep_recursion():
            self._visit(self.tree)

    def place(self, first_edge: int, first_site: int) -> None:
        """Numbers the probes. An edge's probe is given one more than its number."""
        numbers = (number for function in self.functions for number in function.numbers)
        for edge, number in enumerate(numbers, first_edge + 1):
            number.value = edge
        for operand in self._operands:
            assert isinstance(operand.value, int)
            operand.value += 2 * first_site

    # Walking the tree

    def _visit(self, node: Any) -> Any:
        kind = type(node).__name__
        if kind in _UNTOUCHED_NODES:
            return node
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            return self._visit_scope(node)
        if isinstance(node, ast.Constant):
            self._add_tokens(node.value)
            return node
        was_message = self._is_message
        self._is_message |= isinstance(node, ast.Raise)
        for name in node._fields:
            value = getattr(node, name, None)
            if name in _UNTOUCHED_FIELDS:
                continue
            if isinstance(value, ast.AST):
                setattr(node, name, self._visit(value))
            elif isinstance(value, list) and value and isinstance(value[0], ast.stmt):
                setattr(node, name, self._visit_block(value))
            elif isinstance(value, list):
                value[:] = [self._visit(v) if isinstance(v, ast.AST) else v for v in value]
        self._is_message = was_message
        if self._function:
            self._add_branches(node)
            self._add_comparison(node)
        return node

    def _visit_scope(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> ast.AST:
        outer = self._function
        self._scopes.append(node.name)
        self._function = None
        if not isinstance(node, ast.ClassDef):
            self._function = Function([*self._scopes], node.lineno, [], [])
        node.body = self._visit_block(node.body)
        if self._function and self._function.lines:
            self.functions.append(self._function)
        self._scopes.pop()
        self._function = outer
        return node

    def _visit_block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        """Nearly any statement can raise an exception, so each one has a counter of its own."""
        block: list[ast.stmt] = []
        for each in statements:
            is_docstring = isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant)
            if is_docstring or isinstance(each, (ast.Global, ast.Nonlocal)):
                block.append(each)
                continue
            if self._function:
                block.append(_at(each, ast.Expr(self._counter(each, each.lineno))))
            block.append(self._visit(each))
        return block

    # Counters

    def _counter(self, place: ast.AST, line: int = 0) -> ast.expr:
        assert self._function
        self._function.lines.append(line)
        self._function.numbers.append(number := _at(place, ast.Constant(0)))
        return _call(place, COUNT, number)

    def _counted(self, value: ast.expr) -> ast.expr:
        return _at(value, ast.BoolOp(ast.And(), [self._counter(value), value]))

    def _add_branches(self, node: ast.AST) -> None:
        if isinstance(node, ast.If) and not node.orelse:
            node.orelse = [_at(node, ast.Expr(self._counter(node)))]
        elif isinstance(node, ast.IfExp):
            node.body, node.orelse = self._counted(node.body), self._counted(node.orelse)
        elif isinstance(node, ast.BoolOp):
            node.values[1:] = map(self._counted, node.values[1:])
        elif isinstance(node, ast.comprehension):
            node.ifs.append(self._counter(node.iter))

    # Comparisons

    def _add_comparison(self, node: Any) -> None:
        if isinstance(node, ast.Compare) and type(node.ops[0]) in _TESTS:
            test = _TESTS[type(node.ops[0])]
            node.left, node.comparators[0] = self._watched(test, node.left, node.comparators[0])
        elif isinstance(node, ast.Call) and isinstance(method := node.func, ast.Attribute):
            if method.attr in _TESTS and node.args and not isinstance(node.args[0], ast.Starred):
                test = _TESTS[method.attr]
                method.value, node.args[0] = self._watched(test, method.value, node.args[0])
        elif type(node).__name__ == "Match":
            patterns = (each for case in node.cases for each in ast.walk(case.pattern))
            literals: list[ast.expr] = [p for p in patterns if isinstance(p, ast.Constant)]
            node.subject = self._watched(Test.IN, node.subject, ast.Tuple(literals, ast.Load()))[0]

    def _watched(self, test: Test, left: ast.expr, right: ast.expr) -> tuple[ast.expr, ast.expr]:
        """Returns the operands, each passed through a probe unless it is the second and literal."""
        members = right.elts if isinstance(right, (ast.Tuple, ast.List, ast.Set)) else None
        constant: tuple[object, ...] = ()
        if isinstance(right, ast.Constant):
            constant = (right.value,)
        elif members is not None and all(isinstance(each, ast.Constant) for each in members):
            constant = (tuple(map(ast.literal_eval, members)),)

        def probe(value: ast.expr, side: int) -> ast.expr:
            self._operands.append(number := _at(value, ast.Constant(2 * len(self.sites) + side)))
            return _call(value, WATCH, value, number)

        operands = probe(left, 0), right if constant else probe(right, 1)
        self.sites.append(Site(test, constant))
        return operands

    def _add_tokens(self, value: object) -> None:
        """Takes a short literal as a token, and the words of one that may be a pattern."""
        if isinstance(value, str):
            value = value.encode(errors="replace")
        if self._is_message or not isinstance(value, bytes):
            return
        words = [value]
        if re.search(rb"[\\|]|\(\?", value):
            words += (re.sub(rb"\\(.)", rb"\1", each) for each in _PATTERN_WORD.findall(value))
        self.tokens.update(w for w in words if 0 < len(w) <= _LONGEST_TOKEN and w.count(b" ") < 2)


def _at(place: ast.AST, node: Node) -> Node:
    return ast.copy_location(node, place)


def _call(place: ast.AST, name: str, *arguments: ast.expr) -> ast.expr:
    return _at(place, ast.Call(_at(place, ast.Name(name, ast.Load())), list(arguments), []))
