"""Turns addresses into functions and lines, with llvm-symbolizer."""

import json
import os
import subprocess
from collections.abc import Iterable, Sequence

from kraken_server.models import Frame
from kraken_server.text import printable

Address = tuple[bytes, int]  # an object file, and an offset as that file numbers it

_LIMIT_S = 60


class Symbolizer:
    def __init__(self, program: str | None) -> None:
        self._program = program
        self._known: dict[Address, list[Frame]] = {}

    def resolve(self, addresses: Iterable[Address]) -> dict[Address, list[Frame]]:
        """Each address gives one frame or more: the functions inlined there come first."""
        wanted = list(dict.fromkeys(addresses))
        missing = [address for address in wanted if address not in self._known]
        self._known |= {address: [_unnamed(address)] for address in missing}
        self._known |= self._look_up([a for a in missing if _can_ask_about(a[0])])
        return {address: self._known[address] for address in wanted}

    def frames(self, stack: Sequence[Address]) -> list[Frame]:
        known = self.resolve(stack)
        return [frame for address in stack for frame in known[address]]

    def _look_up(self, addresses: list[Address]) -> dict[Address, list[Frame]]:
        if not self._program or not addresses:
            return {}
        try:
            output = subprocess.run(
                [self._program, "--output-style=JSON"],
                input=b"".join(b'"%s" 0x%x\n' % address for address in addresses),
                capture_output=True,
                env=os.environ | {"DEBUGINFOD_URLS": "", "LLVM_SYMBOLIZER_OPTS": ""},
                timeout=_LIMIT_S,
                start_new_session=True,  # out of reach of Ctrl-C
            ).stdout
            answers = [json.loads(line.decode(errors="replace")) for line in output.splitlines()]
        except (OSError, ValueError, subprocess.TimeoutExpired):
            return {}
        return {
            address: [_frame(address, symbol) for symbol in answer["Symbol"]]
            for address, answer in zip(addresses, answers, strict=False)
            if answer.get("Symbol")
        }


def _can_ask_about(path: bytes) -> bool:
    """The path came from the target."""
    return not set(path) & set(b'"\r\n\0') and os.path.isfile(path)


def _unnamed(address: Address) -> Frame:
    module = printable(os.path.basename(address[0]))
    return Frame(function=f"{module}+{address[1]:#x}", file=None, line=None, module=module)


def _frame(address: Address, symbol: dict[str, str]) -> Frame:
    unnamed = _unnamed(address)
    return Frame(
        function=printable(symbol["FunctionName"]) or unnamed.function,
        file=printable(os.path.normpath(symbol["FileName"])) if symbol["FileName"] else None,
        line=int(symbol["Line"]) or None,
        column=int(symbol["Column"]) or None,
        function_line=int(symbol["StartLine"]) or None,
        module=unnamed.module,
    )
