"""Lets a crash be blamed on the user's code that is linked in without coverage.

Only instrumented frames count towards a bug's signature. Without this step, all crashes in a static
library that gcc built would be one bug, in the instrumented function that calls the library.
"""

from itertools import takewhile

from msgspec.structs import replace

from kraken_server.executor.records import Fault, RawFrame
from kraken_server.executor.wire import Outcome
from kraken_server.insight.uncovered import find_uncovered


def with_static_frames(fault: Fault) -> Fault:
    """Marks such frames as instrumented, up to the first that is. Blocks to read each file once.

    A run that hangs or takes too much memory is stopped at a chance place, so it is left as it is.
    """
    if fault.outcome is not Outcome.CRASHED or fault.is_guessed:
        return fault
    inner = list(takewhile(lambda frame: not frame.instrumented, fault.frames))
    marked = [replace(frame, instrumented=_is_users(frame)) for frame in inner]
    return replace(fault, frames=marked + fault.frames[len(inner) :])


def _is_users(frame: RawFrame) -> bool:
    return frame.path is not None and find_uncovered(frame.path).holds(frame.offset)
