"""Warnings that fuzzing is going badly, drawn from what the workers report."""

from collections import Counter

from kraken_server.ipc.protocol import Fallback
from kraken_server.ipc.records import COUNTS, RunnerFallback
from kraken_server.models import Notice
from kraken_server.worker.messages import Report

_RUNS_TO_NOTICE = 2000
_SECONDS_TO_NOTICE = 3
FEW_INPUTS = 6  # If more inputs than this have reached new edges, the input surely matters.
_SLOW_RUNS_PER_S = 50
_LEAST_TIMEOUTS = 10
_TIMEOUTS_SHARE = 0.4  # of the time
_LEAST_UNSTABLE = 8
_UNSTABLE_SHARE = 0.1  # of the features of a run

INPUT_IGNORED = Notice(
    code="input-ignored",
    message="No input has changed what the target does.",
    remedy="If it reads a file, put @@ where the file's name goes, as @@.png if it needs an "
    "extension. Otherwise give it valid seeds.",
)
INPUTS_REJECTED = Notice(
    code="inputs-rejected",
    message="The target rejects nearly every input at once.",
    remedy="Give it valid seeds. If it checks a signature or a hash, switch that off for fuzzing.",
)
TIMEOUTS = Notice(
    code="timeouts",
    message="Much of the time is spent on runs that time out.",
    remedy="If the target hangs, fix that. Otherwise raise --timeout, or lower --max-len.",
)
SLOW = Notice(
    code="slow-target",
    message=f"The target makes fewer than {_SLOW_RUNS_PER_S} runs a second on a core.",
    remedy="Use a harness, build with -O2, use small seeds, and keep sanitizers in a separate "
    "build that you give as --sanitized.",
)
UNSTABLE = Notice(
    code="unstable-coverage",
    message="The same input covers different code from run to run, which misleads the search.",
    remedy="Reset the target's state between runs and avoid threads, or try --runner fork.",
)
FALSE_STARTS = Notice(
    code="flaky-start",
    message="The target sometimes crashes as it starts, before any input, and is started again.",
    remedy="Sanitizers from before clang 18 do that under wide address randomisation, so use a "
    "newer clang. Otherwise look at the target's constructors.",
)

_HARNESS = "A harness that calls its code directly would be faster."
_REASONS = {
    Fallback.SANITIZER: (
        "it is built with a sanitizer other than ASan and UBSan",
        "Fuzz a plain build or one with ASan, and give this one as --sanitized.",
    ),
    Fallback.UNSUPPORTED: (
        "this machine or process does not allow it",
        "It needs Linux 5.9, seccomp filters, a readable /proc/self/pagemap, and a target with "
        "under 16 GiB of writable memory at the start of main().",
    ),
    Fallback.SYSTEM_CALL: ("most runs {call}, which cannot be undone", _HARNESS),
    Fallback.DEATHS: ("many runs crash", "Fix its most frequent crash."),
    Fallback.DISAGREED: (
        "rewound runs behaved differently from fresh ones",
        "It may depend on its process id, or on files that earlier runs wrote.",
    ),
    Fallback.NO_FASTER: ("rewinding was no faster", _HARNESS),
}
# These are the system calls that most often prevent rewinding, by their numbers on x86-64.
_CALLS = {
    0: "stdio's functions on a socket", 1: "write with more than a socket holds",
    10: "mprotect", 11: "munmap", 13: "sigaction", 28: "madvise", 41: "socket", 56: "clone",
    57: "fork", 58: "vfork", 59: "execve", 62: "kill", 80: "chdir", 81: "fchdir", 95: "umask",
    131: "sigaltstack", 157: "prctl", 160: "setrlimit", 302: "setrlimit", 435: "clone",
}  # fmt: skip


class RunWarnings:
    """Adds up the workers' reports, and decides which warnings apply at the moment."""

    def __init__(self, is_harness: bool) -> None:
        self._is_harness = is_harness
        self._counts = Counter[str]()
        self._busy_s = 0.0

    @property
    def has_tried(self) -> bool:
        """Says whether there has been enough fuzzing for inputs to make a difference."""
        return self._counts["runs"] >= _RUNS_TO_NOTICE or self._busy_s >= _SECONDS_TO_NOTICE

    def receive(self, report: Report) -> None:
        """Adds a worker's report to the totals."""
        # Runs of seeds report no time, and say nothing about the search.
        names = COUNTS if report.seconds else ["false_starts"]
        self._counts.update({name: getattr(report.result, name) for name in names})
        self._busy_s += report.seconds

    def review(
        self, feature_finds: int, edge_finds: int, *, covered: float, run_limit_s: float
    ) -> dict[Notice, bool]:
        """Says of each warning whether it applies now. `covered` is a fraction of all edges."""
        counts, busy_s = self._counts, self._busy_s
        has_tried = counts["runs"] >= _RUNS_TO_NOTICE
        is_ignored = has_tried and feature_finds <= 1 and not self._is_harness
        is_stalled = edge_finds <= FEW_INPUTS and covered <= 0.25
        is_rejected = feature_finds <= 1 or is_stalled
        is_rejected |= counts["rejected"] > 0.99 * counts["runs"]
        timeouts, unsteady = counts["timeouts"], counts["unsteady"]
        times_out = timeouts >= max(_LEAST_TIMEOUTS, _TIMEOUTS_SHARE * busy_s / run_limit_s)
        is_slow = busy_s >= _SECONDS_TO_NOTICE and counts["runs"] < _SLOW_RUNS_PER_S * busy_s
        return {
            INPUT_IGNORED: is_ignored,
            INPUTS_REJECTED: has_tried and is_rejected and not is_ignored,
            TIMEOUTS: times_out,
            SLOW: is_slow and not times_out,
            UNSTABLE: unsteady >= max(_LEAST_UNSTABLE, _UNSTABLE_SHARE * counts["probed"]),
            FALSE_STARTS: counts["false_starts"] > 0,
        }


def explain_fallback(fallback: RunnerFallback) -> Notice:
    """Returns a warning that says why the target is forked, and not rewound, for each run."""
    reason, remedy = _REASONS[fallback.reason]
    if (number := fallback.system_call) is None:
        call = "start a thread or a process"
    else:
        call = f"call {_CALLS[number]}" if number in _CALLS else f"make system call {number}"
    message = f"The target is forked for each run, not rewound, because {reason.format(call=call)}."
    return Notice(code="no-rewind", message=message, remedy=remedy)
