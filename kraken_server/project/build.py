"""Builds two copies of a checkout with Kraken's compilers: a fast one, and a sanitized twin."""

import fcntl
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path

import kraken_server
from kraken_server.errors import KrakenError
from kraken_server.project.build_systems import SYSTEMS, BuildSystem, Command, shell_command
from kraken_server.project.checkout import Checkout
from kraken_server.project_file import FILE, BuildRecipe
from kraken_server.store.files import explain_os_errors
from kraken_server.toolchain.clang import find_clang
from kraken_server.util.packages import how_to_install
from kraken_server.util.text import OUTPUT_HEADING, format_count, printable

Say = Callable[[str], None]

_FAST_FLAGS = ["-O2"]
# ASan cannot see an overflow from one member of a struct into the next, and `array-bounds` can.
_TWIN_FLAGS = ["-O1", "-fsanitize=address,array-bounds"]
_COMMON_FLAGS = ["-Wno-error", "-fno-lto", "-DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION"]
_COMPILERS = {"cc": ("cc", "gcc", "clang"), "cxx": ("c++", "g++", "clang++")}
# Each compiler notes its command line. A shared library lacks ASan's runtime until it is loaded.
_SCRIPT = """#!/bin/sh
[ -z "$KRAKEN_CALLS" ] || printf '%s\\0' "$PWD" "$@" > "$(mktemp "$KRAKEN_CALLS/XXXXXXXXXX")"
case " $* " in *" -shared "*) set -- "$@" -Wl,-z,undefs ;; esac
exec {compiler} "$@" --start-no-unused-arguments {flags} --end-no-unused-arguments
"""
_PROGRESS_S = 10
_LOG_LINES = 20
_LONGEST_LINE = 300
_MISSING = re.compile(
    r"'([^']+\.h\w*)' file not found|cannot find -l(\S+)|Could NOT find (\w+)|No package '([^']+)'|"
    r"Dependency \"([^\"]+)\" not found|(\S+): (?:command )?not found|"
    r"make.*: (\S+): No such file|(\S+) program was not found|Can't exec \"([^\"]+)\""
)


class LoggedError(KrakenError):
    """An error that quotes a compiler or a build."""

    def __init__(self, cause: str, remedy: str, output: str) -> None:
        super().__init__(cause, remedy)
        self.output = printable(output)

    def __str__(self) -> str:
        return f"{super().__str__()}\n{OUTPUT_HEADING}\n{self.output}"


class BuildError(LoggedError):
    """A command of a build has failed."""

    def __init__(self, command: Command, log: Path, packages: str = "") -> None:
        text = log.read_text(errors="replace")
        lines = text.splitlines()
        # A build that keeps going has its first error far from its end.
        first = next((n for n, line in enumerate(lines) if "error: " in line), len(lines))
        earlier = [lines[first], "..."] if first < len(lines) - _LOG_LINES else []
        tail = [line[:_LONGEST_LINE] for line in [*earlier, *lines[-_LOG_LINES:]]]
        if not shutil.which(command[0]) and "/" not in command[0]:
            remedy = f"Install {command[0]}. {how_to_install(packages)}"
        elif missing := _MISSING.search(text):
            name = next(filter(None, missing.groups()))
            remedy = f"It seems to need {name}. Install the package that has it, and try again."
        else:
            remedy = (
                "Check that the project builds with clang. If it needs other options, give the "
                f"whole command to `kraken init --build`, or as `command` under [build] in {FILE}."
            )
        cause = f"`{shlex.join(command)}` failed."
        super().__init__(cause, f"{remedy} The whole log is {log}.", "\n".join(tail))


class Tree:
    """A copy of the checkout, with the compilers that build it."""

    def __init__(self, checkout: Checkout, is_twin: bool) -> None:
        self.checkout, self.is_twin = checkout, is_twin
        self.folder = checkout.workspace / ("twin" if is_twin else "fast")
        self.root, self.calls = self.folder / "source", self.folder / "calls"
        self.log = self.folder / "build.log"
        self._process: subprocess.Popen[bytes] | None = None
        self._is_cancelled = False

    def compiler(self, is_cxx: bool) -> str:
        """Returns the path of a compiler, which adds this tree's flags."""
        return str(self.folder / "bin" / ("c++" if is_cxx else "cc"))

    def build(self, system: BuildSystem) -> BuildError | None:
        """Copies the checkout and builds it. Returns the error if only the last command fails."""
        self._copy()
        self.write_compilers()
        failure = None
        for command in system.commands(self.root):
            if failure:
                raise failure
            if not self._run(command):
                failure = BuildError(command, self.log, system.packages)
                if command[0] not in ("make", "ninja"):
                    raise failure
        return failure

    def cancel(self) -> None:
        """Ends the command that is running, with all of its processes, and starts no other."""
        self._is_cancelled = True
        if self._process and self._process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def write_compilers(self) -> None:
        """Writes a script for each name under which a build may call a compiler."""
        flags = [*(_TWIN_FLAGS if self.is_twin else _FAST_FLAGS), *_COMMON_FLAGS]
        # Stacks and coverage then name the checkout's files, and not the copies.
        flags.append(f"-fdebug-prefix-map={self.root}={self.checkout.root}")
        (self.folder / "bin").mkdir(parents=True, exist_ok=True)
        for function, names in _COMPILERS.items():
            code = f"from kraken_server.toolchain.wrapper import {function}; {function}()"
            compiler = ["env", f"KRAKEN_CLANG={find_clang()}", sys.executable, "-Pc", code]
            script = _SCRIPT.format(compiler=shlex.join(compiler), flags=shlex.join(flags))
            for name in names:
                (self.folder / "bin" / name).write_bytes(os.fsencode(script))
                (self.folder / "bin" / name).chmod(0o755)

    def _copy(self) -> None:
        with explain_os_errors("Check its files and the free space.", "Cannot copy the checkout"):
            if self.folder.exists():
                shutil.rmtree(self.folder)
            self.calls.mkdir(parents=True)
            self.root.mkdir()
            for path in self.checkout.files:
                (self.root / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(self.checkout.root / path, self.root / path, follow_symlinks=False)

    def _run(self, command: Command) -> bool:
        inherited = {k: v for k, v in os.environ.items() if k not in ("MAKEFLAGS", "MAKELEVEL")}
        variables = {
            "CC": self.compiler(is_cxx=False),
            "CXX": self.compiler(is_cxx=True),
            "PATH": f"{self.folder / 'bin'}:{os.environ.get('PATH', os.defpath)}",
            "PWD": str(self.root),
            "KRAKEN_CALLS": str(self.calls),
            "ASAN_OPTIONS": "detect_leaks=0",  # A build's own tools need not free their memory.
        }
        with self.log.open("ab", buffering=0) as log:
            log.write(os.fsencode(f"$ {shlex.join(command)}\n"))
            if self._is_cancelled:
                return False
            try:
                self._process = subprocess.Popen(
                    command,
                    cwd=self.root,
                    env=inherited | variables,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    process_group=0,
                )
            except OSError as error:
                log.write(os.fsencode(f"{command[0]}: {error.strerror}\n"))
                return False
            return self._process.wait() == 0


class ProjectBuild:
    """The fast build of a checkout and its twin. They are made again if any file has changed."""

    def __init__(self, checkout: Checkout, say: Say) -> None:
        self.checkout, self._say = checkout, say
        self.fast, self.twin = self.trees = Tree(checkout, False), Tree(checkout, True)
        self.recipe = BuildRecipe()
        self.installs = ""  # This text names the files that the project would install.
        self.failure: BuildError | None = None  # It is set if only a part could be built.
        self._stamp = checkout.workspace / "built.json"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other commands from building the same checkout meanwhile."""
        self.checkout.workspace.mkdir(parents=True, exist_ok=True)
        with (self.checkout.workspace / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                cause = f"Another command is building {self.checkout.root}."
                raise KrakenError(cause, "Wait for it to end.") from None
            self._delete_orphans()
            yield

    def _delete_orphans(self) -> None:
        """Deletes the builds of checkouts that no longer exist."""
        own = self.checkout.workspace / "checkout"
        if not own.is_symlink():
            own.symlink_to(self.checkout.root)
        for folder in self.checkout.workspace.parent.glob("*/"):
            if (folder / own.name).is_symlink() and not (folder / own.name).exists():
                shutil.rmtree(folder, ignore_errors=True)

    def update(self, recipe: BuildRecipe | None, has_code: Callable[[Tree], bool]) -> None:
        """Builds as the recipe says, or else with each build system until one works."""
        systems = self._systems(recipe)
        for system, following in zip(systems, [*systems[1:], None], strict=True):
            self.recipe = recipe or BuildRecipe.model_validate({"system": system.name})
            try:
                if not self._is_current():
                    self._build(system, has_code)
                return
            except BuildError as error:
                if not following:
                    raise
                self._say(f"{error.cause} Trying {following.name} instead of {system.name}.")

    def _systems(self, recipe: BuildRecipe | None) -> list[BuildSystem]:
        if recipe and recipe.command:
            return [shell_command(recipe.command)]
        wanted = [each for each in SYSTEMS if not recipe or recipe.system in (None, each.name)]
        root = self.checkout.root
        if found := [each for each in wanted if any((root / m).is_file() for m in each.marks)]:
            return found
        marks = ", ".join(each.marks[0] for each in wanted)
        raise KrakenError(
            f"{root} has none of these files: {marks}.",
            "Run this in the project's top folder, or say how to build it with `kraken init "
            "--build COMMAND`.",
        )

    def _state(self) -> list[str]:
        version = f"{kraken_server.__version__} {_SCRIPT} {_TWIN_FLAGS} {find_clang()}"
        flags = [os.environ.get(name, "") for name in ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS")]
        return [self.checkout.fingerprint(), self.recipe.model_dump_json(), version, *flags]

    def _is_current(self) -> bool:
        with suppress(OSError, ValueError):
            state, self.installs = json.loads(self._stamp.read_text())
            if state == self._state():
                self._say("The project has not changed since it was built.")
                for tree in self.trees:
                    tree.write_compilers()
                return True
        return False

    def _build(self, system: BuildSystem, has_code: Callable[[Tree], bool]) -> None:
        self._stamp.unlink(missing_ok=True)
        state, started = self._state(), time.monotonic()
        how = "its command" if self.recipe.command else system.name
        self._say(f"Building {self.checkout.name} with {how}: a fast build, and one with ASan.")
        with ThreadPoolExecutor() as pool:
            builds = [pool.submit(tree.build, system) for tree in self.trees]
            try:
                while wait(builds, _PROGRESS_S).not_done:
                    calls = sum(len(list(tree.calls.glob("*"))) for tree in self.trees)
                    elapsed = time.monotonic() - started
                    self._say(f"  {elapsed:.0f} s, {format_count(calls, 'compiler run')}")
            except KeyboardInterrupt:
                for tree in self.trees:
                    tree.cancel()
                raise
        failures = [each.result() for each in builds]
        self.failure = next(filter(None, failures), None)
        if not all(map(has_code, self.trees)):
            raise self.failure or KrakenError(
                "The build has made no library or program with Kraken's compilers.",
                f"Check that it compiles with $CC or $CXX. Its log is {self.fast.log}.",
            )
        self.installs = system.installs(self.fast.root)
        if not self.failure:  # A build that partly failed is tried again the next time.
            self._stamp.write_text(json.dumps([state, self.installs]))
        self._say(f"Built in {time.monotonic() - started:.0f} s.")
