"""Adds markers to C source, and reads the file in which they record that they were triggered."""

from collections.abc import Mapping
from pathlib import Path

from benchmarks.boundaries.sites import Site
from benchmarks.work import run

VARIABLE = "BOUNDARY_MARKERS"
RUNTIME = Path(__file__).with_name("markers.c")
_FILE_SIZE = 4096  # markers.c has the same number. The last byte belongs to no fault.

_DECLARATION = b"void boundary_marker(unsigned long, unsigned long);\n"
_OPEN = "({{ {type} left{n}_ = ({type})("
_MIDDLE = "); {type} right{n}_ = ({type})("
# The result is a _Bool, since an `if` would compare an int with zero, and that would be traced.
_CLOSE = (
    "); boundary_marker({n}, (unsigned long)left{n}_ - (unsigned long)right{n}_ - ({offset}));"
    " (_Bool)(left{n}_ {operator} right{n}_); }})"
)


def add_markers(source: bytes, sites: Mapping[int, Site]) -> bytes:
    """Returns preprocessed source with these numbered sites marked.

    Each operand is still evaluated once, and the check still has the same outcome.
    """
    edits = []
    for number, site in sites.items():
        if number >= _FILE_SIZE - 1:
            raise ValueError(f"A library can have at most {_FILE_SIZE - 1} markers.")
        words = {"n": number, "type": site.type, "operator": site.operator, "offset": site.offset}
        # One check can hold another. The length of each puts their edits in order where they meet.
        length = site.end - site.start
        edits += [
            (site.start, -length, site.start, _OPEN.format(**words)),
            (site.left_end, length, site.right_start, _MIDDLE.format(**words)),
            (site.end, length, site.end, _CLOSE.format(**words)),
        ]
    parts, position = [_DECLARATION], 0
    for start, _, end, text in sorted(edits):
        parts += [source[position:start], text.encode()]
        position = end
    return b"".join([*parts, source[position:]])


def compile_runtime(folder: Path) -> Path:
    """Compiles the code that the markers call, and returns the object file."""
    run(["clang", "-O2", "-fPIC", "-c", RUNTIME, "-o", output := folder / "markers.o"])
    return output


def create_marks(path: Path) -> Path:
    path.write_bytes(bytes(_FILE_SIZE))
    return path


def read_marks(path: Path) -> frozenset[int]:
    """Returns the numbers of the faults that were triggered."""
    return frozenset(number for number, mark in enumerate(path.read_bytes()[:-1]) if mark)
