"""The files of a project's checkout, and the places that Kraken adds to it."""

import hashlib
import os
import re
from functools import cached_property
from pathlib import Path

from kraken_server.project_file import FILE
from kraken_server.store.campaign_reader import DATABASE, MARKDOWN, SARIF
from kraken_server.util.system import cache_folder

FUZZ = Path("fuzz")
BINARIES = FUZZ / "bin"
TWINS = BINARIES / "asan"
SEEDS = FUZZ / "seeds"

C_SOURCES = (".c",)
CXX_SOURCES = (".cc", ".cpp", ".cxx", ".c++", ".C")
HEADERS = (".h", ".hh", ".hpp", ".hxx", ".h++")

_VERSION_CONTROL = {".git", ".hg", ".svn"}
# A folder with one of these files is a campaign's, a build's or a Python environment's.
_NOT_SOURCE_MARKS = (DATABASE, "CMakeCache.txt", "meson-private", "pyvenv.cfg", ".rustc_info.json")
# An earlier build in the checkout leaves these, and they would stand in for Kraken's own.
_BUILD_OUTPUT = re.compile(r".*\.(o|lo|la)|config\.(status|cache|log)|CMakeCache\.txt")
_TEST_WORDS = (
    r"(unit|g|tiny)?tests?|testing|testsuite|examples?|demos?|bench(marks?)?|fuzz(ing|ers?)?"
)
_TEST_FOLDER = re.compile(rf"(^|[/_.-])({_TEST_WORDS}|samples?|docs?)([/_.-]|\d|$)", re.IGNORECASE)
_TEST_FILE = re.compile(rf"(^|[_.-])({_TEST_WORDS})([_.-]|\d|$)|test(\.\w+)?$", re.IGNORECASE)


def is_for_testing(path: Path) -> bool:
    """Says whether a relative path is named like a test, an example or a benchmark."""
    return bool(_TEST_FOLDER.search(str(path.parent)) or _TEST_FILE.search(path.name))


class Checkout:
    """A project's folder. Kraken builds a copy of it, and so leaves it as it is."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.campaigns: list[Path] = []  # `files` finds these folders, such as `out/parser`.

    @property
    def name(self) -> str:
        """The project's name: that of its folder, without a version."""
        return re.sub(r"[-_][rv]?\d[\w.+~-]*$", "", self.root.name) or "project"

    @cached_property
    def workspace(self) -> Path:
        """The folder in Kraken's cache where the project is built."""
        place = hashlib.sha1(bytes(self.root)).hexdigest()[:8]
        # Many build systems cannot cope with a space or a quote in a path.
        plain = re.sub(r"[^A-Za-z0-9_.-]", "_", self.name)[:40]
        return Path(cache_folder(), "builds", f"{plain}-{place}").resolve()

    @cached_property
    def files(self) -> list[Path]:
        """The project's files and links, relative to its root, without what builds have made."""
        found = []
        for folder, folders, names in os.walk(self.root):
            here = Path(folder).relative_to(self.root)
            is_built = any(mark in (*names, *folders) for mark in _NOT_SOURCE_MARKS)
            is_ours = here == BINARIES or self.workspace.parent == Path(folder)
            if is_ours or (is_built and here.parts):
                self.campaigns += [Path(folder)] if DATABASE in names else []
                folders.clear()
                continue
            links = [name for name in folders if os.path.islink(Path(folder, name))]
            folders[:] = sorted(set(folders) - _VERSION_CONTROL)
            kept = (name for name in (*names, *links) if not _BUILD_OUTPUT.fullmatch(name))
            found += [here / name for name in sorted(kept) if name not in _VERSION_CONTROL]
        return [each for each in found if _is_file_or_link(self.root / each)]

    def fingerprint(self) -> str:
        """Returns a hash that changes with any file that the project's build could read.

        It leaves out what only fuzzing uses, so that editing a harness does not repeat the build.
        """
        total = hashlib.sha1()
        for path in self.files:
            is_output = path.name in (FILE, SARIF, MARKDOWN)
            if path.parts[0] != FUZZ.name and not is_output:
                status = (self.root / path).lstat()
                total.update(repr((path, status.st_size, status.st_mtime_ns)).encode())
        return total.hexdigest()


def _is_file_or_link(path: Path) -> bool:
    return path.is_symlink() or path.is_file()
