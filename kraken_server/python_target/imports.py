"""Instruments modules as they are imported, and the functions of those that are already loaded."""

from __future__ import annotations

import gc
import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, FunctionType, ModuleType

from .engine import Engine
from .probes import Probes, deep_recursion

_OWN_FOLDER = os.path.dirname(__file__)
_STANDARD_LIBRARY = os.path.join(sysconfig.get_path("stdlib"), "")
_SITE_BITS = 29


class Instrumenter:
    """Decides which files are instrumented. It is the first of Python's finders of modules."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.is_on = False
        self.wanted_files: set[str] = set()  # These are loaded, and are instrumented by `finish`.
        self._include: set[str] = set()  # This holds packages. It is empty for all of them.
        self._exclude: set[str] = set()
        self._standard_packages: set[str] = set()
        self._code: dict[str, CodeType] = {}
        sys.meta_path.insert(0, self)

    def limit_to(self, include: Sequence[str], exclude: Sequence[str]) -> None:
        """Takes the lists of a call to instrument_imports()."""
        self._include = {name.partition(".")[0] for name in include}
        self._exclude = set(exclude)
        self._standard_packages |= self._include

    def want_loaded_modules(self) -> None:
        """Asks for all that is loaded, apart from the standard library."""
        modules = (each for each in list(sys.modules.values()) if type(each) is ModuleType)
        files = (vars(each).get("__file__") or "" for each in modules)
        self.wanted_files |= {each for each in files if not _is_standard(each)}

    def is_instrumented(self, path: str) -> bool:
        """Says whether a file has been instrumented."""
        return path in self._code

    def finish(self) -> None:
        """Instruments the script and the other wanted files, and all that runs go on to import."""
        self.is_on = True
        self.wanted_files.add(getattr(sys.modules["__main__"], "__file__", ""))
        versions: dict[tuple[str, str, int], CodeType] = {}
        for path in sorted(filter(_is_users_source, self.wanted_files)):
            versions |= {_key(each): each for each in _within(self.compile(path))}
        for each in gc.get_objects():
            # Two lambdas can share a line, so they cannot be told apart.
            if type(each) is FunctionType and each.__code__.co_name != "<lambda>":
                # A decorator may have given the function other code from the same place.
                with suppress(KeyError, ValueError):
                    each.__code__ = versions[_key(each.__code__)]

    def compile(self, path: str) -> CodeType:
        """Returns a file's code with probes, and gives the engine its edges."""
        if path not in self._code:
            with open(path, "rb") as file:
                source = file.read()
            probes, digest = Probes(source, path), hashlib.sha1(source).digest()
            if sizes := [len(function.lines) for function in probes.functions]:
                first_edge = self.engine.add_module(path, digest, sizes)
                first_site = int.from_bytes(digest, "little") % (1 << _SITE_BITS)
                probes.place(first_edge, first_site)
                self.engine.comparisons.sites.update(enumerate(probes.sites, first_site))
            self.engine.add_tokens(probes.tokens)
            with deep_recursion():
                self._code[path] = compile(probes.tree, path, "exec", dont_inherit=True)
        return self._code[path]

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Finds a module as the other finders would, and gives it a loader that instruments it."""
        package = name.partition(".")[0]
        if not self.is_on or name in self._exclude or package not in (self._include or [package]):
            return None
        finders = (each for each in sys.meta_path if each is not self)
        specs = (
            each.find_spec(name, path, target) for each in finders if hasattr(each, "find_spec")
        )
        spec = next(filter(None, specs), None)
        if spec and spec.origin and (loader := _plain_source_loader(spec.loader)):
            if _is_standard(spec.origin) and _importer() == "__main__":
                self._standard_packages.add(package)
            is_wanted = package in self._standard_packages or not _is_standard(spec.origin)
            if is_wanted and _is_users_source(spec.origin):
                self._take_over(loader, spec.origin)
        return spec

    def _take_over(self, loader: SourceFileLoader, path: str) -> None:
        """Makes a loader run instrumented code. It keeps its own way to find a package's data."""
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            with self.engine.importing():
                execute(module)

        vars(loader).update(exec_module=exec_module, get_code=lambda _: self.compile(path))


def _plain_source_loader(loader: object) -> SourceFileLoader | None:
    """Returns the loader that compiles a module's file, unless it rewrites the source.

    The tools for editable installs derive their loaders from Python's, or wrap it.
    """
    inner = getattr(getattr(loader, "get_code", None), "__self__", None)
    if not isinstance(inner, SourceFileLoader):
        return None
    methods = ("get_code", "source_to_code")
    is_plain = all(getattr(type(inner), m) is getattr(SourceFileLoader, m) for m in methods)
    return inner if is_plain else None


def _is_standard(path: str) -> bool:
    return path.startswith(_STANDARD_LIBRARY) and "-packages/" not in path


def _is_users_source(path: str) -> bool:
    return path.endswith(".py") and os.path.isfile(path) and not path.startswith(_OWN_FOLDER)


def _importer() -> str:
    """Returns the name of the module whose `import` is being carried out."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return str(frame.f_globals.get("__name__"))


def _within(code: CodeType) -> Iterator[CodeType]:
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield each
            yield from _within(each)


def _key(code: CodeType) -> tuple[str, str, int]:
    return code.co_filename, code.co_name, code.co_firstlineno
