"""The text of a bug's report."""

import re

from kraken_server.executor import wire
from kraken_server.executor.startup import stderr_tail
from kraken_server.insight.symbolizer import Symbolizer
from kraken_server.models import Frame
from kraken_server.text import printable
from kraken_server.triage import names
from kraken_server.triage.sanitizer import RAW_FRAME
from kraken_server.triage.sighting import Sighting

_SHOWN_FRAMES = 64


def describe(frame: Frame) -> str:
    place = f"{frame.file}:{frame.line}" if frame.file and frame.line else frame.file
    return f"{frame.function} {place or f'({frame.module})'}"


def write_report(title: str, sighting: Sighting, symbolizer: Symbolizer) -> str:
    fault, stack = sighting.fault, sighting.whole[:_SHOWN_FRAMES]
    parts = [title]
    if fault.address == wire.NO_ADDRESS:
        parts.append("The fault was at an address that cannot exist.")
    elif fault.address:
        parts.append(f"The fault was at address {fault.address:#x}.")
    if stack:
        lines = (f"    #{i} {describe(frame)}" for i, frame in enumerate(stack))
        parts.append("\n".join(["Stack:", *lines]))
    if fault.report:
        parts.append(_symbolise(fault.report, symbolizer))
    if own_output := sighting.stderr.replace(fault.report, b"").strip():
        parts.append(f"The target's stderr:\n{stderr_tail(own_output)}")
    return "\n\n".join(part.strip("\n") for part in parts) + "\n"


def _symbolise(report: bytes, symbolizer: Symbolizer) -> str:
    known = symbolizer.resolve((m[2], int(m[3], 16)) for m in RAW_FRAME.finditer(report))

    def rewrite(match: re.Match[bytes]) -> bytes:
        frames = known[match[2], int(match[3], 16)]
        shown = (frame for frame in frames if not names.is_krakens(frame))
        return "".join(f"    #{int(match[1])} {describe(frame)}\n" for frame in shown).encode()

    return printable(RAW_FRAME.sub(rewrite, report))
