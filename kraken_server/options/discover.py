"""Discovers a target's options and subcommands by running it. Calls block.

getopt's tables and the strings that an argument is compared with are believed. Any other word, from
the help or from the program's strings, counts only if it reaches code that a word just like it does
not.
"""

import re
import string
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from kraken_server.ipc import protocol
from kraken_server.ipc.coverage_map import edges_of, numbers
from kraken_server.ipc.option_input import JOINED, Option
from kraken_server.ipc.records import OptionForms, Target
from kraken_server.models import FoundOption, Notice
from kraken_server.options import sources
from kraken_server.options.classify import UNKNOWN_OPTIONS, Baseline, classify
from kraken_server.options.probe import Prober
from kraken_server.options.sources import Candidate, Help

_MOST_SUBCOMMANDS = 64  # These many have their own options looked for.
_MOST_TRIALS = 20_000  # This limits the words that are tried from the program's strings.
_SKIPPED = "It is skipped, as was asked."
_NO_ROOM = "Kraken has no room for more options."

NO_OPTIONS = "no-options"


class Discovery(NamedTuple):
    """The options of a target: those for the engine to fuzz, and all of them for the user."""

    forms: list[OptionForms]
    found: list[FoundOption]
    notices: list[Notice]


def discover(
    target: Target,
    samples: Sequence[bytes],
    skipped: Sequence[str],
    should_stop: Callable[[], bool],
) -> Discovery:
    """Finds the options by running the target on a sample file. A skipped option is never run."""
    with closing(Prober(target, samples, should_stop)) as prober:
        search = _Search(prober, sources.words_in_program(target.command[0]), skipped)
        subcommands = search.explore([])
        for name in subcommands[:_MOST_SUBCOMMANDS]:
            search.explore([Option(name)])
    return Discovery(search.forms, search.found, list(_notices(search, skipped, subcommands)))


def _bare(name: str) -> str:
    return name.strip().lstrip("-").removesuffix("=")


class _Search:
    """Collects options: first the program's own, and then those of each subcommand."""

    def __init__(self, prober: Prober, words: list[str], skipped: Sequence[str]) -> None:
        self._prober = prober
        self._words = words
        self._skipped = set(map(_bare, skipped))
        self._trials_left = _MOST_TRIALS
        self._rows_left = protocol.MAX_OPTIONS
        self._reached = np.zeros(protocol.MAX_EDGES, np.bool_)  # by the options that are known
        self._shared: set[str] = set()  # These are the options that need no subcommand.
        self.met: set[str] = set()  # These are the names, without dashes, of all that were seen.
        self.forms: list[OptionForms] = []
        self.found: list[FoundOption] = []

    def explore(self, prefix: Sequence[Option]) -> list[bytes]:
        """Finds the options that can follow the prefix, and returns the subcommands among them."""
        base = Baseline(self._prober, prefix)
        self._reached[list(base.edges)] = True
        asking = [b"--help", b"-h", b"-help", UNKNOWN_OPTIONS[0]]
        asking = [word for word in asking if _bare(word.decode()) not in self._skipped]
        text = Help(self._prober.read_help([[*prefix, Option(word)] for word in asking]))
        first, names = len(self.forms), set() if not prefix else set(self._shared)
        for candidate in self._candidates(base, text):
            if prefix and not candidate.name.startswith("-"):
                continue
            if candidate.name not in names:
                self._add(base, candidate, text)
                names |= {candidate.name, *candidate.aliases}
        if not prefix:
            self._shared = names
        return [each.parts[0] for each in self.forms[first:] if not each.parts[0].startswith(b"-")]

    def _candidates(self, base: Baseline, text: Help) -> Iterator[Candidate]:
        """Yields the likeliest words first, so that later ones must add to what those reached."""
        runs = [base.plain, *base.unknown.values()]
        declared = sources.declared_options(each for run in runs for each in run.strings)
        yield from declared
        compared = dict.fromkeys(
            name
            for word, run in base.unknown.items()
            for name in sources.compared_with(word, run.strings)
            if sources.is_name(name)
        )
        # Many parsers take both -name and --name.
        believed = [name for name in compared if name[0] == "-" and f"-{name}" not in compared]
        yield from (Candidate(name, "comparison") for name in believed)
        bare = [name for name in compared if name[0] != "-"]
        yield from self._verified(base, bare, "comparison", must_add=False)
        taken = {name for each in declared for name in (each.name, *each.aliases)}
        named = [name for name in [*text.names, *text.first_words] if name not in taken]
        # getopt reads a word such as -abc as several letters, of which one may be skipped.
        named = [name for name in named if not (declared and re.match(r"-\w\w", name))]
        yield from self._verified(base, named, "help", must_add=False)
        if not declared:
            letters = [f"-{letter}" for letter in string.ascii_letters + string.digits]
            yield from self._verified(base, letters, "trial", must_add=True)
        words = self._trial_words(base, [*believed, *text.names], bool(declared))
        yield from self._verified(
            base, [w for w in words if f"-{w}" not in compared], "trial", must_add=True
        )

    def _trial_words(self, base: Baseline, known: list[str], uses_getopt: bool) -> list[str]:
        """Returns the program's strings, with the dashes that its known long options have."""
        long_names = (re.match(r"(--?)[a-z]{3}", name) for name in known)
        styles = {match[1] for match in long_names if match} or {"--", "-"}
        words = (
            []
            if uses_getopt
            else [
                word if word[0] == "-" else style + word
                for style in sorted(styles, reverse=True)
                for word in self._words
            ]
        )
        # A program that reads any number of files would take a subcommand for one more.
        if not base.prefix and not (base.extra_file.is_read and base.extra_file.read_input):
            words += (word for word in self._words if word[0].isalpha() and word.islower())
        words = list(dict.fromkeys(words))[: self._trials_left]
        self._trials_left -= len(words)
        return words

    def _verified(
        self, base: Baseline, words: Iterable[str], source: str, must_add: bool
    ) -> Iterator[Candidate]:
        """Yields the words that the target tells from others, and those that must not be tried.

        With `must_add`, a word must also reach an edge that no known option has. That leaves out
        the abbreviations of known options.
        """
        allowed = []
        for word in dict.fromkeys(words):
            if _bare(word) in self._skipped:
                self.met.add(_bare(word))
                yield from [Candidate(word, source)] if source != "trial" else []
            elif source != "trial" or not any(s.startswith(_bare(word)) for s in self._skipped):
                allowed.append(word)
        lists = [[*base.prefix, _with_any_value(word)] for word in allowed]
        # The batch ends before any word is yielded, because the caller runs the target too.
        for index, find in list(self._prober.run_many(lists)):
            edges = edges_of(numbers(find.features)) if find else np.empty(0, np.intp)
            if must_add and find and self._reached[edges].all():
                continue
            word = allowed[index]
            own = set(edges.tolist()) - base.edges
            if own and len(_bare(word)) > 1:
                stem = word.removesuffix("=")
                for last in "%", "q" if stem[-1] != "q" else "z":
                    own -= base.run(_with_any_value(stem[:-1] + last + word[len(stem) :])).edges
            if own or not find:
                yield Candidate(word, source)

    def _add(self, base: Baseline, candidate: Candidate, text: Help) -> None:
        candidate.aliases |= text.aliases_of(candidate.name) if candidate.arity is None else set()
        names = {candidate.name.removesuffix("="), *candidate.aliases}
        self.met.update(map(_bare, names))
        subcommand = base.prefix[0].name if base.prefix else None
        if self._skipped & set(map(_bare, names)):
            place = subcommand and subcommand.decode()
            name = candidate.name.removesuffix("=")
            found = FoundOption(name=name, subcommand=place, source=candidate.source)
            self.found.append(found.model_copy(update={"dropped": _SKIPPED}))
            return
        result = classify(base, candidate, text.hints_for(sorted(names)), self._skipped)
        self._reached[list(result.edges)] = True
        parts = [b"".join(form) for form in dict.fromkeys(result.forms)]
        if len(parts) > self._rows_left:
            result.found = result.found.model_copy(update={"dropped": _NO_ROOM})
        elif parts:
            self._rows_left -= len(parts)
            self.forms.append(OptionForms(parts, subcommand))
        if result.forms or candidate.source != "trial":
            self.found.append(result.found)


def _with_any_value(word: str) -> Option:
    return Option(word.encode(), JOINED, b"1") if word.endswith("=") else Option(word.encode())


def _notices(search: _Search, skipped: Sequence[str], subcommands: list[bytes]) -> Iterator[Notice]:
    if not search.forms:
        yield Notice(
            code=NO_OPTIONS,
            message="No option was found that could be fuzzed, so only the input file is.",
            remedy="Check that the code that parses options was built with kraken-cc, and that "
            "the program does not call __AFL_INIT(), which starts each run after that code.",
        )
    if unknown := [name for name in skipped if _bare(name) not in search.met]:
        yield Notice(
            code="unknown-skipped-option",
            message=f"These options are to be skipped, but were not found: {', '.join(unknown)}.",
            remedy="Check their spelling. `kraken cover --options` lists those that were found.",
        )
    is_full = any(each.dropped == _NO_ROOM for each in search.found)
    if is_full or subcommands[_MOST_SUBCOMMANDS:]:
        yield Notice(
            code="too-many-options",
            message=f"Not all options are fuzzed: there is room for {protocol.MAX_OPTIONS:,} "
            f"options and keywords, and for the options of {_MOST_SUBCOMMANDS} subcommands.",
            remedy="Name one subcommand in the command, or leave some out with --skip-option.",
        )
