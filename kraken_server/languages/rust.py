"""The rules for frames, names and panics in Rust.

rustc has two ways to name symbols, and its default differs between versions. `bare_name` gives
one result for both, so a bug keeps its identity under a new compiler.
"""

import re
from collections.abc import Iterable

PANIC = "panic"  # a kind of bug

# The older way ends each name in a hash, which changes with the crate's version.
_HASH = re.compile(r"::h[0-9a-f]{16}\b.*")
_ESCAPE = re.compile(r"\$(u[0-9a-f]{2,6}|[A-Z]{1,2})\$")
_ESCAPES = dict(zip(("SP", "BP", "RF", "LT", "GT", "LP", "RP", "C"), "@*&<>(),", strict=True))
_CLOSURE = re.compile(r"::\{+[^{}]*\}+| \(\.\S+\)$")
_ARGUMENTS = re.compile(r"(?:::|(?<=\w))<(?!impl )[^<>]*>")
_IMPLEMENTATION = re.compile(r"^<([^<>]*?)(?: as [^<>]*)?>|^.*<impl (?:[^<>]* for )?([^<>]*)>")

_RUNTIME_FILE = re.compile(
    r"^/rustc/|^/rust/deps/|^/usr/src/rustc-|^library/|/rustlib/src/|/libfuzzer-sys[^/]*/"
)
_RUNTIME_NAME = re.compile(r"(?:std|core|alloc|libfuzzer_sys)::")
_DEPENDENCY = re.compile(r"/registry/src/|/git/checkouts/")
_PANICKING = re.compile(r"(?:std|core)::panicking::")
_MESSAGE = re.compile(rb"^thread .{0,200} panicked at (?:'(.{1,300})', |.*:\n(.{0,300}))", re.M)


def is_source(file: str | None) -> bool:
    """Says whether a file is Rust."""
    return bool(file and file.endswith(".rs"))


def is_symbol(function: str) -> bool:
    """Says whether a name, as llvm-symbolizer prints it, can only be Rust's."""
    return "::h" in function and bool(_HASH.search(function))


def bare_name(function: str) -> str:
    """Returns a name as `crate::Type::method`, with no hash, trait, closure or type arguments."""
    name = function
    if is_symbol(name):
        name = re.sub(r"(^|::)_\$", r"\1$", _HASH.sub("", name)).replace("..", "::")
        name = _ESCAPE.sub(_unescape, name)
    name = _CLOSURE.sub("", name).replace("->", "")
    while _ARGUMENTS.search(name):
        name = _ARGUMENTS.sub("", name)
    name = _IMPLEMENTATION.sub(lambda found: found[1] or found[2] or "", name)
    return name.replace(",", ";")  # Commas separate the functions of a signature.


def _unescape(found: re.Match[str]) -> str:
    code = found[1]
    return chr(min(int(code[1:], 16), 0xD7FF)) if code[0] == "u" else _ESCAPES.get(code, found[0])


def is_runtime(file: str, function: str = "") -> bool:
    """Says whether code is the standard library's, or that of the crate which calls the harness."""
    return bool(_RUNTIME_FILE.search(file) if file else _RUNTIME_NAME.match(bare_name(function)))


def is_dependency(file: str) -> bool:
    """Says whether Cargo has downloaded a file."""
    return bool(_DEPENDENCY.search(file))


def is_panic(functions: Iterable[str]) -> bool:
    """Says whether a stack with these functions is that of a panic."""
    return any(map(_PANICKING.match, functions))


def panic_message(stderr: bytes) -> bytes:
    """Returns the first line of a panic's message, if it has been printed."""
    found = _MESSAGE.search(stderr)
    return (found[1] or found[2]) if found else b""
