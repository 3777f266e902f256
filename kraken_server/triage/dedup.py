"""Crash deduplication: every rule that answers "is this the same bug?".

A crash's signature is its kind and the innermost function of the user's code. It leaves out lines,
callers and addresses, so that it survives a rebuild. The file has five parts:

1. Signatures: what identifies a bug.
2. Blame: which frame of a stack is at fault, and under what name.
3. One input on several builds: whether the fast build and a sanitized one show the same bug.
4. Within a campaign: which known bug a crash belongs to.
5. Between builds and campaigns: baselines, the campaigns of a project, and reports.

The engine also groups faults, by a hash of their stack's addresses. That only limits how many it
reports and counts their hits; which bug a group belongs to is decided here.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import NamedTuple

from kraken_server.coverage.sources import SourceTree, bare_code
from kraken_server.ipc.protocol import Outcome
from kraken_server.languages import language_of, python, rust
from kraken_server.languages.c import without_clone_suffix
from kraken_server.models import Bug, BugStatus, Evidence, Frame, Severity
from kraken_server.triage import kinds
from kraken_server.triage.crash import Crash, Stack

# These functions only end the program, so the bug is in their caller.
_ABORT_HELPER = re.compile(
    r"(?:^|_|::)(?:die|fatal|panic|abort|crash|bail(?:_?out)?|unreachable|call_terminate|"
    r"(?:assert|check)(?:ion)?_?fail(?:ed|ure)?|^fail)"
    r"(?:_?(?:error|impl|inner|now|with|msg|message|helper|internal|at|v|f|\d))*_*$",
    re.IGNORECASE,
)
# These functions only allocate, so a leak or a lack of memory is their caller's fault.
_ALLOCATION_HELPER = re.compile(
    r"(?:malloc|calloc|zalloc|realloc(?:array)?|strn?dup)\d?$|^operator new", re.IGNORECASE
)
# A stored name is a function, followed by a line offset if the user has split the function.
_STORED_NAME = re.compile(r"(.*?)(\+-?\d+)?", re.DOTALL)

# This starts a line that decides whether the next one runs.
_GUARD = re.compile(r"}?(?:else)?if\(|case")

_MIN_RECURSION = 4  # A function is part of a recursion if a stack holds it this many times.
_MAX_HELPER_DEPTH = 6  # Within this many frames, what an abort helper calls counts as part of it.
# A bug keeps one stack, from which the signatures of these kinds cannot be worked out again.
_WITH_SEVERAL_STACKS = {kinds.STACK_OVERFLOW, kinds.TIMEOUT, *kinds.BETWEEN_THREADS}


# 1. Signatures


class Rules(NamedTuple):
    """The user's patterns for frames to skip, and for functions whose lines are separate bugs."""

    ignore_frames: Sequence[str] = ()
    split_functions: Sequence[str] = ()


class Signature(NamedTuple):
    """What identifies a bug: its kind, and the function or functions at fault."""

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
        """The title that users see, such as "segv in parse"."""
        return f"{self.kind} in {', '.join(self.functions) or 'an unknown place'}"

    def parts(self) -> list["Signature"]:
        """Returns a signature for each function of a recursion that has several.

        Recursions that share a function, as those of one recursive parser do, are one bug.
        """
        is_cycle = self.kind == kinds.STACK_OVERFLOW and len(self.functions) > 1
        return [Signature(self.kind, (name,)) for name in self.functions if is_cycle]


NO_RULES = Rules()
FindBug = Callable[[Signature], Bug | None]  # a lookup in one campaign's table of signatures


def signature_of(crash: Crash, rules: Rules) -> Signature:
    """Returns the signature by which a crash is matched to a bug."""
    return sign(crash.kind, crash.stacks, rules)


def sign(kind: str, stacks: Sequence[Stack], rules: Rules = NO_RULES) -> Signature:
    """Returns the signature for a kind of crash and its stacks.

    There is usually one stack. A race has several, and so has a fault that stops at no fixed place,
    such as a hang.
    """
    if kind in kinds.BETWEEN_THREADS and len(stacks) > 1:
        sides = {name for stack in stacks for name in sign(kind, [stack], rules).functions}
        return Signature(kind, tuple(sorted(sides)))
    if kind == kinds.STACK_OVERFLOW and (cycle := _recursion(_user_frames(stacks[0], rules))):
        return Signature(kind, tuple(sorted(cycle)))
    frame = next(iter(_blame(kind, stacks, rules)), None)
    if frame is None:
        return Signature(kind, ())
    name = _bare_name(frame)
    if frame.line and len(stacks) == 1 and _matches(frame, rules.split_functions):
        name += f"+{frame.line - (frame.function_line or 0)}"
    return Signature(kind, (name,))


def signature_of_bug(bug: Bug, rules: Rules) -> Signature | None:
    """Returns a stored bug's signature under these rules, or None if its stack is not enough."""
    return None if bug.kind in _WITH_SEVERAL_STACKS else sign(bug.kind, [bug.frames], rules)


def crash_place(crash: Crash, rules: Rules) -> tuple[Signature, int | None]:
    """Returns the signature and line, which tell two bugs in a function apart within one build."""
    has_line = crash.fault.outcome is Outcome.CRASHED and crash.kind != kinds.STACK_OVERFLOW
    frames = blamed_frames(crash, rules)
    return signature_of(crash, rules), frames[0].line if has_line and frames else None


def fingerprint_of(value: object) -> str:
    """Returns a short, stable hash of a value's text. A bug's fingerprint is its signature's."""
    return hashlib.sha1(str(value).encode()).hexdigest()[:16]


def with_current_forms(stored: Mapping[str, str]) -> dict[str, str]:
    """Returns a stored map from signatures to bug ids, with old signatures added in today's form.

    Kraken 1.0 left suffixes such as `.avx2` in signatures, so each of those also gets an entry
    without them, unless another bug has that.
    """
    current = dict(stored)
    for signature in sorted(stored):
        kind, _, place = signature.partition(":")
        old = place.split(",")
        matches = filter(None, map(_STORED_NAME.fullmatch, old))
        new = [without_clone_suffix(match[1]) + (match[2] or "") for match in matches]
        if new != old and not kind.startswith(python.EXCEPTION):
            current.setdefault(str(Signature(kind, tuple(sorted(set(new))))), stored[signature])
    return current


# 2. Blame


def blamed_frames(crash: Crash, rules: Rules) -> list[Frame]:
    """Returns the user's frames of a crash, from the one that is at fault outwards."""
    return _blame(crash.kind, crash.stacks, rules)


def _blame(kind: str, stacks: Sequence[Stack], rules: Rules) -> list[Frame]:
    """Drops the innermost frames that are not at fault, and returns the rest of the user's.

    A recursion is blamed on a function that repeats, and a hang on the innermost function that all
    its stacks share. Helpers that only allocate or abort pass the blame to their callers.
    """
    frames, *others = (_user_frames(stack, rules) for stack in stacks)
    names = _names(frames)
    if kind == kinds.STACK_OVERFLOW:
        shared = _recursion(frames)
    elif kind in kinds.BETWEEN_THREADS:
        shared = set()
    else:
        shared = set(names).intersection(*(_names(other) for other in others if other))
    start = next((i for i, name in enumerate(names) if name in shared), 0)
    if kind in (kinds.LEAK, kinds.OUT_OF_MEMORY):
        while names[start + 1 :] and _ALLOCATION_HELPER.search(names[start]):
            start += 1
    elif kind not in (kinds.TIMEOUT, kinds.STACK_OVERFLOW):
        # Abort helpers are skipped, but a memory error in what one calls is a bug of its own.
        depth = _MAX_HELPER_DEPTH if kind in (kinds.ABORT, rust.PANIC, "trap", "ill") else 1
        for index, name in enumerate(names[:-1]):
            if index < start + depth and _ABORT_HELPER.search(name):
                start = index + 1
    return frames[start:]


def _user_frames(stack: Stack, rules: Rules) -> list[Frame]:
    """Drops the frames of the system, of dependencies and the ignored ones, if others remain."""
    users = [frame for frame in stack if not _is_system(frame)] or list(stack)
    own = [frame for frame in users if not language_of(frame.file).is_dependency(frame.file or "")]
    # If the user's only file is the harness, then an installed package is what is being fuzzed.
    if len({frame.file for frame in own}) > 1:
        users = own
    return [frame for frame in users if not _matches(frame, rules.ignore_frames)] or users


def _is_system(frame: Frame) -> bool:
    return language_of(frame.file, frame.function).is_runtime(frame.file or "", frame.function)


def _matches(frame: Frame, patterns: Sequence[str]) -> bool:
    file = frame.file or ""
    return any(
        fnmatchcase(_bare_name(frame), pattern)
        or fnmatchcase(file, pattern)
        or fnmatchcase(file, f"*/{pattern}")
        for pattern in filter(None, patterns)
    )


def _recursion(frames: Stack) -> set[str]:
    """Returns the functions that a stack holds often enough to count as recursive."""
    return {name for name, count in Counter(_names(frames)).items() if count >= _MIN_RECURSION}


def _names(frames: Stack) -> list[str]:
    return [_bare_name(frame) for frame in frames]


def _bare_name(frame: Frame) -> str:
    return language_of(frame.file, frame.function).bare_name(frame.function)


# 3. One input on several builds


def same_bug(one: Crash, other: Crash) -> bool:
    """Says whether the crashes of one input on two variants of a target show the same bug.

    They need not: an input can pass through one bug, which only a sanitizer sees, and die of
    another.
    """
    effect, cause = sorted((one, other), key=report_rank)
    both = {cause.kind, effect.kind}
    if len(both) == 1:
        return not cause.by_sanitizer or share_a_function(cause, effect)
    if both == {kinds.STACK_OVERFLOW, kinds.TIMEOUT}:  # The optimiser can make recursion a loop.
        return share_a_function(cause, effect)
    if not cause.by_sanitizer or both & {kinds.LEAK, kinds.TIMEOUT, kinds.OUT_OF_MEMORY}:
        return False
    if effect.suggests_corruption and cause.kind in (*kinds.MEMORY_ERRORS, kinds.BAD_INDEX):
        return True
    if _may_have_smashed_stack(cause, effect):
        return True
    is_same_place = share_a_function(cause, effect) or _may_have_inlined(effect, cause)
    return is_same_place and (effect.kind != kinds.ABORT or effect.suggests_corruption)


def report_rank(crash: Crash) -> tuple[bool, bool, int]:
    """Ranks the crashes of one input. The highest is nearest to the cause.

    The fast build wins a tie.
    """
    return crash.kind in kinds.MEMORY_ERRORS, crash.by_sanitizer, -crash.fault.variant


def share_a_function(one: Crash, other: Crash) -> bool:
    """Says whether the signatures of two crashes name a common function."""
    ours, theirs = (set(signature_of(each, NO_RULES).functions) for each in (one, other))
    return bool(ours & theirs)


def _may_have_smashed_stack(cause: Crash, effect: Crash) -> bool:
    """Says whether a write past an array may have damaged a caller's frame or a return address.

    The run then crashes in one of the function's callers, or in a place that has no stack.
    """
    is_write = cause.kind == kinds.BAD_INDEX or (cause.writes and "stack-buffer" in cause.kind)
    callers = {_bare_name(frame) for frame in cause.stacks[0]}
    innermost = blamed_frames(effect, NO_RULES)[:1]
    is_elsewhere = any(_bare_name(frame) not in callers for frame in innermost)
    return is_write and not (is_elsewhere or effect.by_sanitizer or effect.detail)


def _may_have_inlined(effect: Crash, cause: Crash) -> bool:
    """Says whether the cause's function may have been inlined where the effect is blamed.

    Code that the optimiser has merged has no line, and so does not say what was inlined there.
    """
    callers = _names(blamed_frames(cause, NO_RULES))
    innermost = blamed_frames(effect, NO_RULES)[:1]
    return any(not frame.line and _bare_name(frame) in callers for frame in innermost)


def aliases_of(signature: Signature, related: Iterable[Crash], rules: Rules) -> list[Signature]:
    """Returns a bug's other signatures: those of related crashes, and the parts of a recursion."""
    others = [signature_of(crash, rules) for crash in related]
    return [*others, *(part for each in (signature, *others) for part in each.parts())]


# 4. Within a campaign


def match_crash(
    find: FindBug, signature: Signature, aliases: Sequence[Signature], evidence: Evidence
) -> Bug | None:
    """Returns the campaign's bug that a verified crash belongs to, if there is one.

    It tries the crash's signature, then its aliases, and then other memory errors at its location.
    """
    candidates = [find(signature), *(_by_alias(find, alias) for alias in aliases)]
    if (place := evidence.location) is not None:
        candidates += _by_other_kinds(find, signature, lambda bug: bug.location == place)
    return next(filter(None, candidates), None)


def _by_alias(find: FindBug, alias: Signature) -> Bug | None:
    """Returns the bug that an alias leads to, unless that bug is known by a more precise kind.

    Two different memory errors in one function may both end in the same signal.
    """
    return bug if (bug := find(alias)) and bug.kind == alias.kind else None


def _by_other_kinds(
    find: FindBug, signature: Signature, is_at_same_place: Callable[[Bug], bool]
) -> Iterator[Bug]:
    """Yields the bugs at the same place that are another kind of memory error.

    One bad memory access has several kinds, depending on what it lands on.
    """
    if signature.kind in kinds.MEMORY_ERRORS:
        for kind in sorted(kinds.MEMORY_ERRORS - {signature.kind}):
            if (bug := find(signature._replace(kind=kind))) and is_at_same_place(bug):
                yield bug


def latest_corruption_bug(bugs: Iterable[Bug]) -> Bug | None:
    """Returns the bug to blame for a crash that suggests memory corruption and does not recur.

    That is the last one seen of the unfixed bugs that damage memory, since such a bug can crash
    the fast build anywhere, in any later run.
    """
    unfixed = (bug for bug in bugs if bug.status is not BugStatus.FIXED)
    suspects = (b for b in unfixed if b.kind in kinds.MEMORY_ERRORS and b.severity is Severity.HIGH)
    return max(suspects, key=lambda bug: bug.last_seen_at, default=None)


# 5. Between builds and campaigns


def same_failure(
    new: Crash, new_sources: SourceTree, old: Crash, old_sources: SourceTree, rules: Rules
) -> bool:
    """Says whether one input fails in the same way on two builds, whose lines may have moved."""
    is_other_access = new.by_sanitizer and old.by_sanitizer and new.writes != old.writes
    if is_other_access or not (new.kind == old.kind or same_bug(new, old)):
        return False
    if new.suggests_corruption and (old.suggests_corruption or old.kind in kinds.MEMORY_ERRORS):
        return True  # Damaged memory can end a run anywhere.
    if new.kind in kinds.WITHOUT_FIXED_LINE:
        callers = (set(_names(blamed_frames(each, rules))[:2]) for each in (new, old))
        return share_a_function(new, old) or bool(set.intersection(*callers))
    (statement, function), (old_statement, _) = (
        _blamed_code(*each, rules) for each in ((new, new_sources), (old, old_sources))
    )
    if statement and statement == old_statement:
        return True
    # If the old statement is gone, it has been edited. If it is still there, this is another.
    is_another = bool(statement) and old_statement in function
    is_nameless = not blamed_frames(new, rules) and not blamed_frames(old, rules)
    return is_nameless or (share_a_function(new, old) and not is_another)


def _blamed_code(crash: Crash, sources: SourceTree, rules: Rules) -> tuple[str, set[str]]:
    """Returns the line that a crash is blamed on and the lines of its function, where known."""
    for frame in blamed_frames(crash, rules)[:1]:
        lines = sources.read(frame.file or "") or []
        if frame.line and frame.line <= len(lines):
            rest = lines[(frame.function_line or 1) - 1 :]
            function = takewhile(lambda text: not text.startswith("}"), rest)
            return bare_code(lines[frame.line - 1]), set(filter(None, map(bare_code, function)))
    return "", set()


def same_statement(one: Evidence, other: Evidence) -> bool:
    """Says whether two bugs of one function have the same access and statement, as far as is known.

    Statements are compared by their code, since lines move between builds. So is the `if` on the
    line before, which tells one `abort();` from another.
    """
    if one.kind in kinds.WITHOUT_FIXED_LINE:
        return True
    pairs = zip(_statement_of(one), _statement_of(other), strict=True)
    return all(ours == theirs or not ours or not theirs for ours, theirs in pairs)


def _statement_of(evidence: Evidence) -> tuple[str, str, str]:
    """Returns a bug's access, its statement and that statement's guard. Each may be unknown."""
    access = next(iter(re.findall(r"^(READ|WRITE) of size", evidence.detail)), "")
    if not evidence.location or not evidence.snippet:
        return access, "", ""
    lines = evidence.snippet.lines[: evidence.location.line - evidence.snippet.first_line + 1]
    *above, statement = map(bare_code, lines)
    guard = next(filter(None, reversed(above)), "")
    is_guard = _GUARD.match(guard) and not guard.endswith((";", "}"))
    return access, statement, guard if is_guard else ""


def split_fingerprint(signature: Signature, evidence: Evidence) -> str:
    """Returns the fingerprint of a bug whose signature an earlier bug has."""
    return fingerprint_of((str(signature), _statement_of(evidence)))


def match_in_baseline(
    find: FindBug, evidence: Evidence, own: Iterable[Signature], aliases: Iterable[Signature]
) -> list[Bug]:
    """Returns the baseline's bugs that a bug's own signatures or its aliases lead to."""
    own, aliases = list(own), list(aliases)
    candidates = [*map(find, own), *(_by_alias(find, alias) for alias in aliases)]
    for signature in own + aliases if evidence.snippet else ():
        candidates += _by_other_kinds(find, signature, lambda old: same_statement(evidence, old))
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
