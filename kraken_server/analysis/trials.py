"""Runs inputs on a campaign's build, and says what each reaches that the corpus does not."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np
from msgspec.structs import replace

from kraken_server.analysis.examples import map_edges, trace_operands
from kraken_server.analysis.view import CoverageView
from kraken_server.corpus.conversations import as_conversations
from kraken_server.corpus.seed_files import SeedFile, list_seeds
from kraken_server.coverage.arrays import Flags, Numbers, join
from kraken_server.errors import KrakenError, concerning
from kraken_server.ipc.coverage_map import edges_of, numbers
from kraken_server.ipc.executor import Executor
from kraken_server.ipc.parts import shorten
from kraken_server.ipc.protocol import Outcome, RunnerKind
from kraken_server.ipc.records import ExecMode, Find
from kraken_server.models import Branch, Trial, Trials
from kraken_server.suggestions.outcomes import Outcome as TestOutcome
from kraken_server.suggestions.quoting import Quoter
from kraken_server.suggestions.unreached import Unreached
from kraken_server.suggestions.values import Values
from kraken_server.util.text import format_count, hide_values, printable

MOST_INPUTS = 1000
_NEAREST_LINES = 20


def list_inputs(paths: Sequence[str], socket: str | None) -> tuple[list[SeedFile], list[str]]:
    """Lists the inputs in some files, folders and archives, and notes on what it has left out."""
    files, notes = [], []
    for path in paths:
        found, notices = as_conversations(list_seeds([path]), socket, [path])
        if notices and not found:
            raise KrakenError(notices[0].message, notices[0].remedy)
        files += found
        notes += [f"{notice.message} {notice.remedy}" for notice in notices]
    if not files:
        raise KrakenError("There are no inputs to try.", "Name files, or folders that hold some.")
    if len(files) > MOST_INPUTS:
        cause = f"{len(files):,} inputs are too many to try at once. The limit is {MOST_INPUTS:,}."
        raise KrakenError(cause, "Give them to the campaign as seeds instead.")
    return files, notes


def try_inputs(
    view: CoverageView, files: Sequence[SeedFile], line: str | None, notes: Sequence[str]
) -> Trials:
    """Runs the inputs on the view's one build. `line` is a goal, as FILE:N. This blocks."""
    with closing(_Trier(view, line)) as trier:
        trials = [trier.run(file) for file in files]
        return Trials(items=trials, notes=list(dict.fromkeys([*notes, *trier.notes])))


class _Trier:
    """Runs one input after another, and remembers what they have added to the corpus's coverage."""

    def __init__(self, view: CoverageView, line: str | None) -> None:
        (self._build,), self._report = view.builds, view.report
        self._code, self._modules = view.report.code[0], self._build.module_map
        if not self._modules:
            cause = f"{self._build.summary.name} has no coverage yet."
            raise KrakenError(cause, "Run the campaign for a moment.")
        with concerning("line"):
            self._goal = self._blocks_of(line) if line else None
        self._line = line
        # In a shared process, what an input covers could depend on those before it.
        self._target = replace(self._build.target(view.policy), runner=RunnerKind.FORK)
        self._executor: Executor | None = None
        self._known_edges = self._build.measured.edges > 0
        self._known_blocks = view.report.reach > 0
        self._known_lines = view.report.line_inputs > 0
        self.notes: list[str] = []
        if self._build.is_rebuilt:
            self.notes.append(
                "The target has been rebuilt, so the inputs ran on the copy that was fuzzed. Run "
                "the campaign for a moment to try them on the new build."
            )

    def close(self) -> None:
        """Ends the target."""
        if self._executor:
            self._executor.close()

    def run(self, file: SeedFile) -> Trial:
        """Tries one input."""
        name, data = printable(file.path), file.read_or_fail()
        if file.size > len(data) or shorten(data, self._target.max_len) != data:
            limit = format_count(self._target.max_len, "byte")
            self.notes.append(f"{name} was cut to the campaign's longest input, {limit}.")
        result = self._running().probe([data])
        outcome = result.outcomes[0] if result.outcomes else Outcome.CRASHED
        edges, reach = self._coverage_of(result.finds[0] if result.finds else None)
        graph, lines = self._report.graph, self._report.lines_reached(reach) > 0
        is_new = ((reach > 0) & ~self._known_blocks)[graph.function_entries]
        is_new &= (graph.function_entries >= 0) & (self._report.function_files >= 0)
        reached, turned_away = None, None
        if self._goal is not None and result.finds:
            reached = bool(reach[self._goal].any())
            turned_away = None if reached else self._turn(reach, self._goal, data)
        new_edges = int((edges & ~self._known_edges).sum())
        trial = Trial(
            name=name,
            outcome=outcome.name.lower().replace("_", " "),
            new_edges=new_edges,
            new_lines=self._report.lines_by_file(lines & ~self._known_lines),
            new_functions=[graph.functions[each].name for each in np.flatnonzero(is_new)],
            reached_line=reached,
            turned_away=turned_away,
            is_useful=bool(new_edges) or outcome not in (Outcome.RAN, Outcome.REJECTED),
        )
        self._known_edges |= edges
        self._known_blocks |= reach > 0
        self._known_lines |= lines
        return trial

    def _running(self) -> Executor:
        if not self._executor or not self._executor.alive:
            self._executor = Executor(self._target, ExecMode.SEED, modules=self._modules)
        return self._executor

    def _coverage_of(self, find: Find | None) -> tuple[Flags, Numbers]:
        """Returns the edges and the source blocks of a run. One that failed has none."""
        edges = np.isin(map_edges(self._modules), edges_of(numbers(find.features if find else b"")))
        spans = (np.arange(m.first_region, m.first_region + m.region_count) for m in self._modules)
        regions = np.isin(join(spans), numbers(find.regions if find else b""))
        return edges, self._code.reach(edges.astype(np.int64), regions)

    def _turn(self, reach: Numbers, goal: Numbers, data: bytes) -> Branch | None:
        graph = self._report.graph
        if not (way := Unreached(graph, reach, Values(graph, reach)).last_test_before(goal)):
            self.notes.append(
                f"For some inputs, no branch that they reach leads to {self._line}. Its function, "
                f"{graph.function_of(goal.item(0)).name}, may be chosen from a table or never be "
                "called. `kraken cover` lists such tables and entry points."
            )
            return None
        found = trace_operands(self._report, self._code, self._running(), {way[0]: data})
        secrets = self._build.settings.environment
        operands = [[hide_values(each, secrets) for each in row] for row in found.get(way[0], [])]
        branch = Quoter(self._report).branch(TestOutcome(graph, *way))
        return branch.model_copy(update={"operands": operands})

    def _blocks_of(self, line: str) -> Numbers:
        name, _, number = line.rpartition(":")
        if not (name and number.isdecimal() and len(number) < 10):
            raise KrakenError(f"{line} does not name a line.", "Write it like parser.c:120.")
        file = self._report.find_file(name)
        if len(blocks := self._report.blocks_on(file, int(number))):
            return blocks
        near = min(self._report.file_lines(file), key=lambda n: abs(n - int(number)), default=0)
        is_near = abs(near - int(number)) <= _NEAREST_LINES
        remedy = f"Line {near} has some." if is_near else "`kraken cover DIR FILE` shows which do."
        raise KrakenError(f"Line {number} of {file} has no code.", remedy)
