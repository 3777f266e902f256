"""Decides by evidence whether a crash is an old bug or a new one, where its signature cannot.

Two faults in one function have one signature. They are told apart by replaying the input on an
older build: the baseline's, or else the one in which the function's known bug was found.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from kraken_server.errors import KrakenError
from kraken_server.ipc.protocol import Outcome
from kraken_server.models import Bug, Standing
from kraken_server.store.recorder import Recorder
from kraken_server.triage import dedup, kinds, warnings
from kraken_server.triage.baseline import Baseline
from kraken_server.triage.bugs import BugTracker, Origin, sample_name
from kraken_server.triage.crash import Crash
from kraken_server.triage.other_build import CurrentBuild, KeptBuild, OtherBuild
from kraken_server.triage.verify import VerifiedCrash
from kraken_server.util.threads import in_thread

# With a baseline, this many inputs with one stack are replayed on it. Later ones count as the last.
_REPLAYS_PER_STACK = 16
_OPEN_BUILDS = 3  # Copies of so many earlier builds are kept running.


class KeptBuilds(NamedTuple):
    """The builds that the current one can be compared with."""

    baseline: KeptBuild | None = None
    earlier: Sequence[KeptBuild] = ()  # the campaign's own, oldest first


class Origins:
    """Chooses the bug that a crash belongs to, among those with its signature, or a new one."""

    def __init__(
        self, tracker: BugTracker, recorder: Recorder, current: CurrentBuild, kept: KeptBuilds
    ) -> None:
        self._tracker = tracker
        self._recorder = recorder
        self._current = current
        self._baseline_build = kept.baseline and OtherBuild(kept.baseline, current)
        self.earlier = {each.build.id: each for each in kept.earlier}
        self._open: OrderedDict[str, OtherBuild] = OrderedDict()
        self._placed: dict[object, list[str]] = defaultdict(list)  # bug ids, for each stack

    def close(self) -> None:
        """Ends and deletes the copies of other builds. It blocks."""
        for other in filter(None, (self._baseline_build, *self._open.values())):
            other.close()

    def known(self, crash: Crash) -> Bug | None:
        """Returns the bug that a crash belongs to, if that is clear without a replay."""
        tracker = self._tracker
        first = tracker.find(dedup.signature_of(crash, tracker.rules))
        if not first or (not tracker.baseline and first.found_in == tracker.build.id):
            return first
        placed = self._placed[self._stack_of(crash)]
        is_quick = crash.fault.outcome is Outcome.CRASHED
        enough = _REPLAYS_PER_STACK if self._baseline_build and is_quick else 1
        return tracker[placed[-1]] if len(placed) >= enough else None

    def note(self, crash: Crash, bug: Bug) -> None:
        """Remembers which bug a crash was given to."""
        placed = self._placed[self._stack_of(crash)]
        placed.append(bug.id)
        del placed[:-_REPLAYS_PER_STACK]

    async def find(self, verified: VerifiedCrash) -> Origin:
        """Returns the bug that a verified crash belongs to, and with a baseline, its standing."""
        alike = self._tracker.alike(verified)
        alike.sort(key=lambda bug: not self._is_same_place(verified, bug))
        if self._tracker.baseline:
            return await self._against_baseline(self._tracker.baseline, verified, alike)
        for bug in alike:
            if self._is_same_place(verified, bug) or await self._was_in(bug.found_in, verified):
                return Origin(bug.id)
        return Origin(None)

    def fails_on(self, build_id: str, crash: Crash) -> bool:
        """Says whether an earlier build fails as a crash does. It blocks, and raises if unsure."""
        if build_id not in self._open:
            self._open[build_id] = OtherBuild(self.earlier[build_id], self._current)
        self._open.move_to_end(build_id)
        if len(self._open) > _OPEN_BUILDS:
            self._open.popitem(last=False)[1].close()
        return self._open[build_id].fails_like(crash, self._tracker.rules)

    async def _was_in(self, build_id: str, verified: VerifiedCrash) -> bool:
        """Says whether a crash's fault was in a build. Without evidence, it is taken to be."""
        if build_id not in self.earlier or verified.evidence.flaky:
            return True
        try:
            return await in_thread(self.fails_on, build_id, verified.crash)
        except KrakenError:
            return True

    async def _against_baseline(
        self, baseline: Baseline, verified: VerifiedCrash, alike: list[Bug]
    ) -> Origin:
        is_old = await self._fails_on_baseline(verified.crash)
        signatures = [verified.signature], verified.aliases
        judgement = baseline.judge(verified.evidence, *signatures, is_old)
        is_known = judgement.standing is Standing.KNOWN
        for bug in alike:
            if (bug.baseline is Standing.KNOWN) == is_known:
                return Origin(bug.id, judgement)
        for bug in alike:
            is_same_place = self._is_same_place(verified, bug)
            if is_same_place and not self._tracker.is_judged(bug):
                return Origin(bug.id, judgement)
            # Whether these inputs fail can depend on where the linker has put things, or on chance.
            is_chancy = verified.crash.suggests_corruption or bug.kind in kinds.AT_A_LIMIT
            if is_same_place and not is_known and (is_chancy or verified.evidence.flaky):
                return Origin(bug.id)
        return Origin(None, judgement)

    async def _fails_on_baseline(self, crash: Crash) -> bool | None:
        if not self._baseline_build:
            return None
        try:
            return await in_thread(self._baseline_build.fails_like, crash, self._tracker.rules)
        except KrakenError as error:
            self._recorder.set_notice(warnings.weaker_verdict(error), True)
            return None

    def _is_same_place(self, verified: VerifiedCrash, bug: Bug) -> bool:
        evidence = verified.evidence
        has_lines = bug.kind not in kinds.WITHOUT_FIXED_LINE and evidence.location and bug.location
        if not has_lines or evidence.variant != bug.variant:
            return not has_lines or dedup.same_statement(evidence, bug)
        if bug.last_seen_in != self._tracker.build.id:  # Its line may have moved.
            return dedup.same_statement(evidence, bug)
        assert evidence.location
        assert bug.location
        return evidence.location.line == bug.location.line

    def _stack_of(self, crash: Crash) -> object:
        return dedup.signature_of(crash, self._tracker.rules), sample_name(crash)
