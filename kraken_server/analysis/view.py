"""All that can be asked about the coverage of some campaigns. Every call blocks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import islice, zip_longest
from typing import TypeVar

from kraken_server.analysis.builds import FuzzedBuild, SandboxPolicy
from kraken_server.analysis.examples import SmallestInputs, trace_operands
from kraken_server.coverage.comparison import compare
from kraken_server.coverage.lcov import write_lcov
from kraken_server.coverage.report import CoverageReport
from kraken_server.errors import KrakenError, NotFoundError
from kraken_server.ipc.executor import Executor
from kraken_server.ipc.parts import plain
from kraken_server.ipc.records import ExecMode, Sandbox
from kraken_server.models import (
    AnnotatedSource,
    Blocker,
    CorpusInput,
    CoverageComparison,
    EntryPoint,
    FoundOption,
    OptionAdvice,
    SourceCoverage,
    Suggestions,
)
from kraken_server.store.campaign_reader import CampaignReader
from kraken_server.suggestions.advisor import Advisor, in_order
from kraken_server.suggestions.blockers import FUZZ_OPTIONS, FoundBlocker
from kraken_server.util.text import as_c_string, format_count, hide_values

T = TypeVar("T")

_MOST_LISTED = 1000
_SHOWN_BYTES = 48
_ADD_OPTIONS = "Start another campaign with some of them in its command."
_LATE_START = "__kraken_afl_init"  # A run that starts there is too late to be given options.


class CoverageView:
    """The merged coverage of some campaigns, and suggestions for reaching more."""

    def __init__(
        self,
        builds: Sequence[FuzzedBuild],
        notes: Sequence[str] = (),
        policy: SandboxPolicy = lambda settings: Sandbox(),
        dependencies: bool = False,
    ) -> None:
        """`notes` say which campaigns had to be left out."""
        self.builds = sorted(builds, key=_last_use, reverse=True)
        self.policy = policy
        self.report = CoverageReport([each.measured for each in self.builds], dependencies)
        self._notes = [*notes]
        if rebuilt := [each.summary.name for each in self.builds if each.is_rebuilt]:
            self._notes.append(
                f"The target of {', '.join(rebuilt)} has been rebuilt or deleted. This is the "
                "build that was fuzzed. Run the campaign again to measure a new one."
            )
        self._dismissed = {each for build in builds for each in build.dismissed}

    def summary(self) -> SourceCoverage:
        """Returns the totals, and the coverage of each file and function."""
        return self.report.summarise(self._notes)

    def source(self, file: str) -> AnnotatedSource:
        """Returns the file whose path is or ends in `file`, with the coverage of each line."""
        return self.report.annotate(self.report.find_file(file))

    def lcov(self) -> str:
        """Returns an lcov tracefile."""
        return write_lcov(self.report)

    def compared_with(self, earlier: "CoverageView") -> CoverageComparison:
        """Returns the lines that were gained and lost since an earlier build."""
        found = compare(earlier.report, self.report)
        return found.model_copy(update={"notes": [*self._notes, *found.notes]})

    def suggestions(
        self, blockers: int = 10, entry_points: int = 10, dismissed: bool = False
    ) -> Suggestions:
        """Returns up to so many of each kind. Dismissed ones are left out, unless asked for."""
        hidden: list[str] = []

        def shown(ranked: Iterable[T], model: Callable[[T], Blocker | EntryPoint]) -> Iterator[T]:
            for each in ranked:
                if dismissed or not model(each).dismissed:
                    yield each
                else:
                    hidden.append(model(each).id)

        points = list(islice(shown(self._entry_points(), lambda each: each), entry_points))
        found = list(islice(shown(self._blockers(), lambda each: each.blocker), blockers))
        notes = [f"This leaves out {format_count(len(hidden), 'dismissed suggestion')}."]
        notes = notes if hidden else []
        complete = {each.blocker.id: each.blocker for each in found}
        for number, chosen in self._by_build(found).items():
            complete |= self._with_examples(number, chosen, notes)
        listed = list(complete.values())
        return Suggestions(
            entry_points=points, blockers=listed, order=in_order(points, listed), notes=notes
        )

    def check_id(self, suggestion: str, is_dismissed: bool) -> None:
        """Raises unless a suggestion can be dismissed, or else restored."""
        if suggestion in self._dismissed:
            return
        points = (each.id for each in self._entry_points())
        pairs = zip_longest(points, (each.blocker.id for each in self._blockers()))
        if not (is_dismissed and any(suggestion in pair for pair in islice(pairs, _MOST_LISTED))):
            raise NotFoundError(f"{'' if is_dismissed else 'dismissed '}suggestion {suggestion}")

    def option_advice(self) -> OptionAdvice | None:
        """Says what fuzzing options could reach, if a program has some that are not fuzzed."""
        remedy = self._option_remedy
        return self._advisor.advise_on_options(remedy) if remedy != _ADD_OPTIONS else None

    @cached_property
    def _advisor(self) -> Advisor:
        crash_blocks: list[int] = []
        for build in self.builds:
            for file, line in {(frame.file, frame.line) for frame in build.crash_frames}:
                shown = build.measured.sources.show(file or "")
                crash_blocks += self.report.blocks_on(shown, line or 0).tolist()
        return Advisor(self.report, crash_blocks)

    @cached_property
    def _option_remedy(self) -> str:
        every = (build.settings for build in self.builds)
        others = [each for each in every if not (each.fuzz_options or each.socket)]
        if not others or _LATE_START in self.report.graph.symbols:
            return _ADD_OPTIONS
        is_confined = all(each.confinement for each in others)
        return FUZZ_OPTIONS if is_confined else f"{FUZZ_OPTIONS} That needs the confinement on."

    def _blockers(self) -> Iterator[FoundBlocker]:
        yield from self._advisor.blockers(self._dismissed, self._option_remedy)

    def _entry_points(self) -> Iterator[EntryPoint]:
        yield from self._advisor.entry_points(self._dismissed)

    def _by_build(self, found: list[FoundBlocker]) -> dict[int, list[FoundBlocker]]:
        """Gives each blocker to the build in which most inputs reach it."""
        chosen: dict[int, list[FoundBlocker]] = {}
        for each in found:
            inputs = [reach[each.block] for reach in self.report.reaches]
            chosen.setdefault(inputs.index(max(inputs)), []).append(each)
        return chosen

    def _with_examples(
        self, number: int, found: list[FoundBlocker], notes: list[str]
    ) -> dict[str, Blocker]:
        """Adds to each blocker its smallest input and its operands, or notes why it cannot."""
        build, code = self.builds[number], self.report.code[number]
        smallest = SmallestInputs(build, code, [each.block for each in found])
        smallest.search_cache()
        operands = {}
        try:
            with ExitStack() as stack:
                executor = stack.enter_context(self._start(build))
                if not smallest.is_done:
                    smallest.search_corpus(executor)
                tests = (each.outcome.test for each in found if each.outcome)
                runs = {t: smallest.found[t.block].data for t in tests if t.block in smallest.found}
                operands = trace_operands(self.report, code, executor, runs)
        except KrakenError as error:
            cause = hide_values(error.cause, build.settings.environment)
            notes.append(f"{build.summary.name} was not run, so no operands are shown. {cause}")
        if missing := sum(each.block not in smallest.found for each in found):
            notes.append(
                f"No input was found in time for {format_count(missing, 'blocker')} of "
                f"{build.summary.name}. Ask again once its campaign has stopped."
            )
        complete = {}
        for blocker, block, outcome in found:
            seen = operands.get(outcome.test, []) if outcome else []
            # A target may compare its input with a secret from its environment.
            seen = [[hide_values(each, build.settings.environment) for each in row] for row in seen]
            update: dict[str, object] = {"operands": seen}
            if example := smallest.found.get(block):
                data = plain(example.data)
                update["smallest_input"] = CorpusInput(
                    campaign=build.summary.id,
                    name=example.name,
                    size=len(data),
                    start=as_c_string(data[:_SHOWN_BYTES]),
                )
            complete[blocker.id] = blocker.model_copy(update=update)
        return complete

    def _start(self, build: FuzzedBuild) -> Executor:
        if not build.settings.confinement:
            raise KrakenError("A report runs a target only inside its sandbox.", "")
        return Executor(build.target(self.policy), ExecMode.SEED, modules=build.module_map)


def _last_use(build: FuzzedBuild) -> float:
    return build.build.last_used_at.timestamp() if build.build.last_used_at else 0


def ranked_options(store: CampaignReader) -> list[FoundOption]:
    """Returns the options that were found, with the most edges first and dropped ones last."""
    return sorted(store.options(), key=lambda option: (-option.edges, bool(option.dropped)))
