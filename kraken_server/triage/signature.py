"""The rules that say which faults are one bug.

A signature is the kind of fault and the innermost function of the user's code. It leaves out lines,
callers and addresses, so that it survives a rebuild.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from kraken_server.models import Frame
from kraken_server.triage import kinds, names

Stack = Sequence[Frame]  # the instrumented frames, innermost first

_LEAST_REPEATS = 4  # in a stack, for a function to count as part of the recursion
_DEEPEST_HELPER = 6  # frames; what a helper that dies calls is taken to be part of it
_STORED_NAME = re.compile(r"(.*?)(\+-?\d+)?", re.DOTALL)  # and its line, if the function is split


class Rules(NamedTuple):
    """The user's patterns."""

    ignore_frames: Sequence[str] = ()
    split_functions: Sequence[str] = ()


class Signature(NamedTuple):
    kind: str
    functions: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.kind}:{','.join(self.functions)}"

    @property
    def title(self) -> str:
        return f"{self.kind} in {', '.join(self.functions) or 'an unknown place'}"

    def parts(self) -> list["Signature"]:
        """Cycles that share a function, as those of one recursive parser do, are one bug."""
        is_cycle = self.kind == kinds.STACK_OVERFLOW and len(self.functions) > 1
        return [Signature(self.kind, (name,)) for name in self.functions if is_cycle]


NO_RULES = Rules()


def fingerprint_of(value: object) -> str:
    return hashlib.sha1(str(value).encode()).hexdigest()[:16]


def with_current_forms(stored: Mapping[str, str]) -> dict[str, str]:
    """Takes the bug that each signature leads to. Kraken 1.0 left suffixes such as `.avx2` in
    signatures, so each of those also gets an entry without them, unless another bug has that."""
    current = dict(stored)
    for signature in sorted(stored):
        kind, _, place = signature.partition(":")
        old = place.split(",")
        matches = filter(None, map(_STORED_NAME.fullmatch, old))
        new = [names.without_clone_suffix(match[1]) + (match[2] or "") for match in matches]
        if new != old:
            current.setdefault(str(Signature(kind, tuple(sorted(set(new))))), stored[signature])
    return current


def sign(kind: str, stacks: Sequence[Stack], rules: Rules = NO_RULES) -> Signature:
    """A fault that stops at no fixed place has several stacks, and so has a race."""
    if kind in kinds.BETWEEN_THREADS and len(stacks) > 1:
        sides = {name for stack in stacks for name in sign(kind, [stack], rules).functions}
        return Signature(kind, tuple(sorted(sides)))
    if kind == kinds.STACK_OVERFLOW and (cycle := _cycle(_own(stacks[0], rules))):
        return Signature(kind, tuple(sorted(cycle)))
    frame = next(iter(blame(kind, stacks, rules)), None)
    if frame is None:
        return Signature(kind, ())
    name = names.bare_name(frame.function)
    if frame.line and len(stacks) == 1 and _matches(frame, rules.split_functions):
        name += f"+{frame.line - (frame.function_line or 0)}"
    return Signature(kind, (name,))


def blame(kind: str, stacks: Sequence[Stack], rules: Rules = NO_RULES) -> list[Frame]:
    """The user's frames, from the one that is at fault outwards."""
    frames, *others = (_own(stack, rules) for stack in stacks)
    if kind == kinds.STACK_OVERFLOW:
        shared = _cycle(frames)
    elif kind in kinds.BETWEEN_THREADS:
        shared = set()
    else:
        shared = set(_names(frames)).intersection(*(_names(other) for other in others if other))
    start = next((i for i, name in enumerate(_names(frames)) if name in shared), 0)
    if kind in (kinds.LEAK, kinds.OUT_OF_MEMORY):
        while frames[start + 1 :] and names.only_allocates(frames[start]):
            start += 1
    elif kind not in (kinds.TIMEOUT, kinds.STACK_OVERFLOW):
        # A memory error in what such a helper calls is a bug of its own.
        depth = _DEEPEST_HELPER if kind in (kinds.ABORT, "trap", "ill") else 1
        for index, frame in enumerate(frames[:-1]):
            if index < start + depth and names.only_dies(frame):
                start = index + 1
    return frames[start:]


def _own(stack: Stack, rules: Rules) -> list[Frame]:
    users = [frame for frame in stack if not names.is_system(frame)] or list(stack)
    return [frame for frame in users if not _matches(frame, rules.ignore_frames)] or users


def _matches(frame: Frame, patterns: Sequence[str]) -> bool:
    file = frame.file or ""
    return any(
        fnmatchcase(names.bare_name(frame.function), pattern)
        or fnmatchcase(file, pattern)
        or fnmatchcase(file, f"*/{pattern}")
        for pattern in filter(None, patterns)
    )


def _names(frames: Stack) -> list[str]:
    return [names.bare_name(frame.function) for frame in frames]


def _cycle(frames: Stack) -> set[str]:
    return {name for name, count in Counter(_names(frames)).items() if count >= _LEAST_REPEATS}
