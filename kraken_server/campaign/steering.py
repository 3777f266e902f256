"""Follows a campaign's diff: what to steer its workers toward, and which lines were reached."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from kraken_server.campaign.open_campaign import OpenCampaign
from kraken_server.corpus.corpus import Corpus
from kraken_server.corpus.edge_counts import EdgeCounts
from kraken_server.coverage.program_graph import (
    Counts,
    ModuleKey,
    ProgramGraph,
    load_graph,
    reach_of_blocks,
)
from kraken_server.coverage.sources import SourceTree
from kraken_server.diff.change_map import ChangeMap
from kraken_server.diff.goals import literals_in, make_goals, reachable_lines
from kraken_server.diff.patch import parse_patch
from kraken_server.diff.sites import find_sites, wanted_places
from kraken_server.diff.verdict import judge_changes
from kraken_server.errors import KrakenError
from kraken_server.health import DIFF_UNUSABLE
from kraken_server.ipc.coverage_map import ModuleMap
from kraken_server.ipc.executor import StoppedError
from kraken_server.ipc.protocol import RunnerKind
from kraken_server.ipc.records import Sandbox
from kraken_server.models import ChangeCoverage, Frame, Notice
from kraken_server.store.changes import ModuleCoverage
from kraken_server.store.recorder import Recorder
from kraken_server.target.build_warnings import stale_build_warning
from kraken_server.target.preflight import CheckedTarget, prepare
from kraken_server.triage.bugs import BugTracker
from kraken_server.util.text import printable
from kraken_server.util.threads import in_thread
from kraken_server.worker.messages import Guidance

_REST_FACTOR = 50  # After a verdict, the next waits this many times as long as that one took.


async def count_reachable_lines(opened: OpenCampaign, should_stop: Callable[[], bool]) -> int:
    """Counts the diff's lines that a target's calls could lead to. A broken target has none."""
    brief = opened.settings.model_copy(update={"seeds": [], "sanitized": [], "fuzz_options": False})
    try:
        checked = await prepare(brief, opened.store, Sandbox(), should_stop)
        return await in_thread(lambda: reachable_lines(_map_changes(checked, checked.modules)))
    except (KrakenError, StoppedError):
        return 0  # Its own turn reports the error.


class DiffTracker:
    """Maps a session's diff onto its build, and gives the recorder the verdict on its lines.

    Without a diff, it does nothing.
    """

    def __init__(
        self, checked: CheckedTarget, corpus: Corpus, recorder: Recorder, tracker: BugTracker
    ) -> None:
        self.aim: Guidance | None = None  # the diff's tokens, goals and comparisons
        self.coverage: Sequence[ModuleCoverage] = ()  # The session keeps this up to date.
        self._checked = checked
        self._corpus = corpus
        self._recorder = recorder
        self._tracker = tracker
        self._map: ChangeMap | None = None
        self._module_count = -1
        self._judged: Sequence[ModuleCoverage] | None = None
        self._due = 0.0
        if checked.settings.diff is None:
            recorder.set_changed_lines(None)

    async def map_lines(self) -> None:
        """Maps the diff onto the modules that are loaded, if that has not been done."""
        modules = self._corpus.modules
        if self._checked.settings.diff is None or len(modules) == self._module_count:
            return
        self._module_count = len(modules)
        try:
            corpus = self._corpus
            state = (modules, corpus.shared.length, corpus.reached_regions())
            coverage = await in_thread(EdgeCounts(corpus.shared).take, *state)
            self._map, self.aim = await in_thread(_map_and_aim, self._checked, modules, coverage)
            notice = _notice_about(self._map, self._checked.edited_sources)
        except KrakenError as error:
            notice = _unusable(error.cause, error.remedy)
        self._recorder.replace_notice(DIFF_UNUSABLE, notice)

    async def publish(self, is_last: bool) -> None:
        """Brings the verdict up to date, if it is the last or enough time has passed."""
        is_due = self.coverage is not self._judged and time.monotonic() >= self._due
        if not (is_last or is_due):
            return
        await self.map_lines()  # The target may have loaded a plug-in.
        if self._map:
            started, self._judged = time.monotonic(), self.coverage
            build = self._tracker.build.id
            frames = [f for b in self._tracker.all() if b.last_seen_in == build for f in b.frames]
            verdict = await in_thread(_judge, self._map, self.coverage, frames)
            self._recorder.set_changed_lines(verdict)
            self._due = time.monotonic() + _REST_FACTOR * (time.monotonic() - started)


def _map_changes(checked: CheckedTarget, modules: ModuleMap) -> ChangeMap:
    keys = (ModuleKey(m.path, m.id, m.edge_count, m.region_count, m.has_regions) for m in modules)
    graph = load_graph(() if checked.runner is RunnerKind.AFL else tuple(keys))
    patches = parse_patch(checked.settings.diff or "")
    return ChangeMap(patches, graph, SourceTree(checked.build.source_root))


def _map_and_aim(
    checked: CheckedTarget, modules: ModuleMap, coverage: Sequence[ModuleCoverage]
) -> tuple[ChangeMap, Guidance | None]:
    change_map = _map_changes(checked, modules)
    if not any(line.blocks for line in change_map.lines):
        return change_map, None
    variants = (modules, *checked.twin_modules)
    places = wanted_places(change_map, _reach(change_map.graph, coverage))
    paths = ([module.path for module in each if module.is_code] for each in variants)
    sites = tuple(find_sites(places, change_map.sources, each) for each in paths)
    goals = tuple(make_goals(change_map, modules))
    return change_map, Guidance(literals_in(change_map.lines), goals, sites)


def _judge(
    change_map: ChangeMap, coverage: Sequence[ModuleCoverage], frames: list[Frame]
) -> ChangeCoverage:
    return judge_changes(change_map, _reach(change_map.graph, coverage), frames)


def _reach(graph: ProgramGraph, coverage: Sequence[ModuleCoverage]) -> Counts:
    edges = np.zeros(len(graph.edge_blocks), np.int64)
    regions = np.zeros(len(graph.region_blocks), np.bool_)
    # The stored coverage may be older or newer than the graph, and so have fewer or more modules.
    counts = np.frombuffer(b"".join(each.edges for each in coverage), np.uint32)[: len(edges)]
    marks = np.frombuffer(b"".join(each.regions for each in coverage), np.uint8)[: len(regions)]
    edges[: len(counts)], regions[: len(marks)] = counts, marks > 0
    return reach_of_blocks(graph, edges, regions)


def _notice_about(change_map: ChangeMap, edited: Sequence[str]) -> Notice | None:
    if change_map.mismatches:
        file, line = change_map.mismatches[0]
        remedy = "Build the revision that the diff leads to, and check --source-root."
        return _unusable(f"It does not match the source: line {line} of {file} differs.", remedy)
    files = {line.file for line in change_map.lines}
    files |= {place.file for line in change_map.lines for place in line.places}
    if stale := sorted(files.intersection(edited)):
        warning = stale_build_warning(stale)
        return _unusable(warning.message, warning.remedy)
    if change_map.lines and not any(change_map.scope_files):
        remedy = "Build it with kraken-cc, and leave its debug information in."
        return _unusable("The target does not say which lines its code comes from.", remedy)
    return None


def _unusable(cause: str, remedy: str) -> Notice:
    message = printable(f"The diff cannot be mapped onto the build. {cause}")
    return Notice(code=DIFF_UNUSABLE, message=message, remedy=remedy)
