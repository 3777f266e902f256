"""Tries one option of a target, to learn whether it takes a value, and of what kind."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from kraken_server.ipc.coverage_map import edges_of, numbers
from kraken_server.ipc.option_input import JOINED, OUTPUT_FILE, SECOND_FILE, SEPARATE, Option
from kraken_server.models import FoundOption, OptionValue
from kraken_server.options.probe import Prober, Run
from kraken_server.options.sources import Arity, Candidate, compared_with

# No program takes these for an option, or for a keyword.
UNKNOWN_WORD = b"qzjx7"
UNKNOWN_OPTIONS = (b"--%^%", b"-%^%", b"-%")

_HELP = re.compile(r"-*(help|usage|version|licen[cs]e)([_-].*)?", re.IGNORECASE)
# sscanf gives no feedback on the way to these common shapes of a value.
_NUMBERS = ("0", "8", "64", "0.5", "1/2", "1,2", "1:2", "1-2", "8x8", "8x8+1+1", "a=1")
_MOST_KEYWORDS = 64
_LONGEST_KEYWORD = 40
_EXITS = "It exits without reading the input."
_WAITS = "It waits, or runs until it is stopped."


class Baseline:
    """What a target does under one subcommand, with no option and with unknown words."""

    def __init__(self, prober: Prober, prefix: Sequence[Option]) -> None:
        self.prober = prober
        self.prefix = prefix
        self.plain = self.run()
        self.unknown = {word: self.run(Option(word)) for word in (UNKNOWN_WORD, *UNKNOWN_OPTIONS)}
        self.edges = self.plain.edges.union(*(run.edges for run in self.unknown.values()))
        self.extra_file = prober.try_file([*prefix, Option(b"", JOINED)])
        extra_word = self.unknown[UNKNOWN_WORD]
        self.extra_word_edges = extra_word.edges - self.plain.edges
        self.extra_word_strings = set(compared_with(UNKNOWN_WORD, extra_word.strings))

    def run(self, *options: Option) -> Run:
        """Runs the target with these options, after the subcommand if there is one."""
        return self.prober.run([*self.prefix, *options])


@dataclass
class Classified:
    """An option, the ways to give it, and the edges that those reached."""

    found: FoundOption
    forms: list[Option]
    edges: set[int]


def classify(
    base: Baseline, candidate: Candidate, hints: list[str], skipped: set[str]
) -> Classified:
    """Tries an option alone and with values. `hints` are words from its help.

    `skipped` are the names, without dashes, that no value may be able to spell.
    """
    name, arity = candidate.name.encode(), candidate.arity
    subcommand = base.prefix[0].key if base.prefix else None
    found = FoundOption(name=Option(name).key, subcommand=subcommand, source=candidate.source)
    is_flag = arity is not Arity.REQUIRED and not name.endswith(b"=")
    alone = base.run(Option(name)) if is_flag else None
    edges = set(alone.edges if alone else ())
    if alone and not alone.got_going and _HELP.fullmatch(candidate.name):
        return Classified(found.model_copy(update={"dropped": _EXITS}), [], edges)

    trials: list[_ValueTrial] = []
    chosen = None
    for form in _value_forms(candidate, alone, skipped):
        trials.append(trial := _ValueTrial(base, form, hints, edges))
        if not trial.waits and (arity is not None or not alone or trial.shows_value(alone)):
            chosen = trial
            break
    # An option that fails with no sign of why may want a value that has not been guessed.
    has_failed = alone and alone.status and base.plain.read_input and not alone.got_going
    if not chosen and has_failed and trials and not trials[0].waits:
        chosen = trials[0]
    forms = chosen.forms if chosen else []
    if chosen:
        edges |= chosen.edges
        found = found.model_copy(update={"value": chosen.kind, "keywords": chosen.keywords})
    # Alone, an option that takes the next word would take one of the user's arguments.
    if alone and not alone.waited and not (chosen and chosen.takes_next_word):
        forms = (
            [Option(name), *forms] if _works_alone(base, candidate, alone, bool(forms)) else forms
        )
    waits = (alone and alone.waited) or any(trial.waits for trial in trials)
    dropped = None if forms else _WAITS if waits else _EXITS
    return Classified(found.model_copy(update={"dropped": dropped}), forms, edges)


def _value_forms(candidate: Candidate, alone: Run | None, skipped: set[str]) -> list[Option]:
    """Returns the ways in which the option might take a value."""
    name = candidate.name.encode()
    is_letter = len(name) == 2
    joined = Option(name if is_letter or name.endswith(b"=") else name + b"=", JOINED)
    if candidate.arity is Arity.NONE or not name.startswith(b"-"):
        return []
    if candidate.arity is Arity.REQUIRED:
        return [Option(name, SEPARATE)]
    if candidate.arity is Arity.OPTIONAL or not alone:
        return [joined]
    # What is joined to a letter may be more letters, or the rest of a longer option's name.
    could_cluster = alone.got_going and any(len(other) == 1 for other in skipped)
    if is_letter and (could_cluster or any(other[:1] == candidate.name[1] for other in skipped)):
        return [Option(name, SEPARATE)]
    return [Option(name, SEPARATE), joined]


def _works_alone(base: Baseline, candidate: Candidate, alone: Run, takes_value: bool) -> bool:
    if alone.got_going or not base.plain.read_input:
        return True
    # One that fails may only need another option beside it. One that succeeds has done its job.
    return bool(alone.status) and (candidate.arity is not None or not takes_value)


class _ValueTrial:
    """Tries values in one form of an option."""

    def __init__(self, base: Baseline, form: Option, hints: list[str], known: set[int]) -> None:
        self._base, self._form = base, form
        self._number = base.run(form._replace(value=b"1"))
        self.waits, self.takes_next_word = self._number.waited, False
        self.kind, self.values = OptionValue.TEXT, [b"1"]
        self.keywords: list[str] = []
        self.edges = set(self._number.edges)
        if self.waits:
            return
        self._word = base.run(form._replace(value=UNKNOWN_WORD))
        self.edges |= self._word.edges
        self._file = base.prober.try_file([*base.prefix, form])
        is_read, is_written, _ = self._file
        if is_read or is_written:
            self.kind = OptionValue.FILE if is_read else OptionValue.OUTPUT
            self.values = [SECOND_FILE if is_read else OUTPUT_FILE]
            return
        compared = compared_with(UNKNOWN_WORD, self._word.strings)
        self.keywords = [word for word in compared if word not in base.extra_word_strings]
        self.keywords = list(filter(_is_keyword, self.keywords))[:_MOST_KEYWORDS]
        self._try_words([*self.keywords, *_NUMBERS, *filter(_is_keyword, hints)], known)
        self.values += (keyword.encode() for keyword in self.keywords)

    @property
    def forms(self) -> list[Option]:
        """The option with each value that the engine starts from."""
        return [self._form._replace(value=value) for value in self.values]

    def shows_value(self, alone: Run) -> bool:
        """Says whether the target took the value as the option's, and not as something else."""
        base, word = self._base, self._word
        if self._form.separator == JOINED:
            known = base.edges | alone.edges
            if self._form.name.endswith(b"="):  # Any longer word may reach edges of its own.
                known |= base.run(Option(self._form.name[:-1] + b"%1")).edges
            is_known = not self._number.edges | word.edges <= known or bool(self.keywords)
            return is_known or (self._number.got_going and not alone.got_going)
        if alone.got_going or not base.plain.read_input:
            return self._uses_up_next_word()
        has_effect = self.kind is not OptionValue.TEXT or self._number.features != word.features
        return self._number.got_going or has_effect or bool(self.keywords)

    def _uses_up_next_word(self) -> bool:
        """An option that takes no value leaves the next word to be treated as usual."""
        base, unknown = self._base, self._base.unknown[UNKNOWN_OPTIONS[0]]
        if base.plain.read_input and unknown.status and not unknown.read_input:
            run = base.run(self._form._replace(value=UNKNOWN_OPTIONS[0]))
            self.takes_next_word = run.read_input or run.status != unknown.status
            return self.takes_next_word
        # The target ignores unknown options, or does nothing without some known one.
        is_file = self.kind is not OptionValue.TEXT and self._file.read_input
        self.takes_next_word = is_file and self._file != base.extra_file
        is_used_up = bool(base.extra_word_edges) and not base.extra_word_edges & self._word.edges
        return self.takes_next_word or is_used_up

    def _try_words(self, words: list[str], known: set[int]) -> None:
        """Makes a keyword of each word that reaches an edge which the other values have not."""
        words = list(dict.fromkeys(words))
        lists = [[*self._base.prefix, self._form._replace(value=word.encode())] for word in words]
        for index, find in self._base.prober.run_many(lists):
            edges = set(edges_of(numbers(find.features)).tolist()) if find else set()
            if edges - self.edges - known - self._base.edges and words[index] not in self.keywords:
                self.keywords.append(words[index])
            self.edges |= edges


def _is_keyword(word: str) -> bool:
    """A word that starts with a dash could be a skipped option, and one with a slash a path."""
    return 0 < len(word) <= _LONGEST_KEYWORD and word[0] not in "-@/" and "@@" not in word
