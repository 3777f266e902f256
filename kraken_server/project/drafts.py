"""Drafts harnesses for a project's libraries, checks each one, and adds those that pass."""

import re
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from importlib.resources import files
from pathlib import Path

from kraken_server.analysis.sampling import Sample, Sampler
from kraken_server.drafting.api import Api, Function, Style
from kraken_server.drafting.calls import Calls
from kraken_server.drafting.headers import HeaderReader
from kraken_server.drafting.misuse import blamed_chain, explain_misuse
from kraken_server.drafting.probe import CompileError, Probe, Trial
from kraken_server.drafting.reach import Reach
from kraken_server.drafting.render import HELPERS, Renderer
from kraken_server.drafting.search import Rejection, Search, Tools
from kraken_server.drafting.steps import Chain, Draft
from kraken_server.drafting.verdicts import with_arguments
from kraken_server.errors import KrakenError
from kraken_server.project.binaries import Binaries, compile_harness
from kraken_server.project.build import Say
from kraken_server.project.checkout import BINARIES, FUZZ, Checkout
from kraken_server.project.own_targets import add_dictionaries, remove_programs
from kraken_server.project.targets import Findings, Fuzzed, Fuzzer, NewTarget, Skip, TargetKind
from kraken_server.settings import Settings
from kraken_server.store.files import replace_text
from kraken_server.triage.harness_check import (
    IGNORES_INPUT,
    KEEPS_STATE,
    check_harness,
    describe_failure,
)
from kraken_server.triage.verify import Replayer

REJECTED = BINARIES / "rejected"
_UNCHECKED = BINARIES / ".unchecked"  # While a draft is being checked, this links to it.

_SEARCH_S = 150
_MOST_DRAFTS = 10
_ROUNDS = 4  # the most times that a draft is fuzzed, and has its faulty calls taken out
_WARMING_RUNS, _CHECKING_RUNS = 150_000, 40_000
_SEEDS_WITH_ARGUMENTS = 3
_MANY_SEEDS = 4


def set_aside_unchecked(checkout: Checkout, known: Container[str], say: Say) -> None:
    """Moves a draft whose check was interrupted, so that it is not taken for a harness."""
    if (link := checkout.root / _UNCHECKED).is_symlink():
        source = link.readlink()
        if str(source) not in known and source in checkout.files:
            _reject(checkout.root, source)
            checkout.files.remove(source)
            say(f"The check of {source} was interrupted. It is now in {REJECTED}.")
        link.unlink(missing_ok=True)


def _reject(root: Path, source: Path) -> None:
    (root / REJECTED).mkdir(parents=True, exist_ok=True)
    shutil.move(root / source, root / REJECTED / source.name)
    (root / _UNCHECKED).unlink()


class Drafter:
    """Drafts the harnesses of one project. All of it blocks."""

    def __init__(
        self, findings: Findings, binaries: Binaries, samples: list[Sample], fuzz: Fuzzer, say: Say
    ) -> None:
        self._findings, self._binaries, self._samples = findings, binaries, samples
        self._checkout, self._fuzzer, self._say = findings.checkout, fuzz, say
        self._scratch = self._checkout.workspace / "drafts"
        self._api = Api(is_cxx=False)
        self._rejections: dict[Function, Rejection] = {}

    def draft(self, reach: Reach, known: Container[str]) -> None:
        """Adds drafts for what `reach` lacks, apart from the functions that are `known`."""
        shutil.rmtree(self._scratch, ignore_errors=True)
        self._scratch.mkdir()
        (self._scratch / HELPERS).write_bytes(
            files("kraken_server.drafting").joinpath(HELPERS).read_bytes()
        )
        deadline = time.monotonic() + _SEARCH_S
        with self._going_on():
            for api in self._read_headers(known):
                api.functions = [
                    replace(each, uses_files=each.is_inline or reach.may_use_files(each.symbol))
                    for each in api.functions
                ]
                self._api, self._rejections = api, {}
                tools = Tools(self._probe, self._warm_up, self._say, deadline)
                search = Search(Calls(api, reach), self._samples, known, tools, self._rejections)
                with self._going_on():
                    self._add_drafts(search, known)

    @contextmanager
    def _going_on(self) -> Iterator[None]:
        """Lists an error in the block, so that the targets that were found are not lost."""
        try:
            yield
        except KrakenError as error:
            self._findings.skipped.append(Skip("further drafts", str(error), is_final=False))

    def _add_drafts(self, search: Search, known: Container[str]) -> None:
        is_whole = True
        for draft in search.drafts():
            count = sum(each.kind is TargetKind.DRAFT for each in self._findings.targets)
            if not (is_whole := count < _MOST_DRAFTS):
                break
            self._check_and_add(draft)
        self._account_for(search, known, is_whole and not search.is_cut_short)

    def _read_headers(self, known: Container[str]) -> list[Api]:
        """Reads each public header as C, or else as C++."""
        products = self._binaries.fast
        names = {path.resolve(): products.include_name(path) for path in products.headers}
        defined = products.graph.defined_symbols()
        readers = [
            HeaderReader(names, products.compile_flags(is_cxx), is_cxx, defined)
            for is_cxx in (False, True)
        ]
        errors = {}
        # A header that includes many others is likely to be the one that users include.
        for path in sorted(names, key=lambda each: -each.read_bytes().count(b"include")):
            for reader in readers if path.suffix == ".h" else readers[1:]:
                if not any(path in each.included for each in readers):
                    errors[path] = reader.read(path)
        for path, error in errors.items():
            if error and not any(path in each.included for each in readers):
                reason = f"It does not compile by itself: {error}."
                self._findings.skipped.append(
                    Skip(str(products.relative(path)), reason, True, False)
                )
        in_c = {each.name for each in readers[0].api.functions}
        readers[1].api.functions = [f for f in readers[1].api.functions if f.name not in in_c]
        for reader in readers:
            skipped = (Skip(name, why, False) for name, why in reader.skipped.items())
            self._findings.skipped += [each for each in skipped if each.subject not in known]
        if not (apis := [each.api for each in readers if each.api.functions]):
            reason = "No public header declares a function that the libraries define."
            self._findings.skipped.append(Skip("drafts", reason, is_final=False))
        return apis

    @property
    def _suffix(self) -> str:
        return ".cc" if self._api.is_cxx else ".c"

    def _renderer(self) -> Renderer:
        names = {each.name.partition("::")[0] for each in self._api.functions}
        types = {key.rpartition(" ")[2] for key in self._api.records}
        spelt = {
            w for f in self._api.functions for p in f.parameters for w in p.type.spelling.split()
        }
        return Renderer(self._api.is_cxx, names | types | spelt)

    def _probe(self, trials: Iterable[Trial]) -> Probe:
        source = self._scratch / f"probe{self._suffix}"
        compiler = partial(compile_harness, self._binaries.twin)
        return Probe(trials, source, self._renderer, compiler, str(self._checkout.root))

    def _warm_up(self, draft: Draft, seeds: list[bytes]) -> list[bytes]:
        source = self._scratch / f"first{self._suffix}"
        source.write_text(self._renderer().harness(draft))
        compile_harness(self._binaries.fast, source, source.with_suffix(""))
        return self._fuzz(source.with_suffix(""), seeds, _WARMING_RUNS).corpus

    def _fuzz(self, program: Path, seeds: Sequence[bytes], runs: int) -> Fuzzed:
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            for number, data in enumerate(seeds):
                Path(folder, str(number)).write_bytes(data)
            root = str(self._checkout.root)
            return self._fuzzer(
                Settings(command=[str(program)], seeds=[folder], execs=runs, source_root=root)
            )

    def _check_and_add(self, draft: Draft) -> None:
        """Builds and fuzzes a draft, until it has no call that looks like a misuse."""
        source = self._findings.new_source(_name_of(draft), self._suffix)
        target, root = NewTarget(source.stem, TargetKind.DRAFT, source), self._checkout.root
        self._say(f"  Checking {source}.")
        (root / BINARIES).mkdir(parents=True, exist_ok=True)
        if not (root / FUZZ / HELPERS).exists():
            replace_text(root / FUZZ / HELPERS, (self._scratch / HELPERS).read_text())
        (root / _UNCHECKED).symlink_to(source)
        try:
            for _ in range(_ROUNDS):
                (root / source).write_text(self._renderer().harness(draft))
                self._binaries.compile(root / source, *target.programs(self._checkout))
                if not (faulty := self._find_faults(target, draft)):
                    add_dictionaries(target, self._checkout)
                    self._findings.targets.append(target)
                    steps = (step for chain in draft for step in chain)
                    self._findings.used |= {step.function.name: target.name for step in steps}
                    (root / _UNCHECKED).unlink()
                    return
                self._rejections |= {c[-1].function: each for c, each in faulty.items()}
                kept = (c for c in draft if not any(c[: len(bad)] == bad for bad in faulty))
                if not (draft := tuple(kept)):
                    break
            raise KrakenError("Too many of its calls have failed.", "")
        except KrakenError as error:
            reason = error.reason if isinstance(error, CompileError) else error.cause
            _reject(root, source)
            remove_programs(target, self._checkout)
            where = f"It is in {REJECTED}."
            self._findings.skipped.append(Skip(source.name, f"{reason} {where}", is_final=False))

    def _find_faults(self, target: NewTarget, draft: Draft) -> dict[Chain, Rejection]:
        """Returns the calls to take out. It raises KrakenError if the whole draft is faulty."""
        findings, path = self._findings, self._checkout.root / target.source
        findings.find_seeds(target, self._samples)
        if self._samples and not target.seeds:
            raise KrakenError("It fails on every sample.", "")
        if faulty := self._check_seeds(target, draft):
            return faulty
        runnable = target.runnable(self._checkout)
        plain = list(target.seeds)
        if any(step.takes_arguments for chain in draft for step in chain):
            starts = plain[-_SEEDS_WITH_ARGUMENTS:] or [Sample("empty", b"")]
            target.seeds += [Sample(f"args-{s.name}", with_arguments(s.data, 1)) for s in starts]
        twin = target.programs(self._checkout)[1]
        corpus, bugs, failure = self._fuzz(
            twin, [each.data for each in target.seeds], _CHECKING_RUNS
        )
        if failure:
            raise KrakenError(failure, "")
        for bug in bugs:
            chain = blamed_chain(draft, path, bug.frames)
            if chain and (explanation := explain_misuse(bug, chain, path)):
                faulty[chain] = Rejection(explanation, draft, None)
        for misuse in [] if faulty else check_harness(runnable, plain, corpus, bugs):
            if misuse.code == IGNORES_INPUT and bugs:
                continue
            if misuse.code != KEEPS_STATE:
                raise KrakenError(misuse.message, "")
            target.more["runner"] = "rewind"
            findings.warnings.append(
                f"{target.name}: The library keeps state between runs, so this target is rewound "
                "after each. That is slower."
            )
        return faulty

    def _check_seeds(self, target: NewTarget, draft: Draft) -> dict[Chain, Rejection]:
        """Runs a draft's seeds on its twin. Returns calls to take out, or drops the seeds."""
        runnable, path = target.runnable(self._checkout), self._checkout.root / target.source
        failures: dict[Chain | None, list[tuple[Sample, str]]] = defaultdict(list)
        with Sampler(runnable.variants()[1]) as sampler, closing(Replayer(runnable)) as replayer:
            for seed in target.seeds:
                if (run := sampler.run(seed.data)).has_failed:
                    stacks = [each.stacks[0] for each in replayer.replay(1, seed.data) or []]
                    chain = blamed_chain(draft, path, stacks[0] if stacks else [])
                    failures[chain].append((seed, describe_failure(run)))
        faulty, many = {}, max(_MANY_SEEDS, len(target.seeds) / 3)
        for chain, failed in failures.items():
            seed, failure = max(failed, key=lambda each: each[0].is_file)
            # If the call that takes the input fails, the library has not accepted that input.
            if chain and (len(failed) >= many or (seed.is_file and not chain[-1].takes_input)):
                faulty[chain] = Rejection(f"It {failure} on {seed.name}.", draft, seed.data)
            else:
                target.seeds = [each for each in target.seeds if each not in dict(failed)]
                self._findings.skip_seed(target, seed, failure)
        return faulty

    def _account_for(self, search: Search, known: Container[str], is_whole: bool) -> None:
        """Says why no draft calls each of the other functions."""
        calls, skipped = search.calls, {}
        if not is_whole:
            reason = "The search has stopped at its limit. Run `kraken init` again for more."
            self._findings.skipped.append(Skip("further drafts", reason, is_final=False))
        for key in sorted(key for key in search.fragile if key not in known):
            reason = "Many calls on it crash, so it must have rules. Drafts do not change it."
            self._findings.skipped.append(Skip(key, reason))
        for function, limit in search.limits.items():
            if function.name in self._findings.used and function.name not in known:
                reason = self._list_rejection(function, limit).reason
                subject = f"arbitrary arguments for {function.name}"
                self._findings.skipped.append(Skip(subject, reason))
        for function in calls.api.functions:
            name = function.name
            if function.style is Style.FIELD or name in known or name in self._findings.used:
                continue
            is_fragile = any(each.type.key in search.fragile for each in function.parameters)
            if rejection := self._rejections.get(function):
                listed = self._list_rejection(function, rejection)
                skipped[name] = listed._replace(is_notable=listed.is_notable and not is_fragile)
            elif is_fragile:
                skipped.setdefault(name, Skip(name, "Its object has unknown rules.", False))
            elif function in search.left_over:
                skipped.setdefault(name, Skip(name, "It adds too little for another draft.", False))
            elif function in search.working or not search.reach.unseen_behind(function.symbol):
                skipped.setdefault(name, Skip(name, "It adds no coverage.", False, is_whole))
            elif function not in calls.functions and function not in calls.unsupported:
                skipped.setdefault(name, Skip(name, "It only frees an object.", False))
            elif function in calls.unsupported:
                skipped.setdefault(name, Skip(name, calls.unsupported[function], False))
            else:
                reason = "It takes no input, or needs an object that no draft has."
                skipped.setdefault(name, Skip(name, reason, False, is_whole))
        self._findings.skipped += skipped.values()

    def _list_rejection(self, function: Function, rejection: Rejection) -> Skip:
        """Saves a draft that has failed, with its input, since it may have found a real bug."""
        if not re.search(r"crashes|leaks|hangs|memory|fuzzed", rejection.problem):
            return Skip(function.name, rejection.problem, is_notable=False)
        path = REJECTED / (re.sub(r"\W+", "_", function.name)[:100] + self._suffix)
        whole = self._checkout.root / path
        whole.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(self._scratch / HELPERS, whole.with_name(HELPERS))
        whole.write_text(self._renderer().harness(rejection.draft))
        if rejection.data is not None:
            whole.with_suffix(".input").write_bytes(rejection.data)
        return Skip(function.name, f"{rejection.problem} See {path}.")


def _name_of(draft: Draft) -> str:
    """Names a draft after the function that takes its input."""
    entries = {step.function for chain in draft for step in chain if step.takes_input}
    if len({chain[0] for chain in draft}) > 1 or not entries:
        return "fuzz_other_functions"
    return _name_after(min(entries, key=lambda each: each.name))


def _name_after(function: Function) -> str:
    own = function.name.split("::")[-2:]
    return "_".join(["fuzz", *dict.fromkeys(part.lower() for part in own)])
