"""Chooses faults to plant in a library, by a seeded rule that no fuzzer's result enters.

A fault follows a random statement that the corpus reaches, and depends on an integer variable of
that statement. It is a write past a table's end, for a value that the corpus never gives the
variable there. Nothing checks that any input could give it that value.
"""

import random
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import tree_sitter_c
from tree_sitter import Language, Node, Parser

from benchmarks.gate.checkout import Checkout
from kraken_server.analysis.builds import load_fuzzed
from kraken_server.coverage.report import CoverageReport
from kraken_server.store.campaign_reader import CampaignReader

_PROBES = 300
_LEAST_VALUES = 4  # A variable with fewer values hardly depends on the input.
_LARGEST_VALUE = 1 << 21
_FILES_AT_ONCE = 500
_INTEGER = re.compile(rb"int|long|short|char|size_t|unsigned|[Bb]yte|xmlChar")

_PROBE = "{{ void probe(int, unsigned long); probe({number}, (unsigned long){name}); }}"
_RECORDER = """#include <stdio.h>
static unsigned char seen[%d][(%d >> 3) + 1];
void probe(int number, unsigned long value) {
  value = value < %d ? value : %d;
  if (!(seen[number][value >> 3] >> (value & 7) & 1))
    printf("probe %%d %%lu\\n", number, value), fflush(stdout);
  seen[number][value >> 3] |= 1 << (value & 7);
}
""" % (_PROBES, *[_LARGEST_VALUE] * 3)  # noqa: UP031
# The first kind has a range check that is off by one. The second has no check to solve.
_ONE_VALUE = """if ((unsigned long){name} - {first}UL <= 8) {{
  static volatile char planted[8];
  planted[(unsigned long){name} - {first}UL] = 1;
}}"""
_LARGER = """{{
  static volatile char planted[16];
  planted[16 * ((unsigned long){name} / {limit}UL == 1)] = 1;
}}"""


class Place(NamedTuple):
    file: str
    line: int  # The new code goes after this line.
    name: str


class Fault(NamedTuple):
    place: Place
    code: str


def plant(checkout: Checkout, additions: list[Fault]) -> None:
    """Changes the checkout so that it differs from the main branch by these additions."""
    checkout.git("checkout", "--quiet", ".")
    for (file, line, _), code in sorted(additions, reverse=True):
        lines = (checkout.source / file).read_bytes().split(b"\n")
        lines.insert(line, code.encode())
        (checkout.source / file).write_bytes(b"\n".join(lines))


def choose_faults(checkout: Checkout, count: int, seed: int) -> list[Fault]:
    """Returns faults in different places, of the two kinds in turn."""
    rng = random.Random(f"{checkout.library.name} {seed}")
    with CampaignReader(checkout.main) as reader:
        report = CoverageReport([load_fuzzed(reader).measured])
    own = [file for file in checkout.files if file.startswith(checkout.library.folders[0])]
    places = []
    for file in (each for each in own if report.source_of(each)):
        inputs, source = report.file_lines(file), (checkout.source / file).read_bytes()
        for line, names in _statements(source):
            places += [Place(file, line, rng.choice(names))] if inputs.get(line) else []
    places = rng.sample(places, min(_PROBES, len(places)))
    faults: list[Fault] = []
    for place, values in zip(places, _values_at(checkout, places), strict=True):
        if len(values) < _LEAST_VALUES or max(values) >= _LARGEST_VALUE or len(faults) == count:
            continue
        gaps = sorted(set(range(max(8, min(values)), max(values))) - values)
        if len(faults) % 2:
            faults.append(Fault(place, _LARGER.format(name=place.name, limit=2 * max(values))))
        elif gaps:
            faults.append(
                Fault(place, _ONE_VALUE.format(name=place.name, first=rng.choice(gaps) - 8))
            )
    return faults


def _values_at(checkout: Checkout, places: list[Place]) -> list[set[int]]:
    """Returns the values that the corpus gives each place's variable."""
    probes = [Fault(each, _PROBE.format(number=i, name=each.name)) for i, each in enumerate(places)]
    plant(checkout, probes)
    (recorder := checkout.folder / "recorder.c").write_text(_RECORDER)
    program = checkout.build(checkout.folder / "probes", ("-O0",), str(recorder))
    plant(checkout, [])
    inputs = sorted(map(str, (checkout.main / "corpus").iterdir()))
    values: dict[int, set[int]] = defaultdict(set)
    for start in range(0, len(inputs), _FILES_AT_ONCE):
        command = [str(program), *inputs[start : start + _FILES_AT_ONCE]]
        output = subprocess.run(command, cwd=program.parent, capture_output=True).stdout
        for number, value in re.findall(rb"^probe (\d+) (\d+)$", output, re.MULTILINE):
            values[int(number)].add(int(value))
    return [values[number] for number in range(len(places))]


def _statements(source: bytes) -> Iterator[tuple[int, list[str]]]:
    """Yields each one-line statement of a block, with the integer variables that it uses."""
    lines = source.split(b"\n")
    root = Parser(Language(tree_sitter_c.language())).parse(source).root_node
    for function in _nodes(root, "function_definition"):
        integers = {
            name.text
            for kind in ("declaration", "parameter_declaration")
            for declaration in _nodes(function, kind)
            if (its_type := declaration.child_by_field_name("type"))
            if _INTEGER.search(its_type.text or b"") and not (its_type.text or b"").endswith(b"p")
            for each in declaration.children_by_field_name("declarator")
            if (
                name := each.child_by_field_name("declarator")
                if each.type == "init_declarator"
                else each
            )
            if name.type == "identifier"
        }
        for statement in _nodes(function, "expression_statement"):
            row = statement.start_point[0]
            is_in_block = statement.parent and statement.parent.type == "compound_statement"
            names = {each.text for each in _nodes(statement, "identifier")} & integers
            if is_in_block and names and lines[row].split(b"/*")[0].strip() == statement.text:
                yield row + 1, sorted((name or b"").decode() for name in names)


def _nodes(top: Node, kind: str) -> Iterator[Node]:
    waiting = [top]
    while waiting:
        node = waiting.pop()
        waiting += reversed(node.children)
        if node.type == kind:
            yield node
