"""Answers questions about the structure of a C or C++ file, which tree-sitter parses.

It is needed only for lines that have no instructions of their own. Lines are numbered from 1.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import tree_sitter_c
import tree_sitter_cpp
from tree_sitter import Language, Node, Parser, Tree

from kraken_server.coverage.sources import without_comments

_BRANCHES = ("preproc_if", "preproc_ifdef", "preproc_elif", "preproc_elifdef", "preproc_else")
_LISTS = ("compound_statement", "case_statement", "translation_unit", "ERROR", *_BRANCHES)
_STRAIGHT = ("expression_statement", "declaration")
_NAMED = ("preproc_def", "preproc_function_def", "enumerator", "alias_declaration")
_DECLARATIONS = ("declaration", "field_declaration", "type_definition")
_BODIES = ("body", "consequence", "alternative")


class Function(NamedTuple):
    """A function's definition in the source."""

    name: str
    lines: range


class Declared(NamedTuple):
    """The names that a line helps to define, such as a macro's, a table's or a field's."""

    names: list[str]
    is_private: bool  # Other files cannot see them, unless they include this one.


class Syntax:
    """One file's text, its code without comments, and its syntax tree."""

    def __init__(self, path: str, lines: list[str]) -> None:
        self.lines = lines
        self.code = without_comments(lines)
        self._grammar = tree_sitter_c if path.endswith(".c") else tree_sitter_cpp

    @cached_property
    def _tree(self) -> Tree:
        parser = Parser(Language(self._grammar.language()))
        return parser.parse("\n".join(self.code).encode())

    def function_at(self, line: int) -> Function | None:
        """Returns the innermost function that a line is part of."""
        for node in self._nodes_at(line):
            if node.type == "function_definition":
                return Function(_name_in(node.child_by_field_name("declarator")), _lines_of(node))
        return None

    def branch_at(self, line: int) -> range | None:
        """Returns the lines of the innermost branch of an `#if` that holds a line."""
        for node in self._nodes_at(line):
            if node.type in _BRANCHES:
                lines, other = _lines_of(node), node.child_by_field_name("alternative")
                return range(lines.start, _lines_of(other).start) if other else lines
        return None

    def declared_at(self, line: int) -> Declared | None:
        """Returns what a line defines. A statement or a function's prototype defines nothing."""
        for node in self._nodes_at(line):
            if node.type in _NAMED:
                # A macro without a value only guards a header, or switches code on.
                is_flag = node.type == "preproc_def" and not node.child_by_field_name("value")
                name = _name_in(node.child_by_field_name("name"))
                return None if is_flag else Declared([name], is_private=True)
            if node.type in _DECLARATIONS:
                declarators = node.children_by_field_name("declarator")
                names = [_name_in(each) for each in declarators if not _is_prototype(each)]
                is_static = any(child.text == b"static" for child in node.children[:3])
                is_private = is_static or node.type != "declaration"
                return Declared(names, is_private) if names else None
            if node.type in ("compound_statement", "function_definition"):
                break
        return None

    def is_unparsed(self, line: int) -> bool:
        """Says whether a line outside any function looks like a statement, or could not be read."""
        kinds = (node.type for node in self._nodes_at(line))
        return any(kind == "ERROR" or kind.endswith("_statement") for kind in kinds)

    def run_together(self, line: int) -> Iterator[range]:
        """Yields spans whose first instruction runs whenever this line does, likeliest first."""
        if not (statement := self._statement_at(line)):
            return
        yield _lines_of(statement)
        if statement.parent and statement.parent.type in _LISTS:
            before = statement.prev_named_sibling
            while before and before.type in _STRAIGHT:
                yield _lines_of(before)
                before = before.prev_named_sibling
            after = statement
            while after.type in _STRAIGHT and (following := after.next_named_sibling):
                yield _lines_of(after := following)

    def condition_of(self, line: int) -> range | None:
        """Returns the lines of the `if`, `switch` or loop heading that decides if a line runs."""
        inner = None
        for node in self._nodes_at(line):
            is_body = inner and any(inner == node.child_by_field_name(each) for each in _BODIES)
            if is_body and (condition := node.child_by_field_name("condition")):
                return range(_lines_of(node).start, _lines_of(condition).stop)
            inner = node
        return None

    def _statement_at(self, line: int) -> Node | None:
        for node in self._nodes_at(line):
            is_statement = node.type.endswith("_statement") or node.type == "declaration"
            is_in_list = node.is_named and node.parent and node.parent.type in _LISTS
            if is_statement or is_in_list:
                return node
        return None

    def _nodes_at(self, line: int) -> Iterator[Node]:
        """Yields the nodes around a line's first token after any closing brace, innermost first."""
        text = self.code[line - 1] if 0 < line <= len(self.code) else ""
        column = len(text) - len(text.lstrip(" \t}") or text.lstrip())
        node = self._tree.root_node.descendant_for_point_range(
            (line - 1, column), (line - 1, column + 1)
        )
        while node:
            yield node
            node = node.parent


def _lines_of(node: Node) -> range:
    last, column = node.end_point
    return range(node.start_point[0] + 1, last + 1 + (column > 0))


def _declarators(node: Node | None) -> Iterator[Node]:
    """Yields a declarator and those inside it, of which the last is the name."""
    while node:
        yield node
        is_wrapper = node.type in ("parenthesized_declarator", "reference_declarator")
        inner = node.named_children[-1:] if is_wrapper else []
        node = node.child_by_field_name("declarator") or next(iter(inner), None)


def _name_in(declarator: Node | None) -> str:
    names = [node.text or b"" for node in list(_declarators(declarator))[-1:]]
    return b"".join(names).decode(errors="replace")


def _is_prototype(declarator: Node) -> bool:
    return [node.type for node in _declarators(declarator)][-2:-1] == ["function_declarator"]
