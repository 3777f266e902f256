"""The commands that build a project with CMake, Meson, Autotools or a plain Makefile.

Each asks for static libraries, and for no tests or manuals where it can. None installs anything.
"""

import json
import re
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from kraken_server.util.system import available_cores

BUILD_FOLDER = "kraken-build"

Command = list[str]

_NEEDLESS = re.compile(r"test|(^|_)docs?($|_)|documentation|benchmark", re.IGNORECASE)
_NEGATED = re.compile(r"(^|_)(no|disable|skip|without)_", re.IGNORECASE)
_LISTING_S = 60


class BuildSystem(NamedTuple):
    """One way to build a project."""

    name: str
    marks: tuple[str, ...]  # A project that has one of these files uses it.
    packages: str  # Debian's packages for its tools
    # This yields each command once the one before it has run. The last one compiles.
    commands: Callable[[Path], Iterator[Command]]
    # This returns a text that names the files which the project would install.
    installs: Callable[[Path], str]


def _cmake(tree: Path) -> Iterator[Command]:
    configure = ["cmake", "-S", ".", "-B", BUILD_FOLDER, "-G", "Unix Makefiles"]
    # CMake 4 needs the last of these for a project that was written for a version before 3.5.
    defaults = ["BUILD_SHARED_LIBS=OFF", "BUILD_TESTING=OFF", "CMAKE_POLICY_VERSION_MINIMUM=3.5"]
    configure += [f"-D{each}" for each in defaults]
    source = (tree / "CMakeLists.txt").read_text(errors="replace")
    options = re.findall(r"^\s*option\s*\(\s*(\w+)", source, re.IGNORECASE | re.MULTILINE)
    yield [*configure, *(f"-D{name}=OFF" for name in options if _is_needless(name))]
    yield [*_make_all(), "-C", BUILD_FOLDER]


def _meson(tree: Path) -> Iterator[Command]:
    options = ["--buildtype=plain", "--default-library=static", "--wrap-mode=nodownload"]
    listed = _output(tree, "meson", "introspect", "--buildoptions", "meson.build")
    for option in json.loads(listed) if listed.startswith("[") else []:
        off = {"boolean": "false", "combo": "disabled"}.get(option["type"])
        is_allowed = off in option.get("choices", ["false"])
        if option["section"] == "user" and is_allowed and _is_needless(option["name"]):
            options.append(f"-D{option['name']}={off}")
    yield ["meson", "setup", BUILD_FOLDER, *options, "-Db_lundef=false", "-Dwerror=false"]
    yield ["ninja", "-C", BUILD_FOLDER, "-k", "0", "-j", str(available_cores())]


def _autotools(tree: Path) -> Iterator[Command]:
    if not (tree / "configure").exists():
        yield ["autoreconf", "--force", "--install"]
    script = (tree / "configure").read_text(errors="replace")
    wanted = ["--disable-dependency-tracking", "--disable-maintainer-mode"]
    wanted += ["--disable-shared", "--enable-static", "--disable-nls", "CFLAGS=", "CXXFLAGS="]
    # A script that was written by hand may refuse options that it does not know.
    run = ["sh", "./configure"] if "GNU Autoconf" in script else ["./configure"]
    yield [*run, *wanted] if "GNU Autoconf" in script else run
    # A checkout's times can make the generated files look old. They need not be made again.
    tools = ("ACLOCAL", "AUTOCONF", "AUTOMAKE", "AUTOHEADER", "MAKEINFO")
    yield [*_make_all(), *(f"{tool}=true" for tool in tools)]


def _make(tree: Path) -> Iterator[Command]:
    # With -B, whatever an earlier build has left in the checkout is made again.
    yield [*_make_all(), "-B", "CC=cc", "CXX=c++"]


def _make_all() -> Command:
    return ["make", "-k", f"-j{available_cores()}"]


def _is_needless(option: str) -> bool:
    return bool(_NEEDLESS.search(option)) and not _NEGATED.search(option)


def _cmake_installs(tree: Path) -> str:
    scripts = (tree / BUILD_FOLDER).rglob("cmake_install.cmake")
    text = "\n".join(path.read_text(errors="replace") for path in scripts)
    return "\n".join(re.findall(r"TYPE \w+.*? FILES\s+((?:\"[^\"]*\"\s*)+)", text))


def _meson_installs(tree: Path) -> str:
    listed = _output(tree, "meson", "introspect", "--installed", BUILD_FOLDER)
    return "\n".join(json.loads(listed or "{}"))


def _make_installs(tree: Path) -> str:
    # With -n, make only prints the commands. DESTDIR is for those that it runs all the same.
    tools = ("ACLOCAL", "AUTOCONF", "AUTOMAKE", "AUTOHEADER")
    words = [f"DESTDIR={tree / BUILD_FOLDER}", *(f"{tool}=true" for tool in tools)]
    printed = _output(tree, "make", "-n", "-k", "install", *words).replace("\\\n", " ")
    copying = re.findall(r"^.*\b(?:install|cp)\b.*$", printed, re.MULTILINE)
    # An absolute path here is only a folder that make goes into.
    return "\n".join(copying).replace(f"{tree}/", "").replace(str(tree), "")


def _output(tree: Path, *command: str) -> str:
    """Returns what a command prints. If it cannot run, the build's own commands will say why."""
    try:
        done = subprocess.run(
            command, cwd=tree, stdin=subprocess.DEVNULL, capture_output=True, timeout=_LISTING_S
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode(errors="replace")


# A project that has several is tried with each in this order.
SYSTEMS = [
    BuildSystem("cmake", ("CMakeLists.txt",), "cmake make", _cmake, _cmake_installs),
    BuildSystem("meson", ("meson.build",), "meson ninja-build", _meson, _meson_installs),
    BuildSystem(
        "autotools",
        ("configure", "configure.ac", "configure.in"),
        "autoconf automake autopoint libtool pkg-config make",
        _autotools,
        _make_installs,
    ),
    BuildSystem("make", ("Makefile", "makefile", "GNUmakefile"), "make", _make, _make_installs),
]


def shell_command(command: str) -> BuildSystem:
    """Returns the build system that runs a user's own command."""
    return BuildSystem("command", (), "", lambda _: iter([["sh", "-ec", command]]), lambda _: "")
