"""The rules for frames and names, with one module for each language that targets are written in."""

from typing import Protocol

from kraken_server.languages import c, python, rust


class Language(Protocol):
    """What each language's module defines."""

    def bare_name(self, function: str) -> str:
        """Returns a function's name without anything that a rebuild could change."""

    def is_runtime(self, file: str, function: str = "") -> bool:
        """Says whether code belongs to the system, the compiler or the standard library."""

    def is_dependency(self, file: str) -> bool:
        """Says whether a package manager has installed a file."""


def language_of(file: str | None, function: str = "") -> Language:
    """Returns the rules for a source file. Without one, the function's name must tell."""
    if rust.is_source(file) or rust.is_symbol(function):
        return rust
    return python if python.is_source(file) else c
