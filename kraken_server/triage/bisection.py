"""Finds the build that brought a bug in, by replaying its input on earlier builds."""

from collections.abc import Generator, Sequence

from kraken_server.errors import KrakenError
from kraken_server.models import Bug, Build, Introduction
from kraken_server.triage.bugs import BugTracker
from kraken_server.triage.crash import Crash
from kraken_server.triage.origins import Origins
from kraken_server.triage.verify import Replayer
from kraken_server.util.threads import in_thread

# A search yields each build to try, and is sent whether that fails, or None if it cannot tell.
Search = Generator[Build, bool | None, Introduction | None]


def search(earlier: Sequence[Build], current: Build) -> Search:
    """Bisects builds that are given oldest first. The current one is known to fail.

    It first goes back in growing steps, since most bugs are recent, and since a bug that came back
    has an older run of failing builds too. A build that cannot tell is skipped.
    """
    builds = [*earlier, current]
    good, bad, step = -1, len(earlier), 1
    while bad - good > 1:
        middle = max(0, min(bad - 1, len(builds) - 1 - step)) if good < 0 else (good + bad) // 2
        fails = yield builds[middle]
        if fails is None:
            del builds[middle]
            bad -= 1
        elif fails:
            bad, step = middle, 2 * step
        else:
            good = middle
    if len(builds) == 1:
        return None
    last_good = builds[good] if good >= 0 else None
    return Introduction(
        last_good=_latest_name(last_good) if last_good else None,
        first_bad=builds[bad].revision or builds[bad].id,
        last_good_build=last_good.id if last_good else None,
        first_bad_build=builds[bad].id,
    )


def _latest_name(build: Build) -> str:
    return build.revisions[-1] if build.revisions else build.revision or build.id


class Bisector:
    """Bisects the bugs that are new in this build, one replay at a time."""

    def __init__(self, replayer: Replayer, tracker: BugTracker, origins: Origins) -> None:
        self._replayer = replayer
        self._tracker = tracker
        self._origins = origins
        self._work: tuple[Bug, Crash, Search, Build] | None = None
        tracker.queue_for_bisection()

    @property
    def has_work(self) -> bool:
        """Whether a bug is being bisected, or waits for that."""
        return bool(self._origins.earlier and (self._work or self._tracker.unbisected))

    async def step(self) -> None:
        """Begins on the next bug, or tries the next build."""
        if not self._work:
            bug_id = next(iter(self._tracker.unbisected))
            await self._begin(bug_id, self._tracker.unbisected.pop(bug_id))
            return
        bug, crash, searching, build = self._work
        try:
            fails = await in_thread(self._origins.fails_on, build.id, crash)
        except KrakenError:
            fails = None
        try:
            self._work = bug, crash, searching, searching.send(fails)
        except StopIteration as end:
            self._work = None
            if end.value:
                self._tracker.set_introduction(bug.id, end.value)

    async def _begin(self, bug_id: str, data: bytes | None) -> None:
        tracker = self._tracker
        bug, names = tracker[bug_id], [variant.name for variant in tracker.build.variants]
        inputs = await in_thread(tracker.inputs_of, bug) if data is None else [data]
        if bug.flaky or bug.variant not in names or not inputs:
            return
        for crash in (
            await in_thread(self._replayer.replay, names.index(bug.variant), inputs[0]) or []
        ):
            if crash.kind == bug.kind and not self._work:
                earlier = [each.build for each in self._origins.earlier.values()]
                searching = search(earlier, tracker.build)
                self._work = bug, crash, searching, next(searching)
