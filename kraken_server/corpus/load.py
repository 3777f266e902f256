"""Loads the stored inputs and seeds into a build's corpus, and prunes those that add nothing."""

import asyncio
import hashlib
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice, takewhile

from kraken_server.corpus.corpus import Corpus
from kraken_server.corpus.coverage_cache import CoverageCache, DamagedCacheError
from kraken_server.corpus.option_filter import OptionFilter, applies_options
from kraken_server.corpus.seed_files import (
    DEFAULT_SEEDS,
    HTTP_SEED,
    SERVER_SEEDS,
    SeedFile,
    StartingInputs,
    plain_first,
)
from kraken_server.errors import KrakenError
from kraken_server.ipc.coverage_map import ModuleMap, numbers
from kraken_server.ipc.executor import Executor, StoppedError
from kraken_server.ipc.protocol import Outcome
from kraken_server.ipc.records import BatchResult, ExecMode, Target
from kraken_server.models import Notice
from kraken_server.store.campaign_reader import COVERAGE_CACHE
from kraken_server.store.recorder import Recorder
from kraken_server.util.text import printable
from kraken_server.util.threads import in_thread
from kraken_server.worker.messages import Observer, Report

_INPUTS_PER_BATCH = 256

_HEAD_START_S = 2  # After this long, a new build is fuzzed while the rest is loaded.
_POLL_S = 0.05
_LEAST_KEPT_COVERAGE = 0.8  # A build with less than this part of the last one's is not pruned.
_RETRY_S = 3
# In case of a kill, the coverage is stored whenever the session's age has doubled, within these
# limits. A large corpus is stored less often, so that it takes only a small share of the time.
_SAVING_GAPS_S = (3, 600)
_SAVING_SHARE = 0.01

_COVERAGE_DROPPED = Notice(
    code="coverage-dropped",
    message="The corpus covers far less of this build than of the last, so it was not pruned.",
    remedy="Check that the harness still reaches the code, and that the format has not changed. "
    "Other compiler flags, such as a sanitizer or -O level, also change the number of edges.",
)
_CACHE_DAMAGED = Notice(
    code="coverage-cache-damaged",
    message=f"The campaign's {COVERAGE_CACHE} cannot be read, so the corpus is run again.",
    remedy="Nothing is lost, and the file is written anew. If this recurs, check the disk.",
)
_COVERAGE_NOT_SAVED = "coverage-not-saved"
_SEEDS_WAITING = "seeds-waiting"
_OPTIONS_LEFT_OUT = "options-left-out"
_SHOWN_OPTIONS = 8


def _name_of(data: bytes) -> str:
    return hashlib.sha1(data).hexdigest()


class SeedRunner:
    """Runs inputs without mutating them, to learn their coverage. Its methods block."""

    def __init__(self, target: Target, modules: ModuleMap, should_stop: Callable[[], bool]) -> None:
        self._target = target
        self._should_stop = should_stop
        self._executor: Executor | None = None
        self.modules = modules
        self.failed: set[str] = set()  # the names of inputs that did not run to their end

    @property
    def applies_options(self) -> bool:
        """Whether the inputs that it has run were given their options."""
        return bool(self._executor and applies_options(self._executor))

    def close(self) -> None:
        """Stops the target."""
        if self._executor:
            self._executor.close()

    def measure(
        self, inputs: Iterable[bytes | None], known: set[str] | None = None
    ) -> Iterator[BatchResult]:
        """Runs the inputs, and yields each batch's result. None stands for an unreadable file.

        It leaves out the inputs that `known` names, and adds those that run to their end.
        """
        readable: Iterator[bytes] = (data for data in inputs if data is not None)
        if known:  # Even leaving inputs out takes long if there are many, since each is read.
            readable = takewhile(lambda _: not self._should_stop(), readable)
            readable = (data for data in readable if _name_of(data) not in known)
        waiting: list[bytes] = []
        was_lost = False
        while not self._should_stop():
            waiting += islice(readable, _INPUTS_PER_BATCH - len(waiting))
            if not waiting:
                return
            if not (self._executor and self._executor.alive):
                self._executor = Executor(
                    self._target, ExecMode.SEED, modules=self.modules, should_stop=self._should_stop
                )
            result = self._executor.measure(waiting)
            self.modules = self._executor.channel.modules
            # An input that kills the forkserver twice has no outcome, and is skipped.
            is_fatal = was_lost and not result.outcomes and not self._executor.alive
            was_lost = not self._executor.alive and not is_fatal
            outcomes = [Outcome.CRASHED] if is_fatal else result.outcomes
            for data, outcome in zip(waiting, outcomes, strict=False):
                if outcome >= Outcome.CRASHED:
                    self.failed.add(_name_of(data))
                elif known is not None:
                    known.add(_name_of(data))
            del waiting[: len(outcomes)]
            result.runs = 0  # Only mutated inputs count as runs.
            yield result


def _seeds_waiting(error: KrakenError) -> Notice:
    return Notice(
        code=_SEEDS_WAITING,
        message=printable(f"The seeds that were added cannot be run yet. {error.cause}"),
        remedy=f"{error.remedy} They are kept, and tried again.",
        stderr=error.stderr,
    )


def _coverage_not_saved(error: KrakenError) -> Notice:
    message = f"The coverage was not stored, so a resume may run the corpus again. {error.cause}"
    return Notice(code=_COVERAGE_NOT_SAVED, message=printable(message), remedy=error.remedy)


def _options_left_out(names: set[str]) -> Notice:
    shown = ", ".join(sorted(names)[:_SHOWN_OPTIONS])
    more = " and others" if len(names) > _SHOWN_OPTIONS else ""
    return Notice(
        code=_OPTIONS_LEFT_OUT,
        message=printable(
            f"Inputs are run without the options that are not fuzzed: {shown}{more}."
        ),
        remedy="Their files are left as they are. To use the options, give --fuzz-options and do "
        "not skip them.",
    )


class CorpusLoader:
    """Runs a build's stored inputs and seeds, and adds those with new coverage to its corpus.

    `observer` is given each batch's report, for the crashes in it.
    """

    def __init__(
        self,
        target: Target,
        inputs: StartingInputs,
        corpus: Corpus,
        recorder: Recorder,
        observer: Observer,
    ) -> None:
        self._target = target
        self._inputs = inputs
        self._filter = OptionFilter(target)
        self._altered: set[str] = set()  # the names of stored inputs that lost options
        recorder.derived_inputs.clear()
        self._corpus = corpus
        self._recorder = recorder
        self._observer = observer
        self._cache = CoverageCache(
            recorder.store.folder, recorder.build.id, target, corpus.modules
        )
        self._known: set[str] = set()  # These inputs have run to their end on this build.
        self._before = recorder.last_point
        self._is_new_build = not self._before or self._before.build != recorder.build.id
        if self._is_new_build:  # Otherwise the stored figures are better until all is loaded.
            corpus.publish()
        self.is_whole = False  # This is true once every stored input and seed has been run.
        self._has_stored_inputs = False  # This is true once they have all been run or restored.
        self._was_restored = False
        self._began = time.monotonic()
        self._saving: asyncio.Task[None] | None = None
        self._saving_due = self._began + _SAVING_GAPS_S[0]
        self._saved_entries = 0
        self._closing = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    @property
    def is_busy(self) -> bool:
        """Whether inputs are still being loaded."""
        return bool(self._task and not self._task.done())

    async def begin(self, should_stop: Callable[[], bool], may_overlap: bool) -> None:
        """Starts loading, and returns when there is enough to fuzz.

        With `may_overlap`, that can be before all is loaded, and the rest is loaded in the
        background.
        """
        self._task = asyncio.create_task(
            self._load_all(lambda: self._closing.is_set() or should_stop())
        )
        while not (await asyncio.wait([self._task], timeout=_POLL_S))[0]:
            if may_overlap and self._has_enough():
                return
        await self._task

    def _has_enough(self) -> bool:
        if self._was_restored:  # What is left is the seeds, most of which it will have run before.
            return self._has_stored_inputs
        has_waited = time.monotonic() - self._began >= _HEAD_START_S
        return has_waited and self._is_new_build and bool(self._corpus.entries)

    def add(self, files: list[SeedFile]) -> None:
        """Loads more seeds in the background, while the fuzzing goes on."""
        self._task = asyncio.create_task(self._load_more(files))

    def check(self) -> None:
        """Raises if loading has failed."""
        if self._task and self._task.done():
            self._task.result()

    async def close(self) -> None:
        """Stops loading, and waits for the current batch."""
        self._closing.set()
        if self._task:
            with suppress(StoppedError, KrakenError):
                await self._task

    def save_coverage_if_due(self) -> None:
        """Stores the coverage in the background now and then. Call it several times a second."""
        if self._saving and self._saving.done():
            saved, self._saving = self._saving, None
            saved.result()
        has_grown = len(self._corpus.entries) > self._saved_entries
        if has_grown and not self._saving and time.monotonic() >= self._saving_due:
            self._saving = asyncio.create_task(self._save())

    async def save_coverage(self) -> None:
        """Stores the corpus's coverage for the next resume. Call it once the workers have ended."""
        if self._saving:
            await self._saving
        await self._save()

    async def _save(self) -> None:
        # While a batch is running, its inputs are known, but the corpus does not have them yet.
        if self.is_busy or not self._has_stored_inputs or self._altered:
            return
        started, notice = time.monotonic(), None
        self._saved_entries = len(self._corpus.entries)
        try:
            snapshot = self._cache.snapshot(self._corpus, self._known)
            if not self._closing.is_set():  # The cache is of use only once its inputs have files.
                await self._recorder.commit()
            await in_thread(self._cache.write, snapshot)
        except KrakenError as error:
            notice, self._saved_entries = _coverage_not_saved(error), 0
        self._recorder.replace_notice(_COVERAGE_NOT_SAVED, notice)
        now, (least_s, most_s) = time.monotonic(), _SAVING_GAPS_S
        gap_s = min(max(least_s, now - self._began), most_s)
        self._saving_due = now + max(gap_s, (now - started) / _SAVING_SHARE)

    async def _restore(self, should_stop: Callable[[], bool]) -> list[SeedFile]:
        """Takes what it can from the cache, and returns the stored inputs that must still run."""
        if self._is_new_build:
            return self._inputs.stored
        files = {file.name: file for file in self._inputs.stored}
        cached = None
        try:
            cached = await in_thread(self._cache.read, self._corpus, files.keys(), should_stop)
        except DamagedCacheError:
            self._recorder.set_notice(_CACHE_DAMAGED, True)
        if not cached:
            return self._inputs.stored
        self._corpus.restore(cached.modules, cached.names, numbers(cached.regions))
        self._corpus.learnt = cached.learnt
        self._was_restored, self._saved_entries = True, len(cached.names)
        self._known = {*cached.names, *cached.idle_names}
        return [file for name, file in files.items() if name not in self._known]

    async def _load_all(self, should_stop: Callable[[], bool]) -> None:
        seed_runner = SeedRunner(self._target, self._corpus.modules, should_stop)
        self._corpus.shared.set_seeding(True)
        try:
            stored = await self._restore(should_stop)
            await self._measure(seed_runner, map(self._read_stored, plain_first(stored)))
            if not self._is_new_build:
                self._corpus.take_new_regions()  # An earlier run has announced these.
            elif not should_stop():
                self._prune(seed_runner.failed)
            self._has_stored_inputs = not should_stop()
            if self._was_restored and self._has_stored_inputs:
                self._corpus.publish()
            await self._measure(seed_runner, map(self._read, plain_first(self._inputs.seeds)))
            if not self._corpus.entries:
                await self._measure(seed_runner, DEFAULT_SEEDS)
            if self._target.socket:
                guesses = [] if self._inputs.seeds else [HTTP_SEED]
                await self._measure(seed_runner, SERVER_SEEDS + guesses)
        finally:
            await in_thread(seed_runner.close)
        self._corpus.shared.set_seeding(False)
        self.is_whole = not should_stop()
        if self.is_whole:
            self._corpus.publish()
            if not self._corpus.entries:  # A harness may reject every input so far.
                self._corpus.add_empty_input()

    async def _load_more(self, files: list[SeedFile]) -> None:
        """Tries until the seeds are loaded. If the campaign ends, its next start loads them."""
        while not self._closing.is_set():
            seed_runner = SeedRunner(self._target, self._corpus.modules, self._closing.is_set)
            try:
                await self._measure(seed_runner, map(self._read, plain_first(files)))
            except KrakenError as error:
                self._recorder.replace_notice(_SEEDS_WAITING, _seeds_waiting(error))
            else:
                self._recorder.replace_notice(_SEEDS_WAITING, None)
                return
            finally:
                await in_thread(seed_runner.close)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), _RETRY_S)

    async def _measure(self, seed_runner: SeedRunner, inputs: Iterable[bytes | None]) -> None:
        seed_runner.modules = self._corpus.modules
        results = seed_runner.measure(inputs, self._known)
        while result := await in_thread(lambda: next(results, None)):
            self._corpus.add_modules(seed_runner.modules)
            report = Report([], result)
            self._observer(report)
            self._corpus.add_finds(report)
        if names := self._filter.dropped:
            self._recorder.replace_notice(_OPTIONS_LEFT_OUT, _options_left_out(names))

    def _read(self, file: SeedFile) -> bytes | None:
        data = file.read()
        return data and self._filter.apply(data)

    def _read_stored(self, file: SeedFile) -> bytes | None:
        """Reads a stored input. If it loses options, its file still stands for what is left."""
        if (data := file.read()) is None:
            return None
        if (allowed := self._filter.apply(data)) != data:
            self._altered.add(file.name)
            self._recorder.derived_inputs.add(_name_of(allowed))
        return allowed

    def _prune(self, failed: set[str]) -> None:
        """Removes the stored finds that add no coverage to this build.

        Seeds stay, and so do inputs that this build fails on, that are too long for it, or that
        were run without some of their options.
        """
        if not self._before:
            return
        if self._corpus.edges < _LEAST_KEPT_COVERAGE * self._before.edges:
            # Options that were left out explain the drop, and have a warning of their own.
            self._recorder.set_notice(_COVERAGE_DROPPED, not self._altered)
            return
        fitting = (file for file in self._inputs.stored if file.size <= self._target.max_len)
        names = {file.name for file in fitting} & self._inputs.finds
        for name in names - failed - self._altered - self._corpus.names():
            self._recorder.remove_input(name)
