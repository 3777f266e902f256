"""Atheris's interface, as a script sees it after `import atheris`.

Kraken does the instrumenting and the fuzzing. FuzzedDataProvider comes from the real Atheris, so
that an input means the same under both.
"""

from __future__ import annotations

import importlib
import os
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from .engine import Engine, Harness
from .imports import Instrumenter

Function = TypeVar("Function", bound=Callable[..., Any])

_FROM_ATHERIS = ("FuzzedDataProvider", "ALL_REMAINING")

_engine = Engine()
_instrumenter = Instrumenter(_engine)
_harnesses: list[Harness] = []

# Comparisons of strings and the words in regular expressions are used with no such request.
enabled_hooks: set[str] = set()


@contextmanager
def instrument_imports(
    include: Sequence[str] | None = None,
    exclude: Sequence[str] | None = None,
    enable_loader_override: bool = True,
) -> Iterator[None]:
    """Instruments the modules that are imported within the block, and later by runs."""
    _instrumenter.limit_to(include or [], exclude or [])
    was_on, _instrumenter.is_on = _instrumenter.is_on, True
    try:
        yield
    finally:
        _instrumenter.is_on = was_on


def instrument_func(func: Function) -> Function:
    """Instruments the file that defines a function."""
    _instrumenter.wanted_files.add(func.__code__.co_filename)
    return func


def instrument_all() -> None:
    """Instruments every module but those of the standard library."""
    _instrumenter.want_loaded_modules()
    _instrumenter.is_on = True


def Setup(  # noqa: N802
    args: Sequence[str],
    test_one_input: Callable[[bytes], object],
    custom_mutator: Callable[[bytes, int, int], bytes] | None = None,
    custom_crossover: Callable[[bytes, bytes, int, int], bytes] | None = None,
    **ignored: object,
) -> list[str]:
    """Notes the harness, and returns the arguments that are not libFuzzer's."""
    _harnesses.append(Harness(test_one_input, custom_mutator, custom_crossover))
    return [each for each in args if not (each[:1] == "-" != each[1:2] and "=" in each)]


def Fuzz() -> None:  # noqa: N802
    """Becomes the forkserver, and never returns."""
    if not _harnesses:
        raise RuntimeError("Call atheris.Setup() before atheris.Fuzz().")
    _instrumenter.finish()
    _engine.serve(_harnesses[-1], _instrumenter.is_instrumented)


def Mutate(data: bytes, max_size: int) -> bytes:  # noqa: N802
    """Applies the engine's own mutations, for a custom mutator."""
    return _engine.mutate(data, max_size)


def path() -> str:
    """Returns the folder that the real Atheris is installed in."""
    for folder in sys.path:
        if os.path.isdir(os.path.join(folder, "atheris")):
            return folder
    raise ImportError(f"The script needs Atheris. Run `{sys.executable} -m pip install atheris`.")


def __getattr__(name: str) -> object:
    if name not in _FROM_ATHERIS:
        raise AttributeError(f"Kraken's stand-in for Atheris has no {name}.")
    # Only its extension is loaded, because the rest would instrument code in its own way.
    package = sys.modules.setdefault("real_atheris", types.ModuleType("real_atheris"))
    package.__path__ = [os.path.join(path(), "atheris")]
    globals()[name] = found = getattr(importlib.import_module("real_atheris.native"), name)
    return found
