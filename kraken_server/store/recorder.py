"""Collects what happens in a campaign, and commits it in groups, off the event loop.

Nothing is shown to anyone until it has been committed.
"""

import asyncio
import math
import os
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from kraken_server.models import (
    Build,
    CoveragePoint,
    DegreeChange,
    Notice,
    Scaling,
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

# Hears of each commit, in the thread that made it.
Listener = Callable[[Summary, Changes], None]

_RESTART_EVENT_GAP_S = 0.5
_SPEED_WINDOW = 6  # commits
# The least and the most time between points on the curve, as parts of the time so far.
_POINT_GAPS = (1 / 500, 1 / 10)


class Recorder:
    def __init__(
        self, store: CampaignWriter, settings: Settings, summary: Summary, listener: Listener
    ) -> None:
        self.store = store
        self._listeners = [listener]
        self.committed = summary
        self.draft = summary.model_copy(update={"degree": 0})
        self.committing = asyncio.Lock()
        self.build = store.build() or Build(id="", variants=[])
        self._restart_noted = -math.inf
        self.set_settings(settings)
        self.scaling = store.scaling()
        self.changes = Changes()
        self._stored = set(os.listdir(store.corpus) if store.corpus.is_dir() else ())
        self.execs = summary.execs  # the draft catches up at each commit
        self._stopwatch = Stopwatch()
        self._is_timing = False
        self._unwritten: tuple[Settings, Summary, Changes] | None = None
        self._speeds = deque([(summary.elapsed_s, summary.execs)], _SPEED_WINDOW)
        self._has_found = False
        self._has_run = False  # so the curve needs a last point
        self._last_point: CoveragePoint | None = None
        self._stored_point = store.last_point()
        self._most_edges = summary.edges  # unstable edges come and go, and are not new each time

    def add_listener(self, listener: Listener) -> None:
        """Makes one more function hear of each commit."""
        self._listeners.append(listener)

    def update(self, **fields: object) -> None:
        self.draft = self.draft.model_copy(update=fields)

    def emit(self, kind: str, data: dict[str, Any]) -> None:
        self.changes.events.append(NewEvent(now(), kind, data))

    def set_settings(self, settings: Settings) -> None:
        self._settings = settings
        self.update(
            **settings.model_dump(
                mode="json", include={"command", "project", *Controls.model_fields}
            )
        )
        self.update(name=settings.title)

    def set_timing(self, is_on: bool) -> None:
        self._advance_clock()
        self._is_timing = is_on

    def elapsed_s(self) -> float:
        """Any thread may ask."""
        return self.draft.elapsed_s + self._stopwatch.peek() * self._is_timing

    def set_scaling(self, scaling: Scaling) -> None:
        self.scaling = self.changes.scaling = scaling

    def set_state(self, state: State, error: str | None = None) -> None:
        error = error and hide_values(error, self._settings.environment)
        self.set_timing(state.is_active)
        self.update(state=state, error=error)
        self.emit("campaign.state", {"state": state, "error": error})

    @property
    def last_point(self) -> CoveragePoint | None:
        return self._last_point or self._stored_point

    def set_build(self, build: Build, **fields: object) -> None:
        self.build = build
        self.changes.builds.append(build)
        if build.id != self.draft.build:
            self._most_edges = 0
            self.update(plateau_spent_s=0)
        self.update(build=build.id, revision=build.revision, **fields)

    def begin_run(self) -> None:
        self._has_run = True

    def note_new_edge(self) -> None:
        self._advance_clock()
        self.update(barren_s=0)

    def note_fuzzing(self, seconds: float, edges: int) -> None:
        """Counts that time towards the plateau, unless the build has more edges than ever."""
        spent_s = 0 if edges > self._most_edges else self.draft.plateau_spent_s + seconds
        self._most_edges = max(edges, self._most_edges)
        self.update(plateau_spent_s=round(spent_s, 4))

    def set_notice(self, notice: Notice, applies: bool) -> None:
        notice = self._without_secrets(notice)
        if applies != (notice in self.draft.warnings):
            others = [other for other in self.draft.warnings if other != notice]
            self.update(warnings=others + [notice] * applies)

    def replace_notice(self, code: str, notice: Notice | None) -> None:
        """For a warning whose words can change."""
        wanted = [self._without_secrets(notice)] if notice else []
        if wanted != [each for each in self.draft.warnings if each.code == code]:
            others = [other for other in self.draft.warnings if other.code != code]
            self.update(warnings=others + wanted)

    def set_degree(self, degree: int, reason: str) -> None:
        """Records that the number of workers has changed, and why."""
        self._advance_clock()
        self.update(degree=degree)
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

    def add_runs(self, runs: int) -> None:
        self.execs += runs

    def add_input(self, name: str, data: bytes, parent: str | None, is_find: bool) -> bool:
        """Returns false if it is stored already."""
        if name in self._stored:
            return False
        self._stored.add(name)
        self.changes.removed_inputs.discard(name)
        self.changes.inputs.append(NewInput(name, data, parent))
        self._has_found |= is_find and parent is not None
        return True

    def remove_input(self, name: str) -> None:
        """Its lineage stays."""
        self._stored.discard(name)
        self.changes.removed_inputs.add(name)

    async def commit(self) -> None:
        """Stores all that has changed. If it fails, nothing is lost: the next one tries again."""
        async with self.committing:
            self.committed = await self._commit()

    async def _commit(self) -> Summary:
        await self._flush()
        self._advance_clock()
        self.update(execs=self.execs, corpus_size=len(self._stored))
        self.update(execs_per_s=self._speed())
        if self._has_found:
            self._has_found = False
            self.update(last_find_at=now())
        self._add_point()
        summary = self.draft
        self._unwritten, self.changes = (self._settings, summary, self.changes), Changes()
        await self._flush()
        return summary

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
        for listener in self._listeners:
            listener(summary, changes)

    def _advance_clock(self) -> None:
        passed, draft = self._stopwatch.lap() * self._is_timing, self.draft
        self.update(
            elapsed_s=round(draft.elapsed_s + passed, 4),
            core_seconds=round(draft.core_seconds + passed * draft.degree, 4),
            barren_s=round(draft.barren_s + passed * draft.degree, 4),
        )

    def _speed(self) -> float:
        self._speeds.append((self.draft.elapsed_s, self.execs))
        since, execs = self._speeds[0] if self.draft.state.is_active else (0, 0)
        return round((self.execs - execs) / max(self.draft.elapsed_s - since, 1e-3), 1)

    def _add_point(self) -> None:
        """Points thin out as the campaign ages, so history grows with the logarithm of time."""
        draft, last = self.draft, self._last_point
        if draft.state is State.STARTING or not draft.build:
            return  # the stored corpus is not measured yet
        if draft.state is not State.RUNNING and not self._has_run:
            return
        self._has_run = draft.state is State.RUNNING
        if last and draft.state is State.RUNNING and last.build == draft.build:
            gap = _POINT_GAPS[last.corpus_size == draft.corpus_size] * draft.elapsed_s
            if draft.elapsed_s - last.elapsed_s < gap:
                return
        figures = {name: value for name, value in draft if name in CoveragePoint.model_fields}
        self._last_point = CoveragePoint(time=now(), **figures)
        self.changes.points.append(self._last_point)
