"""The warnings that triage gives."""

import shlex
from pathlib import Path

from kraken_server.errors import KrakenError
from kraken_server.health import TRIAGE_FAILING, UNTRIAGED_CRASHES
from kraken_server.models import Notice
from kraken_server.triage.backlog import CRASH
from kraken_server.triage.crash import Crash
from kraken_server.triage.dedup import Rules, blamed_frames
from kraken_server.util.text import printable

RUNS_KILLED = Notice(
    code="runs-killed",
    message="A run was killed from outside, and its input does not fail when it is run alone. The "
    "kernel does that when the machine or the container is out of memory.",
    remedy="Use fewer cores, lower --memory, or give the container more memory.",
)


def triage_failing(error: KrakenError, folder: Path) -> Notice:
    """Returns the warning that an error keeps triage from replaying or symbolising inputs."""
    return Notice(
        code=TRIAGE_FAILING,
        message=printable(f"Triage cannot replay or symbolise failing inputs. {error.cause}"),
        remedy=printable(f"{error.remedy} The inputs are kept in {folder}, and tried again."),
        stderr=error.stderr,
    )


def left_waiting(names: set[str], folder: Path) -> Notice:
    """Returns the warning that a campaign has stopped with failing inputs still untriaged."""
    has_crashes = any(name.startswith(CRASH) for name in names)
    what = "crashed" if has_crashes else "passed the time limit or the memory limit"
    return Notice(
        code=UNTRIAGED_CRASHES if has_crashes else "untriaged",
        message=printable(f"Inputs that {what} still wait for triage, in {folder}."),
        remedy="They will be triaged when the campaign next runs.",
    )


def no_longer_failing(folder: Path) -> Notice:
    """Returns the warning that an untriaged input of an earlier build passes on this one."""
    return Notice(
        code="failed-on-earlier-build",
        message="An input failed on an earlier build, which was replaced before triage got to it. "
        "It does not fail on this one.",
        remedy=printable(f"Do nothing if you fixed that bug. The input is a seed in {folder}."),
    )


def options_wait(names: list[str]) -> Notice:
    """Returns the warning that these options hang or take memory whatever the input file is."""
    skips = shlex.join(f"--skip-option={name}" for name in names)
    return Notice(
        code="options-wait",
        message=printable(
            f"Runs with {', '.join(names)} pass the time limit or the memory limit because of the "
            "options and not the file, so they are not reported as bugs."
        ),
        remedy=printable(f"To spend no time on them, add {skips}."),
    )


def harness_exits(crash: Crash, rules: Rules) -> Notice:
    """Returns the warning that a harness calls exit(), and where."""
    place = "a place that has no coverage"
    for frame in blamed_frames(crash, rules)[:1]:
        place = frame.function
        if frame.file and frame.line:
            place += f" ({frame.file}:{frame.line})"
    return Notice(
        code="harness-exits",
        message=printable(f"The harness calls exit() in {place}, which costs a process each time."),
        remedy="Return an error from there instead. If it should never happen, call abort(), which "
        "Kraken reports as a bug.",
    )


def weaker_verdict(error: KrakenError) -> Notice:
    """Says that bugs cannot be replayed on the baseline's build, and why."""
    message = "Inputs cannot be replayed on the baseline's build, so the verdict is weaker: bugs "
    message += f"are compared by their access and statement. {error.cause}"
    return Notice(code="weaker-verdict", message=printable(message), remedy=printable(error.remedy))
