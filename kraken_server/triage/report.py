"""The text of a bug's report."""

import re
from collections.abc import Sequence

from kraken_server.executor.records import Fault
from kraken_server.executor.startup import stderr_tail
from kraken_server.models import Frame
from kraken_server.text import printable
from kraken_server.triage.symbolizer import Symbolizer

# A frame as sanitizers print it when they do not symbolise.
_RAW_FRAME = re.compile(
    rb"^ *#(\d{1,6}) 0x[0-9a-f]+ +\(([^\n]+?)\+0x([0-9a-f]{1,16})\).*$", re.MULTILINE
)
_SHOWN_FRAMES = 64


def describe(frame: Frame) -> str:
    place = f"{frame.file}:{frame.line}" if frame.file and frame.line else frame.file
    return f"{frame.function} {place or f'({frame.module})'}"


def write_report(
    title: str, fault: Fault, stack: Sequence[Frame], stderr: bytes, symbolizer: Symbolizer
) -> str:
    parts = [title]
    if fault.address:
        parts.append(f"The fault was at address {fault.address:#x}.")
    if stack:
        lines = (f"    #{i} {describe(frame)}" for i, frame in enumerate(stack[:_SHOWN_FRAMES]))
        parts.append("\n".join(["Stack:", *lines]))
    if fault.report:
        parts.append(_symbolise(fault.report, symbolizer))
    if own_output := stderr.replace(fault.report, b"").strip():
        parts.append(f"The target's stderr:\n{stderr_tail(own_output)}")
    return "\n\n".join(part.strip("\n") for part in parts) + "\n"


def _symbolise(report: bytes, symbolizer: Symbolizer) -> str:
    known = symbolizer.resolve((m[2], int(m[3], 16)) for m in _RAW_FRAME.finditer(report))

    def rewrite(match: re.Match[bytes]) -> bytes:
        frames = known[match[2], int(match[3], 16)]
        return "\n".join(f"    #{int(match[1])} {describe(frame)}" for frame in frames).encode()

    return printable(_RAW_FRAME.sub(rewrite, report))
