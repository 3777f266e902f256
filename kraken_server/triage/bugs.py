"""A campaign's bugs: which signatures lead to each, how often it was hit, its best reproducer."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable

from kraken_server.errors import KrakenError, NotFoundError
from kraken_server.models import Bug, BugEdit, BugStatus, Build, Severity, now
from kraken_server.store.changes import Reproducer
from kraken_server.store.recorder import Recorder
from kraken_server.triage import kinds
from kraken_server.triage.baseline import Baseline
from kraken_server.triage.crash import Crash
from kraken_server.triage.dedup import (
    Rules,
    Signature,
    fingerprint_of,
    match_crash,
    sign,
    signature_of,
    with_current_forms,
)
from kraken_server.triage.verify import VerifiedCrash
from kraken_server.util.threads import in_thread

_FRAMES = 4

_NEWSWORTHY = ("title", "severity", "location", "flaky", "input_size", "minimised")
# A bug keeps one stack, from which the signatures of these kinds cannot be worked out again.
_WITH_SEVERAL_STACKS = {kinds.STACK_OVERFLOW, kinds.TIMEOUT, *kinds.BETWEEN_THREADS}
_IGNORED_THERE = "The baseline ignores it."

# Given a new bug and its project, this returns the id of the same bug in another campaign.
Linker = Callable[[Bug, str | None], str | None]


class Samples:
    """One input for each way into a bug, in case the user's rules come to part them."""

    def __init__(self, recorder: Recorder) -> None:
        self._store = recorder.store
        self._recorder = recorder
        self._offered: set[tuple[str, str]] = set()  # by bug and name

    def keep(self, bug: Bug, crash: Crash) -> None:
        """The store takes it only if the bug has room for another sample."""
        if (key := (bug.id, _name_of(crash))) not in self._offered:
            self._offered.add(key)
            self._recorder.changes.samples[key] = crash.fault.data

    def readers(self, bugs: Iterable[Bug]) -> list[Callable[[], bytes]]:
        """Blocks."""
        return [path.read_bytes for bug in bugs for path in self._store.samples(bug.id)]


def _name_of(crash: Crash) -> str:
    frames = crash.stacks[0][:_FRAMES] if len(crash.stacks) == 1 else []
    lines = [(frame.line or 0) - (frame.function_line or 0) for frame in frames[:2]]
    return fingerprint_of((crash.kind, lines, [frame.function for frame in frames]))


class BugTracker:
    """Keeps a campaign's bugs. What it changes goes to the recorder, for the next commit."""

    def __init__(self, recorder: Recorder, baseline: Baseline | None, link: Linker) -> None:
        self._recorder = recorder
        self._campaign = recorder.draft.id
        self._store = store = recorder.store
        self._link = link
        self.baseline = baseline
        self._bugs = {bug.id: bug for bug in store.bugs()}
        self._signatures = with_current_forms(store.signatures())
        self._duplicates = {bug.id for bug in self._bugs.values() if bug.duplicate_of}  # or were
        self._examined: set[str] = set()
        self.samples = Samples(recorder)
        # With the reproducer, if it may not be on the disk yet.
        self._unminimised: dict[str, bytes | None] = {
            bug.id: None for bug in self._bugs.values() if not bug.minimised
        }
        self.rules = Rules(*store.reviewed_rules())
        self.open_count = sum(bug.status is BugStatus.OPEN for bug in self._bugs.values())
        recorder.update(bugs=self.open_count)
        self.open_bug_was_hit = False
        self._project: str | None = None
        self.wants_review = False  # of its samples, under new rules

    @property
    def build(self) -> Build:
        """The build that is being fuzzed, or that was last."""
        return self._recorder.build

    def __getitem__(self, bug_id: str) -> Bug:
        return self._bugs[bug_id]

    def __len__(self) -> int:
        return len(self._bugs)

    def all(self) -> list[Bug]:
        return list(self._bugs.values())

    def inputs_of(self, bug: Bug) -> list[bytes]:
        """Its duplicates' too. Blocks."""
        bugs = [bug, *self._duplicates_of(bug.id)]
        return [data for each in bugs for data in self._store.inputs_of(each.id)]

    def find(self, signature: Signature) -> Bug | None:
        return self._bugs.get(self._signatures.get(str(signature), ""))

    def recognise(self, crash: Crash) -> Bug | None:
        """The known bug behind a fault, if replaying the fault could add nothing to it."""
        bug = self.find(signature_of(crash, self.rules))
        if bug and bug.last_seen_in != self.build.id and bug.status is not BugStatus.IGNORED:
            return None
        if bug and crash.kind not in (kinds.TIMEOUT, kinds.OUT_OF_MEMORY):  # slow to replay
            could_add = not bug.reproduction.crashes or len(crash.fault.data) < bug.input_size
            # The first sighting since the start may be the first that a twin can be asked about.
            could_add |= bug.id not in self._examined
            return None if could_add else bug
        return bug

    def file(self, verified: VerifiedCrash) -> Bug:
        bug, build = self._match(verified), self.build
        signatures = (verified.signature, *verified.aliases)
        if bug is None:
            bug = Bug(
                **dict(verified.evidence),
                id=secrets.token_hex(6),
                campaign=self._campaign,
                project=self._project,
                fingerprint=fingerprint_of(verified.signature),
                count=1,
                original_size=verified.evidence.input_size,
                found_in=build.id,
                found_in_revision=build.revision,
                last_seen_in=build.id,
                checked_in=build.id,
                first_seen_at=now(),
                last_seen_at=now(),
            )
            bug = self._with_standing(bug, map(str, signatures))
            bug = bug.model_copy(update={"linked_to": self._link(bug, self._project)})
            self._save(bug, "bug.linked" if bug.linked_to else "bug.found")
            self._save_reproducer(bug, verified)
            self.open_bug_was_hit |= bug.fails_gate
        elif bug.last_seen_in != build.id and _is_as_clear(verified, bug):
            # Lines have moved, and the old reproducer may no longer work.
            is_same_input = verified.evidence.input_size == bug.input_size
            self._take_evidence(bug, verified, minimised=bug.minimised and is_same_input)
        elif _is_better(verified, bug):
            self._take_evidence(bug, verified, minimised=False)
        self._examined.add(bug.id)
        for signature in signatures:
            self._add_signature(signature, bug)
        return self._bugs[bug.id]

    def finish_minimising(self, bug_id: str, size: int, smaller: VerifiedCrash | None) -> None:
        """`size` is that of the reproducer that it began with."""
        bug = self._bugs[bug_id]
        if smaller and not smaller.evidence.flaky and self._match(smaller) == bug:
            if smaller.evidence.input_size <= bug.input_size:
                self._take_evidence(bug, smaller, minimised=True)
        elif bug.input_size == size:
            self._save(bug.model_copy(update={"minimised": True}))

    async def next_to_minimise(self) -> tuple[Bug, bytes] | None:
        """Each reproducer is given out once."""
        while self._unminimised:
            bug_id = next(iter(self._unminimised))
            bug, data = self._bugs[bug_id], self._unminimised.pop(bug_id)
            data = await in_thread(self._store.reproducer, bug_id) if data is None else data
            if data is not None and bug.status is BugStatus.OPEN and not bug.flaky:
                return bug, data
        return None

    def latest_corruption_bug(self) -> Bug | None:
        """The latest bug that damages memory, and so can crash the fast build anywhere."""
        suspects = (
            bug
            for bug in self._bugs.values()
            if bug.kind in kinds.MEMORY_ERRORS and bug.status is not BugStatus.FIXED
        )
        harmful = (bug for bug in suspects if bug.severity is Severity.HIGH)
        return max(harmful, key=lambda bug: bug.last_seen_at, default=None)

    def count(self, bug_id: str, hits: int) -> None:
        bug = self._bugs[self._bugs[bug_id].duplicate_of or bug_id]
        update: dict[str, object] = {"count": bug.count + hits, "last_seen_at": now()}
        update |= {"last_seen_in": self.build.id}
        update |= {"status_reason": None} if bug.status is BugStatus.OPEN else {}
        if bug.status is BugStatus.FIXED:
            update |= self._status(BugStatus.OPEN)
            self._save(bug.model_copy(update=update), "bug.reopened")
        else:
            self._save(bug.model_copy(update=update))
        self.open_bug_was_hit |= self._bugs[bug.id].fails_gate

    def finish_check(self, bug_id: str, doubt: str | None) -> None:
        """It was replayed on this build. Unless it was hit, or there is a doubt, it is fixed."""
        bug = self._bugs[bug_id].model_copy(update={"checked_in": self.build.id})
        if bug.status is not BugStatus.OPEN or bug.last_seen_in == self.build.id:
            self._save(bug)
        elif doubt:
            event = "bug.updated" if doubt != bug.status_reason else None
            self._save(bug.model_copy(update={"status_reason": doubt}), event)
        else:
            update = self._status(BugStatus.FIXED) | {"updated_by": None}
            self._save(bug.model_copy(update=update), "bug.fixed")

    def compare_with_baseline(self) -> None:
        """Against the baseline, or for the lack of one."""
        signatures = defaultdict(list)
        for signature, bug_id in self._signatures.items():
            signatures[bug_id].append(signature)
        for bug in self.all():
            if (compared := self._with_standing(bug, signatures[bug.id])) != bug:
                self._save(compared)
        failing = sum(bug.fails_gate for bug in self.all())
        self._recorder.update(new_bugs=failing if self.baseline else None)

    def edit(self, bug_id: str, edit: BugEdit, author: str | None) -> Bug:
        if bug_id not in self._bugs:
            raise NotFoundError(f"bug {bug_id} in campaign {self._campaign}")
        update = edit.given() | {"updated_by": author}
        if edit.duplicate_of:
            original = self._original(bug_id, edit.duplicate_of)
            self._duplicates.add(bug_id)
            update |= {"duplicate_of": original, "status": BugStatus.IGNORED}
            for other in self._duplicates_of(bug_id):
                self._save(other.model_copy(update={"duplicate_of": original}), "bug.updated")
        elif "status" in update:
            update |= self._status(edit.status) | {"duplicate_of": None}
        elif "duplicate_of" in update and self._bugs[bug_id].duplicate_of:
            update["status"] = BugStatus.OPEN
        self._save(self._bugs[bug_id].model_copy(update=update), "bug.updated")
        return self._bugs[bug_id]

    def relink(self, bug_id: str, first: str | None, ticket: str | None) -> None:
        """Links a bug anew, because the one that it was linked to has been deleted."""
        if bug := self._bugs.get(bug_id):
            update = {"linked_to": first, "external_ref": bug.external_ref or ticket}
            self._save(bug.model_copy(update=update), "bug.updated")

    def set_project(self, project: str | None) -> None:
        self._project = project
        for bug in self.all():
            if bug.project != project:
                self._save(bug.model_copy(update={"project": project}), "bug.updated")

    def set_rules(self, rules: Rules) -> None:
        """Each bug keeps its id, and takes the signature that its reproducer now has."""
        if tuple(map(list, rules)) == tuple(map(list, self.rules)):
            return
        self.rules, self.wants_review = rules, True
        for bug in self._bugs.values():
            if bug.kind not in _WITH_SEVERAL_STACKS:
                signature = sign(bug.kind, [bug.frames], rules)
                self._add_signature(signature, bug)
                if signature.title != bug.title:  # minimising will describe it anew
                    self._unminimised.setdefault(bug.id, None)

    def finish_review(self) -> None:
        if not self.wants_review:
            self._recorder.changes.reviewed_rules = self.rules

    def _status(self, status: BugStatus) -> dict[str, object]:
        is_fixed = status is BugStatus.FIXED
        return {
            "status": status,
            "status_reason": None,
            "fixed_in": self.build.id if is_fixed else None,
            "fixed_in_revision": self.build.revision if is_fixed else None,
        }

    def _with_standing(self, bug: Bug, signatures: Iterable[str]) -> Bug:
        standing, is_ignored = (
            self.baseline.standing_of(bug, signatures) if self.baseline else (None, False)
        )
        update: dict[str, object] = {"baseline": standing}
        if is_ignored and bug.status is BugStatus.OPEN:
            update |= {"status": BugStatus.IGNORED, "status_reason": _IGNORED_THERE}
        elif not is_ignored and bug.status_reason == _IGNORED_THERE:
            update |= self._status(BugStatus.OPEN)
        return bug.model_copy(update=update)

    def _duplicates_of(self, bug_id: str) -> list[Bug]:
        candidates = (self._bugs[each] for each in sorted(self._duplicates))
        return [bug for bug in candidates if bug.duplicate_of == bug_id]

    def _original(self, bug_id: str, other: str) -> str:
        if other not in self._bugs:
            raise KrakenError(f"This campaign has no bug {other}.", "Name one of its bugs.")
        original = self._bugs[other].duplicate_of or other
        if original == bug_id:
            raise KrakenError("A bug cannot be a duplicate of itself.", "Name another bug.")
        return original

    def _match(self, verified: VerifiedCrash) -> Bug | None:
        return match_crash(self.find, verified.signature, verified.aliases, verified.evidence)

    def _add_signature(self, signature: Signature, bug: Bug) -> None:
        if str(signature) not in self._signatures:
            self._signatures[str(signature)] = self._recorder.changes.signatures[str(signature)] = (
                bug.id
            )

    def _take_evidence(self, bug: Bug, verified: VerifiedCrash, minimised: bool) -> None:
        old, bug = bug, bug.model_copy(update=dict(verified.evidence) | {"minimised": minimised})
        is_news = any(getattr(old, name) != getattr(bug, name) for name in _NEWSWORTHY)
        self._save(bug, "bug.updated" if is_news else None)
        self._save_reproducer(bug, verified)

    def _save_reproducer(self, bug: Bug, verified: VerifiedCrash) -> None:
        data = verified.crash.fault.data
        if not bug.minimised:
            self._unminimised[bug.id] = data
        self._recorder.changes.originals.setdefault(bug.id, data)
        self._recorder.changes.reproducers[bug.id] = Reproducer(data, verified.report)

    def _save(self, bug: Bug, event: str | None = None) -> None:
        old = self._bugs.get(bug.id)
        self.open_count += (bug.status is BugStatus.OPEN) - bool(
            old and old.status is BugStatus.OPEN
        )
        if (failing := self._recorder.draft.new_bugs) is not None:
            failing += bug.fails_gate - bool(old and old.fails_gate)
        self._recorder.update(bugs=self.open_count, new_bugs=failing)
        if event:
            bug = bug.model_copy(update={"updated_at": now()})
            self._recorder.emit(event, bug.model_dump(mode="json"))
        self._bugs[bug.id] = self._recorder.changes.bugs[bug.id] = bug


def _is_as_clear(verified: VerifiedCrash, bug: Bug) -> bool:
    clear, was_clear = map(kinds.is_from_sanitizer, (verified.evidence.kind, bug.kind))
    return verified.evidence.reproduction.crashes > 0 and clear >= was_clear


def _is_better(verified: VerifiedCrash, bug: Bug) -> bool:
    """More reliable first, then in a sanitizer's words, then smaller."""
    new, old = (
        (each.reproduction.crashes, kinds.is_from_sanitizer(each.kind), -each.input_size)
        for each in (verified.evidence, bug)
    )
    return new[0] > 0 and new > old
