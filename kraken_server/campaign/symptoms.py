"""Signs, in what the workers report, that fuzzing is not working. Each goes when its cause does."""

from collections import Counter

from kraken_server.executor.records import COUNTS
from kraken_server.models import Notice
from kraken_server.worker.messages import Report

_RUNS_TO_NOTICE = 2000
_SECONDS_TO_NOTICE = 3
_FEW_WAYS = 6  # inputs that reached new edges
_SLOW_RUNS_PER_S = 50
_LEAST_TIMEOUTS = 10
_TIMEOUTS_SHARE = 0.4  # of the time
_LEAST_UNSTEADY = 8
_UNSTEADY_SHARE = 0.1  # of the features of a run

INPUT_IGNORED = Notice(
    code="input-ignored",
    message="No input has changed what the target does.",
    remedy="If it reads a file, put @@ where the file's name goes, as @@.png if it needs an "
    "extension. Otherwise give it valid seeds.",
)
INPUTS_REJECTED = Notice(
    code="inputs-rejected",
    message="The target turns nearly every input away at once.",
    remedy="Give it valid seeds. If it checks a signature or a hash, switch that off for fuzzing.",
)
TIMEOUTS = Notice(
    code="timeouts",
    message="Much of the time goes on runs that time out.",
    remedy="Mend the hang if it is one. Otherwise raise --timeout, or lower --max-len.",
)
SLOW = Notice(
    code="slow-target",
    message=f"The target makes fewer than {_SLOW_RUNS_PER_S} runs a second on a core.",
    remedy="Use a harness, build with -O2, keep sanitizers for twins, and use small seeds.",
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


class Symptoms:
    def __init__(self, is_harness: bool) -> None:
        self._is_harness = is_harness
        self._counts = Counter[str]()
        self._busy_s = 0.0

    @property
    def has_tried(self) -> bool:
        """Whether there has been fuzzing enough for inputs to make a difference."""
        return self._counts["runs"] >= _RUNS_TO_NOTICE or self._busy_s >= _SECONDS_TO_NOTICE

    def hear(self, report: Report) -> None:
        names = COUNTS if report.seconds else ["false_starts"]  # seeds tell nothing of the search
        self._counts.update({name: getattr(report.result, name) for name in names})
        self._busy_s += report.seconds

    def review(
        self, *, behaviours: int, ways: int, covered: float, run_limit_s: float
    ) -> dict[Notice, bool]:
        """So many inputs have had new features, and new edges. `covered` is a part of all edges."""
        counts, busy_s = self._counts, self._busy_s
        has_tried = counts["runs"] >= _RUNS_TO_NOTICE
        is_ignored = has_tried and behaviours <= 1 and not self._is_harness
        is_shut_out = behaviours <= 1 or (ways <= _FEW_WAYS and covered <= 0.25)
        is_shut_out |= counts["rejected"] > 0.99 * counts["runs"]
        timeouts, unsteady = counts["timeouts"], counts["unsteady"]
        times_out = timeouts >= max(_LEAST_TIMEOUTS, _TIMEOUTS_SHARE * busy_s / run_limit_s)
        is_slow = busy_s >= _SECONDS_TO_NOTICE and counts["runs"] < _SLOW_RUNS_PER_S * busy_s
        return {
            INPUT_IGNORED: is_ignored,
            INPUTS_REJECTED: has_tried and is_shut_out and not is_ignored,
            TIMEOUTS: times_out,
            SLOW: is_slow and not times_out,
            UNSTABLE: unsteady >= max(_LEAST_UNSTEADY, _UNSTEADY_SHARE * counts["probed"]),
            FALSE_STARTS: counts["false_starts"] > 0,
        }
