"""What the names and files of a stack's frames say about them."""

import re

from kraken_server.insight.sources import is_system_file
from kraken_server.models import Frame

_ONLY_DIES = re.compile(
    r"(?:^|_|::)(?:die|fatal|panic|abort|crash|bail(?:_?out)?|unreachable|call_terminate|"
    r"(?:assert|check)(?:ion)?_?fail(?:ed|ure)?|^fail)"
    r"(?:_?(?:error|impl|inner|now|with|msg|message|helper|internal|at|v|f|\d))*_*$",
    re.IGNORECASE,
)
_ONLY_ALLOCATES = re.compile(
    r"(?:malloc|calloc|zalloc|realloc(?:array)?|strn?dup)\d?$|^operator new", re.IGNORECASE
)
_OUR_DRIVER = re.compile(r".*/executor/runtime/(?:optional/\w+|driver)\.c$")
_RUNTIME = re.compile(
    r"__(?:[almt]san|ubsan|sanitizer|interceptor|afl)|_start$|LLVMFuzzerRunDriver|"
    r"(?:[almt]san|ubsan|sanitizer)_\w+\.cpp\.o$|.*(?:aflpp_driver|afl-compiler-rt|compiler-rt/)"
)
_SYSTEM_NAME = re.compile(r"std::|__gnu_cxx::")
_OPERATOR = re.compile(r"\boperator\s*(?:\(\)|[^\w\s(]+|\s[^(]+)")
_TEMPLATE = re.compile(r"<[^<>]*>")
_DECORATION = re.compile(r"\(anonymous namespace\)::|\[abi:\w+\]")
# Compilers mark their copies of a function so: `scan.avx2`, `scan.constprop.0`. This does not match
# within the name of a frame that has no symbol, such as `libz.so.1+0x2f10`.
_CLONE = re.compile(r"(?<=.)\.[\w.=-]*$")
_OUR_MODULES = (".kraken-", "libkraken-")  # the first are links by which libraries are preloaded


def bare_name(function: str) -> str:
    """Without what a rebuild or another instance of a template could change."""
    name = _DECORATION.sub("", function)
    operator = _OPERATOR.search(name)
    head = name[: operator.start()] if operator else name
    while _TEMPLATE.search(head):
        head = _TEMPLATE.sub("", head)
    if "(" in head or not operator:  # a lambda goes by the function that it is in
        return without_clone_suffix(head.partition("(")[0].rpartition(" ")[2]) or function
    return head.rpartition(" ")[2] + operator[0].strip()


def without_clone_suffix(name: str) -> str:
    return _CLONE.sub("", name)


def is_system(frame: Frame) -> bool:
    """Inlined or instantiated from the system's headers."""
    return is_system_file(frame.file) or bool(_SYSTEM_NAME.match(bare_name(frame.function)))


def is_runtimes(frame: Frame) -> bool:
    """A sanitizer's, or AFL++'s."""
    return bool(_RUNTIME.match(frame.function) or _RUNTIME.match(frame.file or ""))


def is_krakens(frame: Frame) -> bool:
    is_in_our_library = (frame.module or "").startswith(_OUR_MODULES)
    return is_in_our_library or bool(_OUR_DRIVER.match(frame.file or ""))


def only_dies(frame: Frame) -> bool:
    return bool(_ONLY_DIES.search(bare_name(frame.function)))


def only_allocates(frame: Frame) -> bool:
    return bool(_ONLY_ALLOCATES.search(bare_name(frame.function)))
