"""Quotes the source of a test or of a function's heading. tree-sitter parses only that function."""

import re
from collections.abc import Iterator
from functools import cache

import tree_sitter_c
import tree_sitter_cpp
from tree_sitter import Language, Node, Parser

from kraken_server.coverage.report import CoverageReport
from kraken_server.coverage.sources import NO_FILE, squeezed, without_comments
from kraken_server.models import Branch
from kraken_server.suggestions.outcomes import Outcome

_WRAPPERS = ("parenthesized_expression", "condition_clause")
_LOGIC = (b"&&", b"||", b"!", b"and", b"or", b"not")
_CONSTANT_NAME = re.compile(r"\b(?:[A-Z][A-Z0-9]*_[A-Z0-9_]+|k[A-Z]\w+)\b(?!\s*\()")
_LONGEST_HEADING = 12  # in lines


class Quoter:
    """Reads the source of one report's functions."""

    def __init__(self, report: CoverageReport) -> None:
        self._report, self._graph = report, report.graph
        self._parse = cache(self._parse_function)

    def line(self, block: int, number: int) -> str | None:
        """Returns a line of the file that a block is in."""
        lines = self._report.read(self._report.file_of(block)) or []
        return "".join(lines[max(0, number - 1) : number]).strip() or None

    def landmark(self, block: int, number: int) -> str:
        """Returns text that names a line within its function, even after edits elsewhere."""
        first = self._graph.home_of(block).line
        lines = (self._report.read(self._report.file_of(block)) or [])[max(0, first - 1) : number]
        codes = list(map(squeezed, without_comments(lines)))
        return f"{codes[-1]} {codes.count(codes[-1])}" if codes else str(number - first)

    def heading(self, entry: int) -> str | None:
        """Returns the result type, the name and the parameters of a function, from its source."""
        line = self._graph.function_of(entry).line
        lines = (self._report.read(self._report.file_of(entry)) or [])[max(0, line - 2) :]
        before, *own = without_comments(lines[:_LONGEST_HEADING]) or [""]
        # The result type may be on a line of its own.
        own = (
            [before, *own] if line == 1 or re.fullmatch(r"[\w\s*&:<>]*[\w*&>]\s*", before) else own
        )
        heading = re.split(r"\{|(?<=\))\s*:(?!:)", " ".join(own), maxsplit=1)
        return " ".join(heading[0].split()) if heading[1:] else None

    def place(self, block: int, line: int) -> Branch:
        """Describes a line that has no test."""
        return Branch(
            file=self._report.file_of(block) or NO_FILE,
            line=line,
            function=self._graph.function_of(block).name,
            text=self.line(block, line),
            leads_to=None,
        )

    def branch(self, outcome: Outcome, mask: int = -1) -> Branch:
        """Describes an untaken outcome. Only the mask's bits of its subject are tested."""
        graph, test = self._graph, outcome.test
        target = graph.past_empty(outcome.arm)
        is_same_file = graph.home_of(target).file == graph.home_of(test.block).file
        leads_to = graph.first_lines.item(target) if is_same_file else 0
        fields: dict[str, object] = {"leads_to": leads_to or None, "values": outcome.values(mask)}
        if leaf := self._node_at(test.block, test.line, test.column):
            if outcome.is_switch:
                fields |= self._switch_fields(leaf, outcome, leads_to)
            else:
                fields |= _test_fields(leaf, outcome, mask)
        return self.place(test.block, test.line).model_copy(update=fields)

    def _switch_fields(self, leaf: Node, outcome: Outcome, leads_to: int) -> dict[str, object]:
        switch = leaf.parent
        body = switch and switch.type == "switch_statement" and switch.child_by_field_name("body")
        if not switch or not body:
            return {}
        condition = _text(_unwrapped(switch.child_by_field_name("condition") or leaf))
        row, labels = leads_to - self._graph.function_of(outcome.test.block).line, []
        for case in _cases_in(body):
            value = case.child_by_field_name("value")
            labels.append(_text(value) if value else "default")
            if case.named_child_count > bool(value):
                if case.start_point[0] <= row <= case.end_point[0]:
                    break
                labels = []
        is_whole = len(labels) == len(outcome.values())
        return {"condition": condition} | ({"values": labels} if is_whole else {})

    def _node_at(self, block: int, line: int, column: int) -> Node | None:
        function = self._graph.homes.item(block)
        row = line - self._graph.functions[function].line
        if not column or row < 0 or not (root := self._parse(function)):
            return None
        return root.descendant_for_point_range((row, column - 1), (row, column))

    def _parse_function(self, number: int) -> Node | None:
        function = self._graph.functions[number]
        if function.entry < 0:  # Part of a function cannot be parsed alone.
            return None
        if not (lines := self._report.read(self._report.file_of(function.entry))):
            return None
        own = without_comments(
            lines[max(0, function.line - 1) : self._graph.last_lines[number] + 1]
        )
        grammar = tree_sitter_c if function.file.endswith(".c") else tree_sitter_cpp
        code = "\n".join(own)
        code += "}" * (code.count("{") - code.count("}"))  # It may end after its last line of code.
        return Parser(Language(grammar.language())).parse(code.encode()).root_node


def _test_fields(leaf: Node, outcome: Outcome, mask: int) -> dict[str, object]:
    """Returns the whole condition around a node, and the clause of it that the node is in."""
    clause = whole = None
    for node in _ancestors(leaf):
        parent = node.parent
        is_condition = bool(parent and parent.child_by_field_name("condition") == node)
        is_operand = bool(parent and node.is_named and _is_logic(parent))
        if not clause and (is_condition or is_operand):
            clause = node
        if is_condition or _is_logic(node):
            whole = node
        if is_condition or node.type.endswith("statement"):
            break
    if not whole:
        return {}
    clause = _unwrapped(clause or whole)
    fields: dict[str, object] = {"condition": _text(_unwrapped(whole))}
    # All code in a macro has the place of its name, so which part of it was tested is not known.
    call = leaf.parent if leaf.parent and leaf.parent.type == "call_expression" else None
    is_macro = (call or _text(leaf).isupper()) and outcome.test.callee < 0
    if is_macro or _is_logic(clause) or (call and call != clause):
        return fields | {"clause": None if _is_logic(clause) else _text(clause), "values": []}
    fields |= {"clause": _text(clause), "untaken": outcome.side}
    names, values = _CONSTANT_NAME.findall(_text(clause)), outcome.values(mask)
    is_computed = re.search(r"[+/*]|-(?!>)|<<|>>", _text(clause).lstrip("*("))
    if len(names) == 1 and not is_computed and values and (outcome.test.constant or mask != -1):
        fields["values"] = [f"{values[0].partition(' (')[0]} ({names[0]})"]
    return fields


def _cases_in(node: Node) -> Iterator[Node]:
    """Yields the cases of a switch's body, even those under an `#if`."""
    for child in node.named_children:
        if child.type == "case_statement":
            yield child
        elif child.type.startswith("preproc_"):
            yield from _cases_in(child)


def _ancestors(node: Node | None) -> Iterator[Node]:
    while node:
        yield node
        node = node.parent


def _is_logic(node: Node) -> bool:
    sign = node.child_by_field_name("operator")
    return bool(sign and sign.text in _LOGIC)


def _unwrapped(node: Node) -> Node:
    while node.type in _WRAPPERS and node.named_child_count == 1:
        node = node.named_children[0]
    return node


def _text(node: Node) -> str:
    return re.sub(r"\s*\n\s*", " ", (node.text or b"").decode(errors="replace"))
