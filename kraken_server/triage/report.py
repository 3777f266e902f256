"""The text of a bug's report."""

import re
from collections.abc import Mapping

from kraken_server.executor import wire
from kraken_server.executor.startup import stderr_tail
from kraken_server.insight.symbolizer import Address, Symbolizer
from kraken_server.models import Frame
from kraken_server.text import hide_values, one_line, printable
from kraken_server.triage.sanitizer import RAW_FRAME
from kraken_server.triage.sighting import Sighting
from kraken_server.triage.stacks import symbolise

_SHOWN_FRAMES = 64


def describe(frame: Frame) -> str:
    place = f"{frame.file}:{frame.line}" if frame.file and frame.line else frame.file
    return one_line(f"{frame.function} {place or f'({frame.module})'}")


def write_report(
    title: str, sighting: Sighting, symbolizer: Symbolizer, variables: Mapping[str, str]
) -> str:
    """The values of the `variables` are hidden in what the target printed."""
    fault, stack = sighting.fault, sighting.whole[:_SHOWN_FRAMES]
    parts = [one_line(title)]
    if fault.in_child:
        parts.append("This happened in a child process, which the target had started.")
    if fault.was_killed:
        parts.append(
            "The run ended with a SIGKILL that Kraken did not send, so there is no stack. Most "
            "likely the kernel killed it because the machine or the container ran out of memory."
        )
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
        parts.append(f"The target's stderr:\n{hide_values(stderr_tail(own_output), variables)}")
    return "\n\n".join(part.strip("\n") for part in parts) + "\n"


def _symbolise(report: bytes, symbolizer: Symbolizer) -> str:
    known = symbolizer.resolve((m[2], int(m[3], 16)) for m in RAW_FRAME.finditer(report))
    previous: tuple[Address, int] | None = None  # the last frame, and where its line ended

    def rewrite(match: re.Match[bytes]) -> bytes:
        nonlocal previous
        address = match[2], int(match[3], 16)
        # A sanitizer that symbolises prints an address again for each function inlined there.
        is_repeat = previous == (address, match.start()) and len(known[address]) > 1
        previous = address, match.end()
        shown = [] if is_repeat else symbolise([address], symbolizer)
        return "".join(f"    #{int(match[1])} {describe(frame)}\n" for frame in shown).encode()

    return printable(RAW_FRAME.sub(rewrite, report))
