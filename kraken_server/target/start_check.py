"""Finds out whether a target gets past its start-up, by tracing one of its runs."""

import asyncio
import time
from contextlib import suppress

from kraken_server.errors import KrakenError
from kraken_server.health import NOTHING_FUZZED
from kraken_server.ipc.executor import StoppedError
from kraken_server.ipc.listeners import describe_listeners
from kraken_server.ipc.records import Target
from kraken_server.ipc.refusals import ABOUT_ISOLATION, describe_refusals
from kraken_server.ipc.traced_run import TracedRun, trace_run
from kraken_server.models import Notice
from kraken_server.target.run_warnings import FEW_INPUTS
from kraken_server.util.threads import in_thread

SANDBOX_REFUSED = "sandbox-refused"

_CLOSING_S = 2.0  # how long a trace may delay the end of a campaign
_ABOUT_INPUT = (
    "Check its arguments. If it reads a file, put @@ where the file's name goes, as @@.png if it "
    "needs an extension."
)
_ABOUT_CLIENT = "Check that its configuration lets in a client from 127.0.0.1."


class StartCheck:
    """Traces a run in the background, to explain why inputs make no difference to a target."""

    def __init__(self, target: Target, is_harness: bool) -> None:
        self._target = target
        self._is_harness = is_harness
        self._task: asyncio.Task[None] | None = None
        self._inputs_at_trace = -1
        self._deadline = float("inf")
        self._run: TracedRun | None = None

    @property
    def blames_sandbox(self) -> bool:
        """Says whether the sandbox refused the traced run something that is not routine."""
        run = self._run
        return bool(run and (run.listeners or any(not each.is_routine for each in run.refusals)))

    def wants_input(self, feature_finds: int, edge_finds: int) -> bool:
        """Says whether another run is worth tracing, given what the corpus has found so far."""
        if (self._task and not self._task.done()) or edge_finds == self._inputs_at_trace:
            return False
        if self._is_harness:
            return feature_finds <= 1
        return not self._task or bool(
            self._run and not self._run.read_input and edge_finds <= FEW_INPUTS
        )

    def trace(self, data: bytes, edge_finds: int) -> None:
        """Starts to trace a run on this input."""
        self._inputs_at_trace = edge_finds
        # A program may see that its input is empty without reading it.
        self._task = asyncio.create_task(self._trace(data or b"\n"))

    async def close(self, edge_finds: int) -> None:
        """Ends the trace in progress, after a short wait if the target still seems stuck."""
        wait_s = _CLOSING_S if edge_finds <= FEW_INPUTS else 0
        self._deadline = time.monotonic() + wait_s
        if self._task:
            await self._task

    def review(self, feature_finds: int, edge_finds: int, *, has_tried: bool) -> Notice | None:
        """Returns a warning if the traced run shows that the target is stuck or was refused.

        `has_tried` says that there have been enough runs for inputs to make a difference.
        """
        notice = self._review(feature_finds, edge_finds, has_tried)
        if notice and self._run and self._run.failure and self._target.sandbox.is_isolated:
            return notice.model_copy(update={"remedy": f"{ABOUT_ISOLATION} {notice.remedy}"})
        return notice

    def _review(self, feature_finds: int, edge_finds: int, has_tried: bool) -> Notice | None:
        if not (run := self._run):
            return None
        is_uniform = feature_finds <= 1
        if run.listeners and edge_finds <= FEW_INPUTS:
            cause, remedy = describe_listeners(run.listeners)
            message = f"Nothing was fuzzed: the target reads no input. {cause}"
            return Notice(code=NOTHING_FUZZED, message=message, remedy=remedy, stderr=run.stderr)
        if run.read_input is False and edge_finds <= FEW_INPUTS and self._target.socket:
            return _stuck(run, "reads nothing from its client", _ABOUT_CLIENT)
        if run.read_input is False and edge_finds <= FEW_INPUTS:
            return _stuck(run, f"{run.failure or 'ends'} without reading its input", _ABOUT_INPUT)
        if is_uniform and run.failure and (has_tried or self.blames_sandbox):
            remedy = "Check that it runs by hand with these arguments, and give it valid seeds."
            return _stuck(run, f"{run.failure} in the same place, whatever its input", remedy)
        may_not_read = run.read_input is None and not self._is_harness
        if is_uniform and has_tried and (self.blames_sandbox or may_not_read):
            remedy = _ABOUT_INPUT if may_not_read else ""
            return _stuck(run, "does the same whatever its input", remedy)
        if run.failure and self.blames_sandbox:
            cause, remedy = describe_refusals(run.refusals)
            message = f"On an input that was tried, the target {run.failure}. {cause}"
            return Notice(code=SANDBOX_REFUSED, message=message, remedy=remedy, stderr=run.stderr)
        return None

    async def _trace(self, data: bytes) -> None:
        # A target that cannot start at all fails its workers, and they say why.
        with suppress(KrakenError, StoppedError):
            self._run = await in_thread(trace_run, self._target, data, self._is_late) or self._run

    def _is_late(self) -> bool:
        return time.monotonic() >= self._deadline


def _stuck(run: TracedRun, what: str, remedy: str) -> Notice:
    message = f"Nothing was fuzzed: the target {what}."
    if run.refusals:
        cause, allowing = describe_refusals(run.refusals)
        message, remedy = f"{message} {cause}", f"{allowing} {remedy}".strip()
    return Notice(code=NOTHING_FUZZED, message=message, remedy=remedy, stderr=run.stderr)
