"""Works out what a build has made, and with which flags, from its compilers' command lines."""

import os
import re
import subprocess
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec

from kraken_server.coverage.source_graph import SourceGraph
from kraken_server.coverage.units import Unit
from kraken_server.ipc.binary_info import binary_info_of
from kraken_server.project.build import Tree
from kraken_server.project.build_systems import BUILD_FOLDER
from kraken_server.project.checkout import CXX_SOURCES, HEADERS, is_for_testing
from kraken_server.toolchain.archives import records_of
from kraken_server.toolchain.arguments import Invocation
from kraken_server.toolchain.clang import find_clang

HARNESS_FUNCTION = "LLVMFuzzerTestOneInput"

# Build systems compile these to learn about the machine.
_TRIAL = re.compile(r"conftest|/CMake(Tmp|Scratch)|/CompilerIdC|/meson-private|CMakeC\w+ABI")
_SHARED = re.compile(r"(.+)\.so(\.[\d.]+)?")
_PRIVATE_HEADER = re.compile(r"priv|internal|impl|detail|[_-]int\.|config\.h$|compat")
_SYSTEM_LIBRARY = re.compile(r"(?<![\w/.-])-l([\w+.-]+)|/lib([\w+.-]+)\.so\b")
_IMPLICIT_LIBRARIES = re.compile(r"c|gcc\w*|stdc\+\+|c\+\+\w*|clang_rt.*|asan|kraken.*")
_SYSTEM_HEADERS = (
    "assert.h ctype.h endian.h errno.h features.h float.h inttypes.h limits.h locale.h math.h "
    "memory.h signal.h stddef.h stdint.h stdio.h stdlib.h string.h strings.h time.h unistd.h"
)
_LAYOUT_FOLDERS = ("include", "inc", "src", "source", "lib", BUILD_FOLDER)
_FOLDER_FLAGS = ("-I", "-isystem", "-iquote")


class Call(NamedTuple):
    """One run of a compiler."""

    folder: Path
    words: list[str]
    sources: list[Path]
    links: bool

    @property
    def output(self) -> Path:
        """The file that it writes."""
        named = [after for word, after in pairwise(self.words) if word == "-o"]
        named += [word[2:] for word in self.words if word.startswith("-o") and word[2:]]
        usual = "a.out" if self.links or not self.sources else f"{self.sources[0].stem}.o"
        return Path(os.path.normpath(self.folder / (named[0] if named else usual)))


class Products:
    """The libraries and programs in a tree, and how to compile against them."""

    def __init__(self, tree: Tree, installs: str = "") -> None:
        """`installs` is a text that names the files which the project would install."""
        self.tree = tree
        self._installed = set(re.findall(r"[\w./*+@~-]+", installs))
        self._installed_names = set(map(os.path.basename, self._installed))
        self.compile_flags = cache(self._compile_flags)
        self._all_calls = sorted(map(_read_call, tree.calls.iterdir()))
        self._calls = [
            call
            for call in self._all_calls
            if not _TRIAL.search(f"{call.output} {call.sources}") and call.output.is_file()
            if call.output.stat().st_size
        ]

    def relative(self, path: Path | str) -> Path:
        """Returns the path of a file in the tree or in the checkout, from its top."""
        normal = Path(os.path.normpath(path))
        roots = (self.tree.root / BUILD_FOLDER, self.tree.root, self.tree.checkout.root)
        return next((normal.relative_to(r) for r in roots if normal.is_relative_to(r)), normal)

    def is_installed(self, path: Path) -> bool:
        """Says whether the project would install a file."""
        if path.suffix not in HEADERS:
            return path.name in self._installed_names
        folders = (f"{each}{end}" for each in path.parents[:-1] for end in ("", "/"))
        own = self.relative(path).parent
        patterns = {f"{own}/*{path.suffix}".removeprefix("./"), *folders}
        return path.name in self._installed_names or not patterns.isdisjoint(self._installed)

    @cached_property
    def programs(self) -> list[Path]:
        """The executables."""
        linked = {c.output for c in self._calls if c.links and "-shared" not in c.words}
        return sorted(path for path in linked if binary_info_of(str(path)).is_ours)

    @cached_property
    def libraries(self) -> list[Path]:
        """The project's libraries, or else an archive of its objects that have no main()."""
        found: dict[str, Path] = {}
        files = [path for path in sorted(self.tree.root.rglob("lib*")) if not path.is_symlink()]
        for path in sorted(self.tree.root.rglob("*.a")):
            found.setdefault(path.stem, path)
        for path in files:
            if shared := _SHARED.fullmatch(path.name):
                found.setdefault(shared[1], path)
        own = [path for path in found.values() if path.is_file() and self._is_own_code(path)]
        return own or self._archive_objects()

    @cached_property
    def graph(self) -> SourceGraph:
        """The functions of the libraries."""
        return SourceGraph(self._units)

    @cached_property
    def _units(self) -> dict[int, Unit]:
        return {key: unit for path in self.libraries for key, unit in _units_in(path).items()}

    @cached_property
    def headers(self) -> list[Path]:
        """The headers that the project installs, or else those that look public."""
        paths = sorted(path for path in self.tree.root.rglob("*") if path.suffix in HEADERS)
        own = [
            p for p in paths if p.is_file() and not is_for_testing(self.relative(p).parent / "-")
        ]
        if installed := list(filter(self.is_installed, own)):
            return installed
        own = [path for path in own if not is_for_testing(self.relative(path))]
        public = [p for p in own if not _PRIVATE_HEADER.search(str(self.relative(p)).lower())]
        return [path for path in public if "include" in self.relative(path).parts] or public

    @cached_property
    def has_cxx(self) -> bool:
        """Whether any of the libraries is written in C++."""
        return any(name.startswith("_Z") for name in self.graph.symbols)

    def _compile_flags(self, is_cxx: bool) -> list[str]:
        """Returns the folders of headers, the macros and the standard that the libraries have."""
        # A test may compile the same sources with other macros, so this goes by what was made.
        made = ((c, dict(records_of(str(c.output)))) for c in self._calls if c.sources)
        own = [call for call, units in made if units and units.keys() <= self._units.keys()]
        own = [call for call in own if not is_for_testing(self.relative(call.output))]
        flags = [flag for call in own or self._calls for flag in _preprocessor_flags(call)]
        folders = [self.tree.root, *(path.parent for path in self.headers)]
        folders += [p for h in self.headers for p in h.parents if p.name == "include"]
        # With -I, a project's own string.h would hide the system's from every header.
        flags += [f"{'-iquote' if _hides_system(folder) else '-I'}{folder}" for folder in folders]
        by_name = {flag.partition("=")[0]: flag for flag in flags if not flag.startswith("-std")}
        cxx_calls = [c for c in own if any(s.suffix in CXX_SOURCES for s in c.sources)]
        standards = [w for c in cxx_calls for w in c.words if re.fullmatch(r"-std=.*\+\+[12]\w", w)]
        standard = [max(standards, key=lambda w: w[-2:], default="-std=gnu++17")] if is_cxx else []
        return [*by_name.values(), *standard]

    @cached_property
    def link_flags(self) -> list[str]:
        """The libraries, and those of the system that they may need."""
        texts = [" ".join(call.words) for call in self._all_calls if call.links]
        described = (p for name in ("*.pc", "CMakeCache.txt") for p in self.tree.root.rglob(name))
        texts += [path.read_text(errors="replace") for path in described if path.is_file()]
        named = {m[1] or m[2] for text in texts for m in _SYSTEM_LIBRARY.finditer(text)}
        built = {path.name.partition(".")[0] for path in self.tree.root.rglob("lib*.*")}
        names = [n for n in sorted(named) if f"lib{n}" not in built]
        system = [f"-l{n}" for n in names if not _IMPLICIT_LIBRARIES.fullmatch(n) and _exists(n)]
        own = [str(path) for path in self.libraries if path.suffix == ".a"]
        # If a shared library were named by its path, the program would look for it only there.
        shared = (path for path in self.libraries if path.suffix != ".a")
        own += [flag for path in shared for flag in (f"-L{path.parent}", f"-l:{path.name}")]
        return ["-Wl,--as-needed", "-Wl,--start-group", *own, "-Wl,--end-group", *system]

    @cached_property
    def library_folders(self) -> list[str]:
        """The folders that have the project's shared libraries."""
        return sorted({str(path.parent) for path in self.tree.root.rglob("*.so*")})

    def include_name(self, header: Path) -> str:
        """Returns the name by which the library's users would include a header."""
        flags = (re.sub(r"^-(I|i[a-z]+)", "", each) for each in self.compile_flags(False))
        folders = [Path(each) for each in flags if header.is_relative_to(each)]
        names = [header.relative_to(folder) for folder in folders]
        public = [each for each in names if each.parts[0] not in _LAYOUT_FOLDERS]
        return str(max(public, key=lambda each: len(each.parts), default=header.name))

    def main_source(self, program: Path) -> Path | None:
        """Returns the file that has a program's main(), from the top of the checkout."""
        for unit in _units_in(program).values():
            for function in unit.functions:
                if unit.symbols[function.symbol] == "main":
                    return self.relative(unit.files[function.file].partition("\0")[0])
        return None

    def _is_own_code(self, path: Path) -> bool:
        """Says whether a library or an object has our instrumentation, and is not for tests."""
        units = _units_in(path).values()
        files = [u.files[f.file].partition("\0")[0] for u in units for f in u.functions]
        own = [each for each in map(self.relative, files) if not each.is_absolute()]
        return not all(map(is_for_testing, own))

    def _archive_objects(self) -> list[Path]:
        objects = [
            path
            for path in sorted({c.output for c in self._calls if c.sources and not c.links})
            if self._is_own_code(path) and not self.main_source(path)
            if not any(HARNESS_FUNCTION in unit.symbols for unit in _units_in(path).values())
        ]
        archive = self.tree.folder / "libobjects.a"
        if objects and not archive.exists():
            subprocess.run(["ar", "qcs", archive, *objects], check=True)
        return [archive] if objects else []


def has_code(tree: Tree) -> bool:
    """Says whether a build has made a library or a program."""
    products = Products(tree)
    return bool(products.programs or products.libraries)


def _read_call(path: Path) -> Call:
    folder, *words = map(os.fsdecode, path.read_bytes().split(b"\0")[:-1] or [b"/"])
    invocation = Invocation(words)
    sources = [Path(os.path.normpath(Path(folder, each))) for each in invocation.sources]
    return Call(Path(folder), words, sources, invocation.links)


def _units_in(path: Path) -> dict[int, Unit]:
    if not path.stat().st_size:
        return {}
    return {key: msgspec.json.decode(text, type=Unit) for key, text in records_of(str(path))}


def _preprocessor_flags(call: Call) -> Iterator[str]:
    for word, following in pairwise([*call.words, ""]):
        if flag := next((each for each in _FOLDER_FLAGS if word.startswith(each)), None):
            yield flag + os.path.normpath(call.folder / (word.removeprefix(flag) or following))
        elif word.startswith("-D"):
            yield f"-D{word[2:] or following}"


def _hides_system(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _SYSTEM_HEADERS.split())


def _exists(library: str) -> bool:
    """Says whether the system has a library to link against."""
    asked = [find_clang(), f"-print-file-name=lib{library}.so"]
    return os.path.isabs(subprocess.run(asked, capture_output=True, text=True).stdout.strip())
