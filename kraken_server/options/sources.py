"""Collects the words that may be a target's options: from getopt, comparisons, help and strings."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum

from kraken_server.coverage.elf import open_module
from kraken_server.errors import KrakenError
from kraken_server.ipc.protocol import StringKind

_NAME = r"-{0,2}[A-Za-z0-9][\w.+-]{0,60}=?"
_IN_HELP = re.compile(r"(?<![\w-])--?[A-Za-z0-9][\w-]*", re.ASCII)
_ALIASES = re.compile(r"(?<![\w-])(-\w)(?: [^\s,-]+)?[,|]? {0,4}(--[\w-]+)", re.ASCII)
_HELP_WORD = re.compile(r"[A-Za-z0-9][\w.:+-]{0,30}", re.ASCII)
_MOST_HINTS = 30
_MOST_STRINGS = 2000


class Arity(IntEnum):
    """Whether an option takes a value. The numbers are getopt's."""

    NONE = 0
    REQUIRED = 1
    OPTIONAL = 2


@dataclass
class Candidate:
    """A word that may be an option or a subcommand."""

    name: str
    source: str
    arity: Arity | None = None  # Only getopt's tables say.
    aliases: set[str] = field(default_factory=set)


def declared_options(strings: Iterable[tuple[int, bytes, bytes]]) -> list[Candidate]:
    """Returns the options in getopt's tables. A letter that has a long name goes by that name."""
    short: dict[str, Candidate] = {}
    long: dict[str, Candidate] = {}
    for kind, raw, details in strings:
        text = raw.decode("ascii", "replace")
        if kind == StringKind.COMPARED or len(details) != 2 or not is_name(text):
            continue
        arity = Arity(min(details[0], Arity.OPTIONAL))
        if kind == StringKind.SHORT_OPTION:
            short[f"-{text}"] = Candidate(f"-{text}", "getopt", arity)
        else:
            aliases = {f"-{chr(details[1])}"} if details[1] else set()
            long[text] = Candidate(f"--{text}", "getopt", arity, aliases)
    named = {(alias, each.arity) for each in long.values() for alias in each.aliases}
    return [
        *long.values(),
        *(each for name, each in short.items() if (name, each.arity) not in named),
    ]


def compared_with(word: bytes, strings: Iterable[tuple[int, bytes, bytes]]) -> list[str]:
    """Returns the strings that would have been equal to `word`, in the comparisons that it met.

    A parser may skip the dashes first, and may compare only as much as the other string is long.
    """
    found = []
    dashes = len(word) - len(word.lstrip(b"-"))
    for kind, *operands in strings:
        for ours, theirs in (operands, operands[::-1]) if kind == StringKind.COMPARED else ():
            for skipped in range(dashes + 1):
                if ours.strip(b"-") and word[skipped:].startswith(ours) and ours != theirs:
                    found.append((word[:skipped] + theirs).decode("ascii", "replace"))
    return [text for text in dict.fromkeys(found) if text.isascii() and text.isprintable()]


def is_name(text: str) -> bool:
    """Says whether a string looks like an option or a subcommand."""
    return bool(re.fullmatch(_NAME, text, re.ASCII))


class Help:
    """A target's help text, which names options and hints at their values."""

    def __init__(self, text: str) -> None:
        self.names = list(dict.fromkeys(filter(is_name, _IN_HELP.findall(text))))
        self.first_words = re.findall(r"^[ \t]+([a-z][\w-]{1,30})\s", text, re.M | re.ASCII)
        self._aliases: list[tuple[str, str]] = _ALIASES.findall(text)
        self._paragraphs = re.split(r"\n(?=[ \t]*\[?--?\w)", text)

    def aliases_of(self, name: str) -> set[str]:
        """Returns the other names that the text lists with this one, as in `-o, --output`."""
        return {other for pair in self._aliases if name in pair for other in pair} - {name}

    def hints_for(self, names: Iterable[str]) -> list[str]:
        """Returns the words that the text has after one of an option's names."""
        words: list[str] = []
        for name in names:
            for paragraph in self._paragraphs:
                if match := re.match(rf".*?(?<![\w-]){re.escape(name)}(?![a-z-]{{3}})", paragraph):
                    words += (
                        word.rstrip(".:") for word in _HELP_WORD.findall(paragraph, match.end())
                    )
        return list(dict.fromkeys(words))[:_MOST_HINTS]


def words_in_program(program: str) -> list[str]:
    """Returns the program's constant strings that could be options, the likeliest first."""
    words = dict.fromkeys(filter(is_name, _strings(program)))
    likely = sorted(words, key=lambda word: (word[0] != "-", not word.islower()))
    return [word for word in likely if len(word.strip("-")) > 1][:_MOST_STRINGS]


def _strings(program: str) -> Iterator[str]:
    with suppress(KrakenError), open_module(os.fsencode(program)) as elf:
        for raw in elf.section(".rodata").data.split(b"\0"):
            if 1 < len(raw) < 64 and raw.isascii():
                yield raw.decode()
