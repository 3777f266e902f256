"""A campaign's bugs: which signatures lead to each, how often it was hit, its best reproducer."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable

from kraken_server.errors import KrakenError, NotFoundError
from kraken_server.models import Bug, BugEdit, BugStatus, Build, Severity, now
from kraken_server.store.campaign_reader import CampaignReader
from kraken_server.store.changes import Changes, NewEvent, Reproducer
from kraken_server.threads import in_thread
from kraken_server.triage import kinds
from kraken_server.triage.baseline import Baseline
from kraken_server.triage.examiner import Diagnosis
from kraken_server.triage.samples import Samples
from kraken_server.triage.sighting import Sighting
from kraken_server.triage.signature import (
    Rules,
    Signature,
    fingerprint_of,
    sign,
    with_current_forms,
)

_NEWSWORTHY = ("title", "severity", "location", "flaky", "input_size", "minimised")
# A bug keeps one stack, from which the signatures of these kinds cannot be worked out again.
_WITH_SEVERAL_STACKS = {kinds.STACK_OVERFLOW, kinds.TIMEOUT, *kinds.BETWEEN_THREADS}
_IGNORED_THERE = "The baseline ignores it."


class Ledger:
    """What it changes goes into `changes()`, for the next commit."""

    def __init__(
        self, campaign: str, store: CampaignReader, changes: Callable[[], Changes]
    ) -> None:
        self._campaign = campaign
        self._store = store
        self._changes = changes
        self._bugs = {bug.id: bug for bug in store.bugs()}
        self._signatures = with_current_forms(store.signatures())
        self._duplicates = {bug.id for bug in self._bugs.values() if bug.duplicate_of}  # or were
        self._examined: set[str] = set()
        self.samples = Samples(store, changes)
        # With the reproducer, if it may not be on the disk yet.
        self._unminimised: dict[str, bytes | None] = {
            bug.id: None for bug in self._bugs.values() if not bug.minimised
        }
        self.rules = Rules(*store.reviewed_rules())
        self.open_count = sum(bug.status is BugStatus.OPEN for bug in self._bugs.values())
        self.open_bug_was_hit = False
        self.build = store.build() or Build(id="", variants=[])
        self.baseline: Baseline | None = None
        self._project: str | None = None
        self.link: Callable[[Bug], str | None] = lambda bug: None  # to the same bug elsewhere
        self.wants_review = False  # of its samples, under new rules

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

    def recognise(self, sighting: Sighting) -> Bug | None:
        """The known bug behind a fault, if replaying the fault could add nothing to it."""
        bug = self.find(sighting.signature(self.rules))
        if bug and bug.last_seen_in != self.build.id and bug.status is not BugStatus.IGNORED:
            return None
        if bug and sighting.kind not in (kinds.TIMEOUT, kinds.OUT_OF_MEMORY):  # slow to replay
            could_add = not bug.reproduction.crashes or len(sighting.fault.data) < bug.input_size
            # The first sighting since the start may be the first that a twin can be asked about.
            could_add |= bug.id not in self._examined
            return None if could_add else bug
        return bug

    def file(self, diagnosis: Diagnosis) -> Bug:
        bug, build = self._match(diagnosis), self.build
        signatures = (diagnosis.signature, *diagnosis.aliases)
        if bug is None:
            bug = Bug(
                **dict(diagnosis.evidence),
                id=secrets.token_hex(6),
                campaign=self._campaign,
                project=self._project,
                fingerprint=fingerprint_of(diagnosis.signature),
                count=1,
                original_size=diagnosis.evidence.input_size,
                found_in=build.id,
                found_in_revision=build.revision,
                last_seen_in=build.id,
                checked_in=build.id,
                first_seen_at=now(),
                last_seen_at=now(),
            )
            bug = self._judged(bug, map(str, signatures))
            bug = bug.model_copy(update={"linked_to": self.link(bug)})
            self._save(bug, "bug.linked" if bug.linked_to else "bug.found")
            self._save_reproducer(bug, diagnosis)
            self.open_bug_was_hit |= bug.fails_gate
        elif bug.last_seen_in != build.id and _is_as_clear(diagnosis, bug):
            # Lines have moved, and the old reproducer may no longer work.
            is_same_input = diagnosis.evidence.input_size == bug.input_size
            self._take_evidence(bug, diagnosis, minimised=bug.minimised and is_same_input)
        elif _is_better(diagnosis, bug):
            self._take_evidence(bug, diagnosis, minimised=False)
        self._examined.add(bug.id)
        for signature in signatures:
            self._claim(signature, bug)
        return self._bugs[bug.id]

    def finish_minimising(self, bug_id: str, size: int, smaller: Diagnosis | None) -> None:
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

    def corrupter(self) -> Bug | None:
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

    def judge_all(self) -> None:
        """Against the baseline, or for the lack of one."""
        signatures = defaultdict(list)
        for signature, bug_id in self._signatures.items():
            signatures[bug_id].append(signature)
        for bug in self.all():
            if (judged := self._judged(bug, signatures[bug.id])) != bug:
                self._save(judged)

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
                self._claim(signature, bug)
                if signature.title != bug.title:  # minimising will describe it anew
                    self._unminimised.setdefault(bug.id, None)

    def finish_review(self) -> None:
        if not self.wants_review:
            self._changes().reviewed_rules = self.rules

    def _status(self, status: BugStatus) -> dict[str, object]:
        is_fixed = status is BugStatus.FIXED
        return {
            "status": status,
            "status_reason": None,
            "fixed_in": self.build.id if is_fixed else None,
            "fixed_in_revision": self.build.revision if is_fixed else None,
        }

    def _judged(self, bug: Bug, signatures: Iterable[str]) -> Bug:
        standing, is_ignored = (
            self.baseline.judge(bug, signatures) if self.baseline else (None, False)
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

    def _match(self, diagnosis: Diagnosis) -> Bug | None:
        if bug := self.find(diagnosis.signature):
            return bug
        # An alias leads only to a bug that nothing clearer is known of: two different memory errors
        # in one function may both end in the same signal.
        for alias in diagnosis.aliases:
            if (bug := self.find(alias)) and bug.kind == alias.kind:
                return bug
        # One bad access has several names, depending on what it lands on.
        evidence = diagnosis.evidence
        if evidence.location and evidence.kind in kinds.MEMORY_ERRORS:
            for kind in sorted(kinds.MEMORY_ERRORS):
                bug = self.find(diagnosis.signature._replace(kind=kind))
                if bug and bug.location == evidence.location:
                    return bug
        return None

    def _claim(self, signature: Signature, bug: Bug) -> None:
        if str(signature) not in self._signatures:
            self._signatures[str(signature)] = self._changes().signatures[str(signature)] = bug.id

    def _take_evidence(self, bug: Bug, diagnosis: Diagnosis, minimised: bool) -> None:
        old, bug = bug, bug.model_copy(update=dict(diagnosis.evidence) | {"minimised": minimised})
        is_news = any(getattr(old, name) != getattr(bug, name) for name in _NEWSWORTHY)
        self._save(bug, "bug.updated" if is_news else None)
        self._save_reproducer(bug, diagnosis)

    def _save_reproducer(self, bug: Bug, diagnosis: Diagnosis) -> None:
        data = diagnosis.sighting.fault.data
        if not bug.minimised:
            self._unminimised[bug.id] = data
        self._changes().originals.setdefault(bug.id, data)
        self._changes().reproducers[bug.id] = Reproducer(data, diagnosis.report)

    def _save(self, bug: Bug, event: str | None = None) -> None:
        was_open = bug.id in self._bugs and self._bugs[bug.id].status is BugStatus.OPEN
        self.open_count += (bug.status is BugStatus.OPEN) - was_open
        if event:
            bug = bug.model_copy(update={"updated_at": now()})
            self._changes().events.append(NewEvent(now(), event, bug.model_dump(mode="json")))
        self._bugs[bug.id] = self._changes().bugs[bug.id] = bug


def _is_as_clear(diagnosis: Diagnosis, bug: Bug) -> bool:
    clear, was_clear = map(kinds.is_from_sanitizer, (diagnosis.evidence.kind, bug.kind))
    return diagnosis.evidence.reproduction.crashes > 0 and clear >= was_clear


def _is_better(diagnosis: Diagnosis, bug: Bug) -> bool:
    """More reliable first, then in a sanitizer's words, then smaller."""
    new, old = (
        (each.reproduction.crashes, kinds.is_from_sanitizer(each.kind), -each.input_size)
        for each in (diagnosis.evidence, bug)
    )
    return new[0] > 0 and new > old
