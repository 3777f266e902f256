"""The rules for frames and names in C and C++."""

import re

SYSTEM_FOLDERS = ("/usr/include/", "/usr/lib/")

_SYSTEM_NAME = re.compile(r"std::|__gnu_cxx::")
_OPERATOR = re.compile(r"\boperator\s*(?:\(\)|[^\w\s(]+|\s[^(]+)")
_TEMPLATE = re.compile(r"<[^<>]*>")
_DECORATION = re.compile(r"\(anonymous namespace\)::|\[abi:\w+\]")
# Compilers add a suffix to their copies of a function: `scan.avx2`, `scan.constprop.0`. This does
# not match within the name of a frame that has no symbol, such as `libz.so.1+0x2f10`.
_CLONE = re.compile(r"(?<=.)\.[\w.=-]*$")


def bare_name(function: str) -> str:
    """Returns a function's name without what a rebuild or a template's arguments could change."""
    name = _DECORATION.sub("", function)
    operator = _OPERATOR.search(name)
    head = name[: operator.start()] if operator else name
    while _TEMPLATE.search(head):
        head = _TEMPLATE.sub("", head)
    if "(" in head or not operator:  # A lambda takes the name of the function that it is in.
        return without_clone_suffix(head.partition("(")[0].rpartition(" ")[2]) or function
    return head.rpartition(" ")[2] + operator[0].strip()


def without_clone_suffix(name: str) -> str:
    """Returns the name of the function that a compiler has made this copy of."""
    return _CLONE.sub("", name)


def is_runtime(file: str, function: str = "") -> bool:
    """Says whether code is a sanitizer's, or comes from the system's headers."""
    is_system = file.startswith(SYSTEM_FOLDERS) or "/compiler-rt/" in file
    return is_system or bool(function and _SYSTEM_NAME.match(bare_name(function)))


def is_dependency(file: str) -> bool:
    """Says no, since no path marks a library that a project has copied in."""
    return False
