"""Turns addresses into functions and lines, with llvm-symbolizer."""

import json
import os
import subprocess
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from threading import Lock, Timer
from typing import Any

from kraken_server.coverage.python_source import frame_at
from kraken_server.errors import KrakenError
from kraken_server.languages import rust
from kraken_server.models import Frame
from kraken_server.toolchain.clang import find_symbolizer
from kraken_server.util.text import printable

Address = tuple[bytes, int]  # an object file, and an offset in it; or Python source, and a line

_LIMIT_S = 60
_TRIES = 2
# An idle process is ended to free its memory, but not at once, because starting it takes longer
# than replaying a crash.
_IDLE_S = 5
_LINES_AT_ONCE = 32  # This many fit in the pipe, so writing them cannot block.


class Symbolizer:
    """A cache of source locations, filled by an llvm-symbolizer that is started on demand."""

    def __init__(self) -> None:
        self._known: dict[Address, list[Frame]] = {}
        self._process: subprocess.Popen[bytes] | None = None
        self._idle: Timer | None = None
        self._lock = Lock()

    @cached_property
    def _program(self) -> str | None:
        return find_symbolizer()

    def close(self) -> None:
        """Ends the llvm-symbolizer process. The next look-up starts a new one."""
        with self._lock:
            if process := self._process:
                self._process = None
                process.kill()
                with suppress(OSError), process:
                    pass

    def resolve(self, addresses: Iterable[Address]) -> dict[Address, list[Frame]]:
        """Returns one frame or more for each address, with the functions inlined there first.

        Raises KrakenError if the symbolizer fails, since a bug's name must not depend on that.
        """
        wanted = list(dict.fromkeys(addresses))
        missing = [address for address in wanted if address not in self._known]
        found = {a: [frame_at(*a)] for a in missing if a[0].endswith(b".py")}
        found |= self._look_up([a for a in missing if a not in found and _can_ask_about(a[0])])
        self._known |= {address: found.get(address) or [_unnamed(address)] for address in missing}
        return {address: self._known[address] for address in wanted}

    def frames(self, stack: Sequence[Address]) -> list[Frame]:
        """Returns the frames of a whole stack, including those of inlined functions."""
        known = self.resolve(stack)
        return [frame for address in stack for frame in known[address]]

    def _look_up(self, addresses: list[Address]) -> dict[Address, list[Frame]]:
        if not self._program or not addresses:
            return {}
        for _ in range(_TRIES):
            try:
                with self._lock:
                    answers = self._ask(self._program, addresses)
            except (OSError, ValueError):
                self.close()
                continue
            return {
                address: [_frame(address, symbol) for symbol in answer["Symbol"]]
                for address, answer in zip(addresses, answers, strict=False)
                if answer.get("Symbol")
            }
        raise KrakenError(
            f"{self._program} died, or did not answer.",
            "Check that it runs by hand, and that the machine has memory to spare.",
        )

    def _ask(self, program: str, addresses: list[Address]) -> list[Any]:
        if self._idle:
            self._idle.cancel()
        process = self._process = self._process or subprocess.Popen(
            [program, "--output-style=JSON"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"DEBUGINFOD_URLS": "", "LLVM_SYMBOLIZER_OPTS": ""},
            start_new_session=True,  # Ctrl-C must not reach it.
        )
        assert process.stdin
        assert process.stdout
        limit, answers = _later(_LIMIT_S, process.kill), []
        try:
            for start in range(0, len(addresses), _LINES_AT_ONCE):
                some = addresses[start : start + _LINES_AT_ONCE]
                process.stdin.write(b"".join(b'"%s" 0x%x\n' % address for address in some))
                process.stdin.flush()
                lines = [process.stdout.readline() for _ in some]
                answers += [json.loads(line.decode(errors="replace")) for line in lines]
        finally:
            limit.cancel()
        self._idle = _later(_IDLE_S, self.close)
        return answers


def _later(seconds: float, action: Callable[[], None]) -> Timer:
    timer = Timer(seconds, action)
    timer.daemon = True
    timer.start()
    return timer


def _can_ask_about(path: bytes) -> bool:
    """Says whether a path, which the target supplied, is safe to send to llvm-symbolizer."""
    return not set(path) & set(b'"\r\n\0') and os.path.isfile(path)


def _unnamed(address: Address) -> Frame:
    module = printable(os.path.basename(address[0]))
    return Frame(function=f"{module}+{address[1]:#x}", file=None, line=None, module=module)


def _frame(address: Address, symbol: dict[str, str]) -> Frame:
    unnamed = _unnamed(address)
    name = symbol["FunctionName"]
    return Frame(
        function=printable(rust.bare_name(name) if rust.is_source(symbol["FileName"]) else name)
        or unnamed.function,
        file=printable(os.path.normpath(symbol["FileName"])) if symbol["FileName"] else None,
        line=int(symbol["Line"]) or None,
        column=int(symbol["Column"]) or None,
        function_line=int(symbol["StartLine"]) or None,
        module=unnamed.module,
    )
