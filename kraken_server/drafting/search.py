"""Searches for the drafts that add the most coverage.

It first learns how to make each type of object. It then tries each function that could take the
input, and starts a draft from the best. A short spell of fuzzing gives that call inputs which it
accepts. On those, it tries each function that could use the objects, and so on for the objects
which those return. The calls that work and add lines are kept.
"""

import time
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import NamedTuple

from kraken_server.analysis.sampling import Line, Sample, choose_seeds, varies
from kraken_server.drafting import vocabulary as words
from kraken_server.drafting.api import Function, Kind, Style
from kraken_server.drafting.calls import REPEAT, Calls, Variants
from kraken_server.drafting.probe import Probe, Trial
from kraken_server.drafting.reach import Reach
from kraken_server.drafting.steps import Chain, Draft, Origin, Step
from kraken_server.drafting.verdicts import (
    MARKER,
    Group,
    Input,
    Verdict,
    add_arguments,
    as_inputs,
    judge,
)

_MOST_TRIED = 250  # the most calls that one probe holds
_MOST_MAKERS = 4  # the most functions that are tried for making one type
_MOST_ENTRIES = 12  # the most calls whose objects are followed up
_MOST_CHAINS = 30  # the most calls in one draft, to keep it short
_MOST_PARTS = 3  # the most drafts that start with one call
_MOST_LOOPS = 2
_FRAGILE_SHARE, _LEAST_FRAGILE = 0.2, 6  # of the calls on one type
_WHOLE_OBJECT_CALLS = words.READERS - {"from", "open"} | words.WRITERS
_DEPTH = 3
_LEAST_DEPTH = 0.9
_BEST_SAMPLES = 5
_FURTHER_THAN_JUNK = 1.2  # A sample that reaches this many times the edges may be valid.
_FIRST_SAMPLES = 48
_SEEDS, _FUZZED = 10, 24
_LARGEST_INPUT = 32 << 10
_LEAST_GAIN = 1.5  # lines
_LEAST_OWN_GAIN = 30  # A call that adds less shares a draft with others.
_NO_DIFFERENCE = "The file that it is given makes no difference to it."
_FILE_FACTOR = 0.85  # A call that reads a file is slower than one that takes a buffer.
_EMPTY = [Sample("an empty input", b"")]
_JUNK = [b"\xff\xfe\x01 }{ junk <<", b"\x89\x02\x7f]]>\"'"]


@dataclass(frozen=True, eq=False)
class Option:
    """A chain that works, with the lines that it reached."""

    chain: Chain
    lines: set[Line]
    successes: int
    varies: bool  # The input makes a difference to it.
    depth: float = 0  # how many edges an input with no arguments reaches, on average
    is_early: bool = False  # It goes before the call that takes the input.

    @property
    def function(self) -> Function:
        """The function of its last call."""
        return self.chain[-1].function


class Rejection(NamedTuple):
    """A call that has failed its trial."""

    problem: str
    draft: Draft
    data: bytes | None  # This input shows the problem.


@dataclass
class Tools:
    """What a search needs from the project."""

    probe: Callable[[Iterable[Trial]], Probe]
    fuzz: Callable[[Draft, list[bytes]], list[bytes]]  # This returns a corpus, given seeds.
    say: Callable[[str], None]
    deadline: float


@dataclass
class Search:
    """One search of one API."""

    calls: Calls
    samples: Sequence[Sample]
    known: Container[str]  # An earlier search has considered the functions with these names.
    tools: Tools
    rejections: dict[Function, Rejection] = field(default_factory=dict)
    # These functions have failed with arbitrary arguments, and get only cautious ones.
    limits: dict[Function, Rejection] = field(default_factory=dict)
    fragile: set[str] = field(default_factory=set)  # Many calls on these types have crashed.
    working: set[Function] = field(default_factory=set)  # A call to each of these has worked.
    left_over: set[Function] = field(default_factory=set)  # These add too little for a draft.
    is_cut_short: bool = False
    _offered: set[Function] = field(default_factory=set)  # An object has been at hand for these.

    def drafts(self) -> Iterator[Draft]:
        """Yields the drafts, the best first."""
        if all(function.name in self.known for function in self.calls.functions):
            return
        self._learn_makers()
        small = [each for each in self.samples if len(each.data) <= _LARGEST_INPUT]
        files = [each for each in small if each.is_file][:_FIRST_SAMPLES]
        texts = [each for each in small if not each.is_file][: _FIRST_SAMPLES // 3]
        entries, others = self._try_entries([*files, *texts]), list[Chain]()
        for count in range(_MOST_ENTRIES):
            best = max(filter(self._is_worth_growing, entries), key=self._promise, default=None)
            if not best or self._is_late():
                break
            variants = entries.pop(best)
            before = len(self.reach.seen)
            drafts = list(self._grow(best, variants, small))
            others_left = (each for each in entries if each.function is not best.function)
            entries = {each: entries[each] for each in others_left if self._is_safe(each)}
            is_large = len(self.reach.seen) - before >= _LEAST_OWN_GAIN or not count
            if is_large and best.chain[-1].takes_input:
                yield from drafts
            else:
                others += [chain for draft in drafts for chain in draft]
        others += [each.chain for each in self._choose(list(entries))]
        shortest = sorted([*files, *texts], key=lambda each: len(each.data))
        for start in range(0, len(others), _MOST_CHAINS):
            chains = tuple(others[start : start + _MOST_CHAINS])
            yield from self._combine((), chains, add_arguments(as_inputs(shortest or _EMPTY)))

    @property
    def reach(self) -> Reach:
        """What the targets so far reach."""
        return self.calls.reach

    def _is_late(self) -> bool:
        self.is_cut_short |= time.monotonic() > self.tools.deadline
        return self.is_cut_short

    def _learn_makers(self) -> None:
        """Finds a way to make each type. The second round has those that need another object."""
        inputs = add_arguments([Input("an empty input", b"", Group.SEED)])
        for _ in range(2):
            counts: Counter[str] = Counter()
            listed = []
            for key, variants in self.calls.making():
                types = {key, *self.calls.api.record(key).bases}
                if key not in self.calls.makers and types & self.calls.wanted_types:
                    counts[key] += 1
                    listed += [(key, variants)] if counts[key] <= _MOST_MAKERS else []
            if not listed:
                return
            with self.tools.probe(Trial((c,), c) for _, each in listed for c in each) as probe:
                for key, variants in listed:
                    for chain in variants if key not in self.calls.makers else []:
                        verdict = judge(probe, Trial((chain,), chain), inputs)
                        if not verdict.problem and all(verdict.successes):
                            self.calls.makers[key] = chain
                            break

    def _try_entries(self, samples: list[Sample]) -> dict[Option, Variants]:
        listed = [each for f in self.calls.functions for each in self.calls.entries(f)]
        listed.sort(key=lambda each: -self.reach.unseen_behind(each[0][-1].function.symbol))
        listed = listed[:_MOST_TRIED]
        self.tools.say(f"  Trying {len(listed):,} calls that could take the input.")
        junk = [Input("junk", data, Group.OTHER) for data in _JUNK]
        found = {}
        with self.tools.probe(Trial((c,), c) for each in listed for c in each) as probe:
            for variants in listed:
                chosen = as_inputs(samples if variants[0][-1].takes_input else samples[:4])
                inputs = add_arguments([*chosen, *junk])
                if not self._is_late() and (option := self._try(probe, (), variants, inputs)):
                    found[option] = variants
        return found

    def _is_worth_growing(self, entry: Option) -> bool:
        """Says whether a call is large enough to start a draft, or has objects to go on with."""
        is_large = entry.chain[-1].takes_input and self._own_gain(entry) >= _LEAST_OWN_GAIN
        return is_large or self._later_gain(entry) >= _LEAST_GAIN

    def _promise(self, entry: Option) -> float:
        """Returns what a call would add, with the functions that could use its objects."""
        # Of the calls that make one type, the one that does most with the input is the parser.
        share = len(entry.lines) / (len(entry.lines) + 100)
        gain = self._own_gain(entry) + share * self._later_gain(entry)
        step = entry.chain[-1]
        return gain * (_FILE_FACTOR if step.reads_file else 1 if step.takes_input else 0.1)

    def _own_gain(self, entry: Option) -> float:
        is_new = entry.function.name not in self.known
        return self.reach.gain([entry.function.symbol], entry.lines) if is_new else 0

    def _later_gain(self, entry: Option) -> float:
        products = [step.product.type for step in entry.chain if step.product]
        users = {f for each in products if each.is_object for f in self.calls.taking(each)}
        new = (f for f in users - self._offered - {entry.function} if f.name not in self.known)
        return self.reach.gain([each.symbol for each in new], set())

    def _grow(self, entry: Option, variants: Variants, samples: list[Sample]) -> Iterator[Draft]:
        """Yields the drafts that start from one call."""
        self.tools.say(f"  Drafting from {entry.function.name}().")
        base, inputs = self._settle_entry(entry.chain, variants, samples)
        if not base:
            return
        options = self._uses(base.chain, inputs)
        if second := self._second_stage(base, options):
            tested = self.calls.with_tests(second.chain)
            longer, more = self._settle_entry(second.chain, tested, samples)
            if longer:
                base, inputs = longer, more
                options = [o for o in self._uses(base.chain, inputs) if not _reads_on(o, base)]
        if entry.chain[-1].reads_file and not base.varies:
            self.working.discard(entry.function)
            self.rejections[entry.function] = Rejection(_NO_DIFFERENCE, (base.chain,), None)
            return
        symbols = [step.function.symbol for step in base.chain]
        is_useful = entry.function.name not in self.known
        is_useful &= self.reach.gain(symbols, base.lines) >= _least_gain(base)
        self.reach.add(symbols, base.lines)
        seen, chosen = set(self.reach.seen), self._choose(options)
        if not chosen:
            if is_useful:
                yield (base.chain,)
            return
        early = [each.chain for each in chosen if each.is_early][: _MOST_CHAINS // 2]
        late = [each for each in chosen if not each.is_early]
        room = _MOST_CHAINS - len(early)
        for start in range(0, max(1, min(len(late), room * _MOST_PARTS)), room):
            part = late[start : start + room]
            if start and len(set().union(*(each.lines for each in part)) - seen) < _LEAST_OWN_GAIN:
                self.left_over |= {each.function for each in late[start:]}
                break
            seen.update(*(each.lines for each in part))
            uses = sorted(_with_few_loops([each.chain for each in part]), key=_changes_object)
            yield from self._combine(base.chain, (*early, base.chain, *uses), inputs)

    def _settle_entry(
        self, first: Chain, variants: Variants, samples: list[Sample]
    ) -> tuple[Option | None, list[Input]]:
        """Finds inputs for a call, and with those, the variant that tests and frees properly."""
        with self.tools.probe(Trial((c,), c) for c in [first, *variants]) as probe:
            runs = [probe.run(Trial((first,), first), each.data) for each in samples]
            ranked = sorted(zip(samples, runs, strict=True), key=lambda pair: -len(pair[1].edges))
            best = [sample for sample, _ in ranked[:_BEST_SAMPLES]]
            seeds = list(dict.fromkeys([*best, *choose_seeds(samples, runs, 3 * _SEEDS)]))
            corpus = self.tools.fuzz((first,), [each.data for each in seeds])
            fuzzed = [Sample("a fuzzed input", data) for data in corpus if MARKER not in data]
            spread = fuzzed[:: len(fuzzed) // (8 * _FUZZED) + 1]
            inputs = as_inputs([*seeds, *spread]) + [Input("junk", j, Group.OTHER) for j in _JUNK]
            scored: dict[str, tuple[float, Chain, Verdict]] = {}
            for chain, may_leak in _in_order(variants, is_entry=True):
                if chain[-1].success not in scored:
                    trial = Trial((chain,), chain)
                    verdict = judge(probe, trial, add_arguments(inputs), may_leak)
                    if verdict.problem:
                        self._reject(trial, verdict)
                    else:
                        score = _sense(verdict, len(best), len(inputs))
                        scored[chain[-1].success] = (score, chain, verdict)
            if not scored:
                return None, []
            _, chain, verdict = max(scored.values(), key=lambda each: each[0])
            self._accept(chain[-1].function)
            option = Option(
                chain,
                probe.lines(verdict.runs),
                sum(verdict.successes),
                _varies(verdict, len(inputs)),
            )
        passed = [each for each, ok in zip(inputs, verdict.successes, strict=False) if ok]
        names = {each.name for each in seeds if each.is_file}
        own = [each._replace(group=Group.SEED) for each in passed if each.name in names][:_SEEDS]
        rest = [each for each in passed if each.name not in names]
        return option, add_arguments([*own, *rest[:: len(rest) // _FUZZED + 1]])

    def _second_stage(self, base: Option, options: list[Option]) -> Option | None:
        """Returns a call that does the real reading, if the first has only opened the input."""
        readers = [
            each
            for each in options
            if not each.is_early and _changes_object(each.chain) and not each.chain[-1].loop
            if each.function.words & words.READERS or (each.varies and not base.varies)
            if not each.function.words & (words.WRITERS | words.ADDERS | words.SETTERS)
            if not each.chain[-1].takes_arguments and len(each.chain) <= len(base.chain) + 2
        ]
        best = max(readers, key=lambda each: len(each.lines), default=None)
        return best if best and len(best.lines - base.lines) > len(base.lines) / 2 else None

    def _uses(self, base: Chain, inputs: list[Input]) -> list[Option]:
        """Tries calls on the objects of a chain, and then on those that the calls return."""
        subjects = [(base, n) for n, step in enumerate(base) if _object_key(step) and inputs]
        types = Counter(_object_key(base[number]) for _, number in subjects)
        found: list[Option] = []
        for _ in range(_DEPTH):
            listed = list(self._calls_on(base, subjects, types))
            listed.sort(key=lambda each: -self.reach.unseen_behind(each[0][-1].function.symbol))
            if not (listed := listed[:_MOST_TRIED]) or self._is_late():
                break
            trials = (_trial(base, chain) for each in listed for chain in each)
            with self.tools.probe(trials) as probe:
                tried = (self._try(probe, base, v, inputs) for v in listed if not self._is_late())
                level = list(filter(None, tried))
            self._note_fragile([each[0][-1].function for each in listed])
            # A setting, such as an empty encoding, may make the parser refuse every input.
            least = _LEAST_DEPTH * min((o.depth for o in level if not o.is_early), default=0)
            level = [each for each in level if self._is_safe(each) and each.depth >= least]
            found += level
            subjects = []
            # Each type is followed up twice, since a tree's root is unlike its other nodes.
            for option in sorted(level, key=_order_of_subjects):
                step = option.chain[-1]
                key = _object_key(step)
                if key and option.successes and not option.is_early:
                    role = f"a copy of {key}" if _is_copy(option.chain) else key
                    is_taken = any(_object_key(c[n]) == key == role for c, n in subjects)
                    if types[role] < (2 if role == key else 1) and not is_taken:
                        types[role] += 1
                        subjects.append((option.chain, len(option.chain) - 1))
        return found

    def _note_fragile(self, tried: list[Function]) -> None:
        """Finds the types on which many of these calls have failed."""
        counts, failures = Counter[str](), Counter[str]()
        for function in set(tried):
            key = next(each.type.key for each in function.parameters if each.type.is_object)
            rejection = self.rejections.get(function) or self.limits.get(function)
            counts[key] += 1
            failures[key] += bool(rejection and "crashes" in rejection.problem)
        limit = {key: max(_LEAST_FRAGILE, _FRAGILE_SHARE * count) for key, count in counts.items()}
        self.fragile |= {key for key in counts if failures[key] >= limit[key]}

    def _is_safe(self, option: Option) -> bool:
        """Says whether a call leaves objects of fragile types alone, or only loads or saves."""
        function = option.function
        changed = {each.type.key for each in function.parameters if not each.type.is_const}
        return not changed & self.fragile or bool(function.words & _WHOLE_OBJECT_CALLS)

    def _calls_on(
        self, base: Chain, subjects: list[tuple[Chain, int]], types: Counter[str | None]
    ) -> Iterator[Variants]:
        entry = next((number for number, step in enumerate(base) if step.takes_input), 0)
        for chain, number in subjects:
            product = chain[number].product
            assert product
            # For a copy, only the functions that take two objects are new.
            is_second = _is_copy(chain[: number + 1])
            self._offered.update(self.calls.taking(product.type))
            for function in self.calls.taking(product.type):
                fitting = sum(
                    self.calls.api.fits(product.type, p.type) for p in function.parameters
                )
                if any(function is step.function for step in base) or (is_second and fitting < 2):
                    continue
                if function.words & words.CREATORS and function.result.kind is not Kind.OBJECT:
                    continue  # It would set up an object that is in use.
                is_early = number < entry and function.words & words.SETTERS
                result = function.result
                is_getter = result.is_object and types[result.key] < 2
                has_callback = any(each.type.signature for each in function.parameters)
                adds = function.is_inline or self.reach.unseen_behind(function.symbol)
                is_way_in = is_getter or has_callback or function.words & words.READERS
                if is_way_in or (adds and function.name not in self.known):
                    start = chain[: number + 1] if is_early else chain
                    yield from self.calls.uses(function, start, number)

    def _try(
        self, probe: Probe, base: Chain, variants: Variants, inputs: list[Input]
    ) -> Option | None:
        """Returns the first variant of a call that works."""
        unproven, limit = None, None
        for chain, may_leak in _in_order(variants, is_entry=not base):
            verdict = judge(probe, trial := _trial(base, chain), inputs, may_leak)
            if verdict.problem:
                self._reject(trial, verdict)
                if (example := verdict.example) and not isinstance(example.group, Group):
                    limit = limit or Rejection(verdict.problem, trial.draft, example.data)
                continue
            step, is_early = chain[-1], bool(base) and chain[: len(base)] != base
            plain = sum(isinstance(each.group, Group) for each in inputs)
            differs = _varies(verdict, plain)
            if step.reads_file and not differs and len(chain) == 1 and not step.product:
                self._reject(trial, verdict._replace(problem=_NO_DIFFERENCE))
                return None
            lines = probe.lines(verdict.runs)
            depth = fmean(len(run.edges) for run in verdict.runs[:plain])
            option = Option(chain, lines, sum(verdict.successes), differs, depth, is_early)
            if option.successes:
                if (
                    limit
                    and "crashes" in limit.problem
                    and step.arguments != variants[0][-1].arguments
                ):
                    self.limits[step.function] = limit
                self._accept(step.function)
                return option
            unproven = unproven or option
        # If a call has never returned anything, nothing shows who must free what it returns.
        if unproven and (unproven.chain[-1].takes_input or _is_borrowed(unproven.chain[-1])):
            self._accept(unproven.function)
            return unproven
        return None

    def _accept(self, function: Function) -> None:
        self.working.add(function)
        self.rejections.pop(function, None)

    def _reject(self, trial: Trial, verdict: Verdict) -> None:
        if (function := trial.chain[-1].function) not in self.working:
            data = verdict.example.data if verdict.example else None
            self.rejections.setdefault(function, Rejection(verdict.problem, trial.draft, data))

    def _choose(self, entries: list[Option]) -> list[Option]:
        """Picks calls one by one, each time the one that adds the most."""
        chosen: list[Option] = []
        left = [each for each in entries if each.function.name not in self.known]
        left = [each for each in left if each.function.style is not Style.FIELD]
        while True:
            gains = {each: self.reach.gain([each.function.symbol], each.lines) for each in left}
            if not (left := [each for each in left if gains[each] >= _least_gain(each)]):
                return chosen
            chosen.append(best := max(left, key=gains.__getitem__))
            self.reach.add([best.function.symbol], best.lines)

    def _combine(self, base: Chain, chains: Draft, inputs: list[Input]) -> Iterator[Draft]:
        """Yields a draft with these chains, except for any that spoils those before it."""
        kept = list(chains)
        while kept and not self._is_late():
            required = [base] if base else []
            trials = [
                Trial(tuple(dict.fromkeys([*kept[:count], *required])), base or kept[0])
                for count in range(1, len(kept) + 1)
            ]
            with self.tools.probe(trials) as probe:
                if not judge(probe, trials[-1], inputs).problem:
                    break
                verdicts = (judge(probe, trial, inputs) for trial in trials)
                failing = ((n, each) for n, each in enumerate(verdicts) if each.problem)
                number, verdict = next(failing, (-1, None))
            if not verdict or kept[number] == base:
                break
            self.working.discard(kept[number][-1].function)
            problem = f"Beside a draft's other calls, i{verdict.problem[1:]}"
            failed = Trial(trials[number].draft, kept.pop(number))
            self._reject(failed, verdict._replace(problem=problem))
        if kept:
            yield tuple(kept)


def _trial(base: Chain, chain: Chain) -> Trial:
    """Returns the trial of a chain that follows `base`, or that branches off before its end."""
    return Trial((chain,) if chain[: len(base)] == base else (chain, base), chain)


def _in_order(variants: Variants, is_entry: bool) -> list[tuple[Chain, bool]]:
    """Pairs each variant with whether it may leak. A parser may, if none of them is without."""
    is_parser = is_entry and variants[0][-1].takes_input
    freeing = [each for each in variants if is_parser and each[-1].release]
    return [*((each, False) for each in variants), *((each, True) for each in freeing)]


def _reads_on(option: Option, base: Option) -> bool:
    """Says whether a call would read an input that has been read. Few libraries allow that."""
    steps = option.chain[len(base.chain) :]
    return any(step.function.words & words.READERS - {"from", "open"} for step in steps)


def _least_gain(option: Option) -> float:
    """A call that reads the input again must add more, since it costs as much as it runs."""
    return max(_LEAST_GAIN, 0.02 * len(option.lines) * option.chain[-1].takes_input)


def _varies(verdict: Verdict, count: int) -> bool:
    """Says whether the first runs differ. The very first may set things up, so it is left out."""
    return varies(verdict.runs[1:count])


def _with_few_loops(chains: list[Chain]) -> list[Chain]:
    """Lets only the first few calls that add an item be repeated. That makes the object grow."""
    repeated = [each for each in chains if each[-1].loop == REPEAT][_MOST_LOOPS:]
    return [(*c[:-1], replace(c[-1], loop="")) if c in repeated else c for c in chains]


def _object_key(step: Step) -> str | None:
    return step.product.type.key if step.product and step.product.type.is_object else None


def _is_copy(chain: Chain) -> bool:
    """Says whether a chain ends in a new object, of a type that it already has."""
    *earlier, step = chain
    is_new = step.release or step.function.style is Style.CONSTRUCTOR
    return bool(is_new) and _object_key(step) in map(_object_key, earlier)


def _order_of_subjects(option: Option) -> tuple[bool, bool, int, int, int]:
    """Prefers an object that comes from the input, that can be changed, and that is often there."""
    product = option.chain[-1].product
    is_new = bool(option.function.words & (words.CREATORS | words.ADDERS))
    is_const = bool(product and product.type.is_const)
    return is_new, is_const, -option.successes, len(option.chain), -len(option.lines)


def _changes_object(chain: Chain) -> bool:
    function = chain[-1].function
    objects = [each.type for each in function.parameters if each.type.is_object]
    return any(not each.is_const for each in objects) and "get" not in function.words


def _is_borrowed(step: Step) -> bool:
    product = step.product
    if not product or product.origin is Origin.CALLBACK or product.type.is_const:
        return True
    return bool(step.function.words & words.GETTERS) and not step.function.words & words.CREATORS


def _sense(verdict: Verdict, best: int, count: int) -> float:
    """Scores a test of success. It should pass good samples, and not junk or most fuzzed inputs.

    The first `count` runs have no arguments. They start with the `best` samples, and end in junk.
    """
    runs, passed = verdict.runs[:count], verdict.successes[:count]
    junk_edges = max(len(run.edges) for run in runs[-len(_JUNK) :])
    good = [n for n in range(best) if len(runs[n].edges) > _FURTHER_THAN_JUNK * junk_edges]
    score = -fmean(passed[-len(_JUNK) :]) - fmean(passed) / 2
    if good:
        score += 2 * fmean(passed[n] for n in good)
    else:
        furthest = sorted(range(count), key=lambda n: -len(runs[n].edges))[:_BEST_SAMPLES]
        score += 1.5 * fmean(passed[n] for n in furthest)
    return score if any(passed) else -2
