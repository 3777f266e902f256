"""Collects what happens in a campaign, and commits it in groups, off the event loop.

Nothing is shown to anyone until it has been committed.
"""

import asyncio
import math
import os
import time
from collections import Counter, deque
from collections.abc import Callable
from typing import Any

from kraken_server.models import (
    Build,
    ChangeCoverage,
    CoveragePoint,
    DegreeChange,
    Notice,
    Scaling,
    StageYield,
    State,
    Summary,
    now,
)
from kraken_server.settings import Controls, Settings
from kraken_server.store.campaign_writer import CampaignWriter
from kraken_server.store.changes import Changes, NewEvent, NewInput
from kraken_server.util.clock import Stopwatch
from kraken_server.util.text import hide_values
from kraken_server.util.threads import in_thread

# A listener is called after each commit, in the thread that made it.
Listener = Callable[[Summary, Changes], None]

_RESTART_EVENT_GAP_S = 0.5
_SPEED_WINDOW = 6  # The speed is taken over this many commits.
# These are the gaps between points on the coverage curve, as parts of the time so far.
_GROWING_GAP = 1 / 500
_IDLE_GAP = 1 / 10


class Recorder:
    """Holds a campaign's changes until the next commit.

    `draft` is the summary as it is now, and `committed` is the one that was last stored.
    """

    def __init__(
        self, store: CampaignWriter, settings: Settings, summary: Summary, listener: Listener
    ) -> None:
        self.store = store
        self.listeners = [listener]  # Each of these hears of every commit.
        self.committed = summary
        self.draft = summary.model_copy(update={"degree": 0, "degree_reason": None})
        self.committing = asyncio.Lock()
        self.build = store.build() or Build(id="", variants=[])
        self._stages = {
            stage.name: Counter(runs=stage.runs, finds=stage.finds, cpu_ns=round(stage.cpu_s * 1e9))
            for stage in summary.stages
        }
        self._restart_noted = -math.inf
        self.set_settings(settings)
        self.scaling = store.scaling()
        self.changes = Changes()
        self._stored = set(os.listdir(store.corpus) if store.corpus.is_dir() else ())
        # These inputs are stored ones with options left out, so they need no files of their own.
        self.derived_inputs: set[str] = set()
        self.execs = summary.execs  # runs of mutated inputs; the draft catches up at each commit
        self._stopwatch = Stopwatch()
        self._is_timing = False
        self._unwritten: tuple[Settings, Summary, Changes] | None = None
        self._speeds = deque([(summary.elapsed_s, summary.execs)], _SPEED_WINDOW)
        self._has_found = False
        self._has_run = False  # If it has, the curve needs a last point.
        self._last_point: CoveragePoint | None = None
        self._stored_point = store.last_point()
        self._most_edges = summary.edges  # Unstable edges come and go, but are new only once.

    def update(self, **fields: object) -> None:
        """Changes fields of the draft summary."""
        self.draft = self.draft.model_copy(update=fields)

    def emit(self, kind: str, data: dict[str, Any]) -> None:
        """Adds an event to the next commit."""
        self.changes.events.append(NewEvent(now(), kind, data))

    def set_settings(self, settings: Settings) -> None:
        """Records new settings, and copies to the summary those that it shows."""
        self._settings = settings
        shown = {"command", "project", *Controls.model_fields}
        self.update(**settings.model_dump(mode="json", include=shown) | {"name": settings.title})

    def set_changed_lines(self, verdict: ChangeCoverage | None) -> None:
        """Records the verdict on the diff's lines, or that there is none."""
        self.changes.changed_lines = verdict
        self.update(changed_lines=verdict and verdict.counts())

    def set_timing(self, is_on: bool) -> None:
        """Starts or stops the campaign's clock."""
        self._advance_clock()
        self._is_timing = is_on

    def elapsed_s(self) -> float:
        """Returns how long the campaign has run. Any thread may call it."""
        return self.draft.elapsed_s + (self._stopwatch.peek() if self._is_timing else 0)

    def set_scaling(self, scaling: Scaling) -> None:
        """Records how the campaign's speed depends on its number of workers."""
        self.scaling = self.changes.scaling = scaling

    def set_state(self, state: State, error: str | None = None) -> None:
        """Records a change of state, and its event."""
        error = error and hide_values(error, self._settings.environment)
        self.set_timing(state.is_active)
        self.update(state=state, error=error)
        self.emit("campaign.state", {"state": state, "error": error})

    @property
    def last_point(self) -> CoveragePoint | None:
        """The newest point on the coverage curve."""
        return self._last_point or self._stored_point

    def set_build(self, build: Build, **fields: object) -> None:
        """Records the build that is now the campaign's, with other fields of the summary."""
        self.build = build
        self.changes.builds.append(build)
        if build.id != self.draft.build:
            self._most_edges = 0
            self.update(plateau_spent_s=0)
        self.update(build=build.id, revision=build.revision, **fields)

    def begin_run(self) -> None:
        """Notes that a build has started, so that its curve gets a point however soon it ends."""
        self._has_run = True

    def note_new_edge(self) -> None:
        """Restarts the count of core seconds since the last new edge."""
        self._advance_clock()
        self.update(barren_s=0)

    def note_fuzzing(self, seconds: float, edges: int) -> None:
        """Counts that time towards the plateau, unless the build has more edges than ever."""
        spent_s = 0 if edges > self._most_edges else self.draft.plateau_spent_s + seconds
        self._most_edges = max(edges, self._most_edges)
        self.update(plateau_spent_s=round(spent_s, 4))

    def set_notice(self, notice: Notice, applies: bool) -> None:
        """Adds a warning to the summary if it applies, and removes it if not."""
        notice = self._without_secrets(notice)
        if applies != (notice in self.draft.warnings):
            others = [other for other in self.draft.warnings if other != notice]
            self.update(warnings=[*others, notice] if applies else others)

    def replace_notice(self, code: str, notice: Notice | None) -> None:
        """Sets or removes the one warning of that code, whose words may have changed."""
        wanted = [self._without_secrets(notice)] if notice else []
        if wanted != [each for each in self.draft.warnings if each.code == code]:
            others = [other for other in self.draft.warnings if other.code != code]
            self.update(warnings=others + wanted)

    def set_degree(self, degree: int, reason: str) -> None:
        """Records that the number of workers has changed, and why."""
        self._advance_clock()
        self.update(degree=degree, degree_reason=reason)
        change = DegreeChange(
            time=now(), elapsed_s=self.draft.elapsed_s, degree=degree, reason=reason
        )
        self.changes.degrees.append(change)
        self.emit("parallelism.changed", {"degree": degree, "reason": reason})

    def note_restart(self, worker: int, cause: str) -> None:
        """Records a worker's restart, unless a target is causing a flood of them."""
        if time.monotonic() - self._restart_noted >= _RESTART_EVENT_GAP_S:
            self._restart_noted = time.monotonic()
            self.emit("worker.restarted", {"worker": worker, "cause": cause})

    def add_stage_yield(self, name: str, runs: int, finds: int, cpu_ns: int) -> None:
        """Counts what a stage of the search has spent and found."""
        stage = self._stages.setdefault(name, Counter())
        stage.update(runs=runs, finds=finds, cpu_ns=cpu_ns)

    def add_input(self, name: str, data: bytes, parent: str | None, is_find: bool) -> bool:
        """Stores an input at the next commit. It returns false if that is stored already."""
        if name in self._stored or name in self.derived_inputs:
            return False
        self._stored.add(name)
        self.changes.removed_inputs.discard(name)
        self.changes.inputs.append(NewInput(name, data, parent))
        self._has_found |= is_find and parent is not None
        return True

    def remove_input(self, name: str) -> None:
        """Removes an input's file at the next commit. The record of its parent stays."""
        self._stored.discard(name)
        self.changes.removed_inputs.add(name)

    async def commit(self) -> None:
        """Stores all that has changed. If it fails, nothing is lost: the next one tries again."""
        async with self.committing:
            await self._flush()
            self._complete_draft()
            summary = self.draft
            self._unwritten, self.changes = (self._settings, summary, self.changes), Changes()
            await self._flush()
            self.committed = summary

    def _complete_draft(self) -> None:
        self._advance_clock()
        self.update(execs=self.execs, corpus_size=len(self._stored))
        stages = [_stage_yield(name, totals) for name, totals in self._stages.items()]
        self.update(execs_per_s=self._speed(), stages=stages)
        if self._has_found:
            self._has_found = False
            self.update(last_find_at=now())
        self._add_point()

    def _without_secrets(self, notice: Notice) -> Notice:
        if not notice.stderr:
            return notice
        stderr = hide_values(notice.stderr, self._settings.environment)
        return notice.model_copy(update={"stderr": stderr})

    async def _flush(self) -> None:
        if self._unwritten:
            await in_thread(self._write, *self._unwritten)

    def _write(self, settings: Settings, summary: Summary, changes: Changes) -> None:
        self.store.commit(settings, summary, changes)
        self._unwritten = None
        for listener in self.listeners:
            listener(summary, changes)

    def _advance_clock(self) -> None:
        passed, draft = self._stopwatch.lap(), self.draft
        if not self._is_timing:
            return
        self.update(
            elapsed_s=round(draft.elapsed_s + passed, 4),
            core_seconds=round(draft.core_seconds + passed * draft.degree, 4),
            barren_s=round(draft.barren_s + passed * draft.degree, 4),
        )

    def _speed(self) -> float:
        if self.draft.state.is_active and not self.draft.degree:
            self._speeds.clear()  # With no worker, the speed is zero at once.
        self._speeds.append((self.draft.elapsed_s, self.execs))
        since, execs = self._speeds[0] if self.draft.state.is_active else (0, 0)
        return round((self.execs - execs) / max(self.draft.elapsed_s - since, 1e-3), 1)

    def _add_point(self) -> None:
        """Points thin out as the campaign ages, so history grows with the logarithm of time."""
        draft, last = self.draft, self._last_point
        if draft.state is State.STARTING or not draft.build:
            return  # The stored corpus has not been run yet.
        if draft.state is not State.RUNNING and not self._has_run:
            return
        self._has_run = draft.state is State.RUNNING
        if last and draft.state is State.RUNNING and last.build == draft.build:
            gap = _IDLE_GAP if last.corpus_size == draft.corpus_size else _GROWING_GAP
            if draft.elapsed_s - last.elapsed_s < gap * draft.elapsed_s:
                return
        figures = {name: value for name, value in draft if name in CoveragePoint.model_fields}
        self._last_point = CoveragePoint(time=now(), **figures)
        self.changes.points.append(self._last_point)


def _stage_yield(name: str, totals: Counter[str]) -> StageYield:
    cpu_s = round(totals["cpu_ns"] / 1e9, 3)
    return StageYield(name=name, runs=totals["runs"], finds=totals["finds"], cpu_s=cpu_s)
