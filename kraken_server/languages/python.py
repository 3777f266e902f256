"""The rules for frames, names and exceptions in Python."""

import ast
import os
import re
from collections.abc import Sequence

EXCEPTION = "uncaught-"  # A kind of bug is this, and then the name of an exception's type.

_INTERPRETER = re.compile(r"python[\d.]*")
_DEPENDENCY = re.compile(r"/(?:site|dist)-packages/")
# python_target/engine.py starts a report in this way.
_REPORT = re.compile(rb"Uncaught Python exception: (\S{1,200})\n(.{0,300})")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def is_source(file: str | None) -> bool:
    """Says whether a file is Python."""
    return bool(file and file.endswith(".py"))


def is_interpreter(program: str) -> bool:
    """Says whether a program is named as Python's interpreter is."""
    return bool(_INTERPRETER.fullmatch(os.path.basename(program)))


def script_index(command: Sequence[str]) -> int | None:
    """Returns the place of the script in a command such as `python -u fuzz.py`, if it has one."""
    if not is_interpreter(command[0]):
        return None
    for index, word in enumerate(command[1:], 1):
        if word.startswith(("-m", "-c")):
            break
        if is_source(word) and "@@" not in word:  # That would be the input file.
            return index
    return None


def bare_name(function: str) -> str:
    """Returns the name as it is, since nothing but an edit changes it."""
    return function


def is_runtime(file: str, function: str = "") -> bool:
    """Is always false, since the standard library is instrumented only if it is the target."""
    return False


def is_dependency(file: str) -> bool:
    """Says whether pip or the system has installed a file."""
    return bool(_DEPENDENCY.search(file))


def name_in(file: str, scopes: Sequence[str]) -> str:
    """Returns a name such as `lexer.Lexer.scan`, given the classes and functions around a line."""
    folder, name = os.path.split(file.removesuffix(".py"))
    module = os.path.basename(folder) if name == "__init__" else name
    return ".".join([module, *(scopes or ["<module>"])])


def function_at(file: str, tree: ast.AST, line: int) -> tuple[str, int | None]:
    """Returns the name and the first line of the function that holds a line of a parsed file."""
    scopes = (each for each in ast.walk(tree) if isinstance(each, _SCOPES))
    around = [each for each in scopes if each.lineno <= line <= (each.end_lineno or 0)]
    return name_in(file, [each.name for each in around]), around[-1].lineno if around else None


def parse_exception(report: bytes) -> tuple[bytes, bytes] | None:
    """Returns an exception's type and the first line of its message, if a report is of one."""
    found = _REPORT.match(report)
    return (found[1], found[2]) if found else None
