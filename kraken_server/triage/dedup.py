"""Crash deduplication: every rule that answers "is this the same bug?".

A crash's signature is its kind and the innermost function of the user's code. It leaves out lines,
callers and addresses, so that it survives a rebuild. The functions here match crashes to the bugs
of a campaign, of a baseline and of other campaigns, and to what a sanitized build reports.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from kraken_server.coverage.sources import is_system_file
from kraken_server.ipc.protocol import Outcome
from kraken_server.models import Bug, Evidence, Frame
from kraken_server.triage import kinds
from kraken_server.triage.crash import Crash, Stack

_ONLY_DIES = re.compile(
    r"(?:^|_|::)(?:die|fatal|panic|abort|crash|bail(?:_?out)?|unreachable|call_terminate|"
    r"(?:assert|check)(?:ion)?_?fail(?:ed|ure)?|^fail)"
    r"(?:_?(?:error|impl|inner|now|with|msg|message|helper|internal|at|v|f|\d))*_*$",
    re.IGNORECASE,
)
_ONLY_ALLOCATES = re.compile(
    r"(?:malloc|calloc|zalloc|realloc(?:array)?|strn?dup)\d?$|^operator new", re.IGNORECASE
)
_SYSTEM_NAME = re.compile(r"std::|__gnu_cxx::")
_OPERATOR = re.compile(r"\boperator\s*(?:\(\)|[^\w\s(]+|\s[^(]+)")
_TEMPLATE = re.compile(r"<[^<>]*>")
_DECORATION = re.compile(r"\(anonymous namespace\)::|\[abi:\w+\]")
# Compilers mark their copies of a function so: `scan.avx2`, `scan.constprop.0`. This does not match
# within the name of a frame that has no symbol, such as `libz.so.1+0x2f10`.
_CLONE = re.compile(r"(?<=.)\.[\w.=-]*$")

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

    @classmethod
    def parse(cls, text: str) -> "Signature":
        """Reads a signature as it is stored."""
        kind, _, place = text.partition(":")
        return cls(kind, tuple(filter(None, place.split(","))))

    @property
    def title(self) -> str:
        return f"{self.kind} in {', '.join(self.functions) or 'an unknown place'}"

    def parts(self) -> list["Signature"]:
        """Cycles that share a function, as those of one recursive parser do, are one bug."""
        is_cycle = self.kind == kinds.STACK_OVERFLOW and len(self.functions) > 1
        return [Signature(self.kind, (name,)) for name in self.functions if is_cycle]


NO_RULES = Rules()
FindBug = Callable[[Signature], Bug | None]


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
        new = [without_clone_suffix(match[1]) + (match[2] or "") for match in matches]
        if new != old:
            current.setdefault(str(Signature(kind, tuple(sorted(set(new))))), stored[signature])
    return current


def signature_of(crash: Crash, rules: Rules) -> Signature:
    """Returns the signature by which a crash is matched to a bug."""
    return sign(crash.kind, crash.stacks, rules)


def blamed_frames(crash: Crash, rules: Rules) -> list[Frame]:
    """Returns the user's frames of a crash, from the one that is at fault outwards."""
    return blame(crash.kind, crash.stacks, rules)


def crash_place(crash: Crash, rules: Rules) -> tuple[object, ...]:
    """Returns the signature and the line. Within a build, that parts two bugs of one function."""
    has_line = crash.fault.outcome is Outcome.CRASHED and crash.kind != kinds.STACK_OVERFLOW
    return signature_of(crash, rules), *(f.line for f in blamed_frames(crash, rules)[:has_line])


def match_crash(
    find: FindBug, signature: Signature, aliases: Sequence[Signature], evidence: Evidence
) -> Bug | None:
    """Returns the campaign's bug that a verified crash belongs to, if there is one."""
    candidates = [
        find(signature),
        *(_by_alias(find, alias) for alias in aliases),
        *_by_other_kinds(
            find, signature, lambda bug: bug.location == evidence.location is not None
        ),
    ]
    return next(filter(None, candidates), None)


def match_in_baseline(find: FindBug, bug: Bug, signature: Signature) -> list[Bug]:
    """Returns the baseline's bugs that one of a bug's signatures leads to."""
    is_own = fingerprint_of(signature) == bug.fingerprint
    line = bug.source_line()  # Lines are compared by their text, since they move between builds.
    candidates = [
        find(signature) if is_own else _by_alias(find, signature),
        *_by_other_kinds(find, signature, lambda other: other.source_line() == line is not None),
    ]
    return list(filter(None, candidates))


def is_same_file(one: str, other: str | None) -> bool:
    """Says whether two campaigns' bugs of one fingerprint are in the same file, and so one bug.

    The campaigns' source roots may differ.
    """
    shorter, longer = sorted((f"/{one}", f"/{other}"), key=len)
    return bool(other) and longer.endswith(shorter)


def report_key(bug: Bug) -> str:
    """Returns what the bugs of several campaigns share if a report should list them once."""
    return f"{bug.fingerprint or bug.id} {bug.location.file if bug.location else bug.id}"


def _by_alias(find: FindBug, alias: Signature) -> Bug | None:
    """An alias leads only to a bug that nothing clearer is known of.

    Two different memory errors in one function may both end in the same signal.
    """
    return bug if (bug := find(alias)) and bug.kind == alias.kind else None


def _by_other_kinds(
    find: FindBug, signature: Signature, is_at_same_place: Callable[[Bug], bool]
) -> Iterator[Bug]:
    """One bad memory access has several kinds, depending on what it lands on."""
    if signature.kind in kinds.MEMORY_ERRORS:
        for kind in sorted(kinds.MEMORY_ERRORS - {signature.kind}):
            if (bug := find(signature._replace(kind=kind))) and is_at_same_place(bug):
                yield bug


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
    name = bare_name(frame.function)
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
        while frames[start + 1 :] and is_allocation_helper(frames[start]):
            start += 1
    elif kind not in (kinds.TIMEOUT, kinds.STACK_OVERFLOW):
        # A memory error in what such a helper calls is a bug of its own.
        depth = _DEEPEST_HELPER if kind in (kinds.ABORT, "trap", "ill") else 1
        for index, frame in enumerate(frames[:-1]):
            if index < start + depth and is_abort_helper(frame):
                start = index + 1
    return frames[start:]


def _own(stack: Stack, rules: Rules) -> list[Frame]:
    users = [frame for frame in stack if not is_system(frame)] or list(stack)
    return [frame for frame in users if not _matches(frame, rules.ignore_frames)] or users


def _matches(frame: Frame, patterns: Sequence[str]) -> bool:
    file = frame.file or ""
    return any(
        fnmatchcase(bare_name(frame.function), pattern)
        or fnmatchcase(file, pattern)
        or fnmatchcase(file, f"*/{pattern}")
        for pattern in filter(None, patterns)
    )


def _names(frames: Stack) -> list[str]:
    return [bare_name(frame.function) for frame in frames]


def _cycle(frames: Stack) -> set[str]:
    return {name for name, count in Counter(_names(frames)).items() if count >= _LEAST_REPEATS}


# Says whether two variants of a target, given one input, have shown the same bug.


def report_rank(crash: Crash) -> tuple[bool, bool, int]:
    """The highest is nearest to the cause. In a tie, the fast build speaks."""
    return crash.kind in kinds.MEMORY_ERRORS, crash.by_sanitizer, -crash.fault.variant


def share_a_function(one: Crash, other: Crash) -> bool:
    ours, theirs = (set(signature_of(each, NO_RULES).functions) for each in (one, other))
    return bool(ours & theirs)


def same_bug(one: Crash, other: Crash) -> bool:
    """An input can also pass through one bug, which only a sanitizer sees, and die of another."""
    effect, cause = sorted((one, other), key=report_rank)
    both = {cause.kind, effect.kind}
    if len(both) == 1:
        return not cause.by_sanitizer or share_a_function(cause, effect)
    if both == {kinds.STACK_OVERFLOW, kinds.TIMEOUT}:  # recursion that the optimiser made a loop
        return share_a_function(cause, effect)
    if not cause.by_sanitizer or both & {kinds.LEAK, kinds.TIMEOUT, kinds.OUT_OF_MEMORY}:
        return False
    if effect.suggests_corruption and cause.kind in kinds.MEMORY_ERRORS:
        return True
    is_same_place = share_a_function(cause, effect) or _may_have_inlined(effect, cause)
    return is_same_place and (effect.kind != kinds.ABORT or effect.suggests_corruption)


def _may_have_inlined(effect: Crash, cause: Crash) -> bool:
    """Merged code has no line, and so does not say what was inlined there."""
    callers = {bare_name(frame.function) for frame in blamed_frames(cause, NO_RULES)}
    return any(
        not f.line and bare_name(f.function) in callers for f in blamed_frames(effect, NO_RULES)[:1]
    )


# What the names and files of a stack's frames say about them.


def bare_name(function: str) -> str:
    """Without what a rebuild or another instance of a template could change."""
    name = _DECORATION.sub("", function)
    operator = _OPERATOR.search(name)
    head = name[: operator.start()] if operator else name
    while _TEMPLATE.search(head):
        head = _TEMPLATE.sub("", head)
    if "(" in head or not operator:  # a lambda goes by the function that it is in
        return without_clone_suffix(head.partition("(")[0].rpartition(" ")[2]) or function
    return head.rpartition(" ")[2] + operator[0].strip()


def without_clone_suffix(name: str) -> str:
    return _CLONE.sub("", name)


def is_system(frame: Frame) -> bool:
    """Inlined or instantiated from the system's headers."""
    return is_system_file(frame.file) or bool(_SYSTEM_NAME.match(bare_name(frame.function)))


def is_abort_helper(frame: Frame) -> bool:
    return bool(_ONLY_DIES.search(bare_name(frame.function)))


def is_allocation_helper(frame: Frame) -> bool:
    return bool(_ONLY_ALLOCATES.search(bare_name(frame.function)))
