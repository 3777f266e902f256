"""A campaign's table of bugs, with the signatures, status, hits and best reproducer of each."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import NamedTuple

from kraken_server.errors import ChangedMeanwhileError, KrakenError, NotFoundError, concerning
from kraken_server.ipc.option_input import OptionInput
from kraken_server.ipc.parts import plain
from kraken_server.models import (
    Bug,
    BugAction,
    BugChange,
    BugEdit,
    BugStatus,
    Build,
    Evidence,
    FieldChange,
    Introduction,
    now,
)
from kraken_server.store.changes import Reproducer
from kraken_server.store.input_files import read_input
from kraken_server.store.recorder import Recorder
from kraken_server.target.command import INPUT_FILE
from kraken_server.triage import dedup, kinds
from kraken_server.triage.baseline import Baseline, Judgement
from kraken_server.triage.crash import Crash
from kraken_server.triage.dedup import Rules, Signature
from kraken_server.triage.verify import VerifiedCrash
from kraken_server.util.threads import in_thread

_SAMPLE_FRAMES = 4  # Crashes that agree in this many innermost frames share a sample.
# New evidence causes a `bug.updated` event only if it changes one of these fields.
_EVENT_FIELDS = ("title", "severity", "location", "flaky", "input_size", "minimised", "options")
_BYTES_PER_MESSAGE = 4  # A message makes a reproducer as much harder to study as this many bytes.
_IGNORED_BY_BASELINE = "The baseline ignores it."

# Given a new bug and its project, this returns the id of the same bug in another campaign.
Linker = Callable[[Bug, str | None], str | None]


class Origin(NamedTuple):
    """Which of the bugs with its signature a crash belongs to, and how the baseline sees it."""

    bug: str | None  # This is None for a bug of its own.
    judgement: Judgement | None = None


class Samples:
    """Keeps an input for each distinct stack of a bug, in case new rules split the bug later."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._offered: set[tuple[str, str]] = set()  # pairs of a bug's id and a sample's name

    def keep(self, bug: Bug, crash: Crash) -> None:
        """Offers a crash's input to the store, which takes it if the bug has room for a sample."""
        if (key := (bug.id, sample_name(crash))) not in self._offered:
            self._offered.add(key)
            self._recorder.changes.samples[key] = crash.fault.data

    def readers(self, bugs: Iterable[Bug]) -> list[Callable[[], bytes]]:
        """Returns a function to read each sample of these bugs. It blocks to list the files."""
        samples = self._recorder.store.samples
        return [partial(read_input, path) for bug in bugs for path in samples(bug.id)]


def sample_name(crash: Crash) -> str:
    """Returns a name that is the same for crashes with the same innermost frames."""
    frames = crash.stacks[0][:_SAMPLE_FRAMES] if len(crash.stacks) == 1 else []
    lines = [(frame.line or 0) - (frame.function_line or 0) for frame in frames[:2]]
    return dedup.fingerprint_of((crash.kind, lines, [frame.function for frame in frames]))


class BugTracker:
    """Keeps a campaign's bugs. What it changes goes to the recorder, for the next commit."""

    def __init__(self, recorder: Recorder, baseline: Baseline | None, link: Linker) -> None:
        self._recorder = recorder
        self._campaign = recorder.draft.id
        self._store = store = recorder.store
        self._link = link
        self.baseline = baseline
        self._bugs = {bug.id: bug for bug in store.bugs()}
        self._signatures = dedup.with_current_forms(store.signatures())
        # These bugs are duplicates, or were at some time since the campaign was opened.
        self._duplicates = {bug.id for bug in self._bugs.values() if bug.duplicate_of}
        self._verified: set[str] = set()  # bugs replayed since the campaign was opened
        self._judged: set[str] = set()  # bugs whose crashes were compared with the baseline
        self._splits: dict[str | None, list[str]] = defaultdict(list)  # by `split_from`
        for bug in self._bugs.values():
            self._splits[bug.split_from].append(bug.id)
        # These bugs wait to be bisected, each with its input if that may not be on the disk yet.
        self.unbisected: dict[str, bytes | None] = {}
        self.samples = Samples(recorder)
        # A bug's reproducer is held here if it may not be on the disk yet.
        self._unminimised: dict[str, bytes | None] = {
            bug.id: None for bug in self._bugs.values() if not bug.minimised
        }
        self.rules = Rules(*store.reviewed_rules())
        self.open_count = sum(bug.status is BugStatus.OPEN for bug in self._bugs.values())
        recorder.update(bugs=self.open_count)
        self.open_bug_was_hit = False
        self._project: str | None = None
        self.wants_review = False  # New rules call for the samples to be replayed.

    @property
    def build(self) -> Build:
        """The build that is being fuzzed, or that was fuzzed last."""
        return self._recorder.build

    def __getitem__(self, bug_id: str) -> Bug:
        return self._bugs[bug_id]

    def __len__(self) -> int:
        return len(self._bugs)

    def all(self) -> list[Bug]:
        """Returns every bug, whatever its status, oldest first."""
        return list(self._bugs.values())

    def inputs_of(self, bug: Bug) -> list[bytes]:
        """Reads the stored inputs of a bug and of its duplicates. It blocks."""
        bugs = [bug, *self._duplicates_of(bug.id)]
        return [data for each in bugs for data in self._store.inputs_of(each.id)]

    def find(self, signature: Signature) -> Bug | None:
        """Returns the bug that a signature leads to, if there is one."""
        return self._bugs.get(self._signatures.get(str(signature), ""))

    def leads_to(self, signature: Signature, bug: Bug) -> bool:
        """Says whether a signature is a bug's, or that of the bug which it was split from."""
        return (first := self.find(signature)) is not None and first.id in (bug.id, bug.split_from)

    def alike(self, verified: VerifiedCrash) -> list[Bug]:
        """Returns the bug that a crash's signatures lead to, and those that were split from it."""
        first = self._match(verified)
        return [first, *(self._bugs[each] for each in self._splits[first.id])] if first else []

    def is_judged(self, bug: Bug) -> bool:
        """Says whether a crash of the bug has been compared with this run's baseline."""
        return bug.id in self._judged

    def recognise(self, crash: Crash, bug: Bug | None) -> Bug | None:
        """Returns a crash's known bug, but only if replaying the crash could add nothing to it."""
        if bug and bug.last_seen_in != self.build.id and bug.status is not BugStatus.IGNORED:
            return None
        if bug and crash.kind not in (kinds.TIMEOUT, kinds.OUT_OF_MEMORY):  # These replay slowly.
            given = OptionInput.parse(crash.fault.data)
            could_add = not bug.reproduction.crashes or len(plain(given.file)) < bug.input_size
            could_add |= _lacks_an_option(given, bug.options or [])
            # A sanitized build may have been added since the bug was last replayed.
            could_add |= bug.id not in self._verified
            return None if could_add else bug
        return bug

    def add_crash(self, verified: VerifiedCrash, origin: Origin | None) -> Bug:
        """Returns the bug of a verified crash, and creates it if no known bug matches.

        A known bug takes the crash as its reproducer if that is better than the one that it has.
        """
        first, build = self._match(verified), self.build
        bug = self._bugs.get(origin.bug or "") if origin else first
        judgement = origin and origin.judgement
        signatures = (verified.signature, *verified.aliases)
        if bug is None:
            bug = Bug(
                **dict(verified.evidence),
                id=secrets.token_hex(6),
                campaign=self._campaign,
                project=self._project,
                fingerprint=dedup.split_fingerprint(verified.signature, verified.evidence)
                if first
                else dedup.fingerprint_of(verified.signature),
                split_from=first and first.id,
                count=1,
                original_size=verified.evidence.input_size,
                found_in=build.id,
                found_in_revision=build.revision,
                last_seen_in=build.id,
                checked_in=build.id,
                first_seen_at=now(),
                last_seen_at=now(),
            )
            if self.baseline and not judgement:
                judgement = self.baseline.judge(bug, signatures[:1], signatures[1:])
            bug = self._with_standing(bug, judgement)
            self._splits[bug.split_from].append(bug.id)
            self.unbisected[bug.id] = verified.crash.fault.data
            bug = bug.model_copy(update={"linked_to": self._link(bug, self._project)})
            self._add_history(bug, BugAction.FOUND)
            self._save(bug, "bug.linked" if bug.linked_to else "bug.found")
            self._save_reproducer(bug, verified)
            self.open_bug_was_hit |= bug.fails_gate
        elif bug.last_seen_in != build.id and _is_as_clear(verified, bug):
            # Lines have moved, and the old reproducer may no longer work.
            is_same_input = _bulk(verified.evidence) == _bulk(bug)
            self._take_evidence(bug, verified, minimised=bug.minimised and is_same_input)
        elif _is_better(verified, bug):
            self._take_evidence(bug, verified, minimised=False)
        if judgement and bug.id not in self._judged:
            self._judged.add(bug.id)
            self._save(self._with_standing(self._bugs[bug.id], judgement))
        self._verified.add(bug.id)
        for signature in signatures:
            self._add_signature(signature, bug)
        return self._bugs[bug.id]

    def finish_minimising(self, start: Bug, smaller: VerifiedCrash | None) -> None:
        """Records the result of minimising a bug, which is given as it was at the start."""
        bug = self._bugs[start.id]
        if smaller and not smaller.evidence.flaky and bug in self.alike(smaller):
            if _bulk(smaller.evidence) <= _bulk(bug):
                self._take_evidence(bug, smaller, minimised=True)
        elif _bulk(bug) == _bulk(start):
            self._save(bug.model_copy(update={"minimised": True}))

    async def next_to_minimise(self) -> tuple[Bug, bytes] | None:
        """Returns an open bug to minimise and its reproducer. Each is returned only once."""
        while self._unminimised:
            bug_id = next(iter(self._unminimised))
            bug, data = self._bugs[bug_id], self._unminimised.pop(bug_id)
            data = await in_thread(self._store.reproducer, bug_id) if data is None else data
            if data is not None and bug.status is BugStatus.OPEN and not bug.flaky:
                return bug, data
        return None

    def add_hits(self, bug_id: str, hits: int) -> None:
        """Counts runs that hit a bug, and reopens it if it was fixed.

        The hits of a duplicate are counted for its original.
        """
        bug = self._bugs[self._bugs[bug_id].duplicate_of or bug_id]
        update: dict[str, object] = {"count": bug.count + hits, "last_seen_at": now()}
        update["last_seen_in"] = self.build.id
        if bug.status is BugStatus.FIXED:
            update |= self._status(BugStatus.OPEN)
            if bug.last_seen_in != self.build.id:  # It was away, and a later build brought it back.
                update["introduced_in"] = None
                self.unbisected[bug.id] = self._unminimised.get(bug.id)
        elif bug.status is BugStatus.OPEN:
            update["status_reason"] = None
        was_fixed, bug = bug.status is BugStatus.FIXED, bug.model_copy(update=update)
        if was_fixed:
            self._add_history(bug, BugAction.REOPENED)
        self._save(bug, "bug.reopened" if was_fixed else None)
        self.open_bug_was_hit |= self._bugs[bug.id].fails_gate

    def finish_check(self, bug_id: str, reason: str | None) -> None:
        """Records that a bug was replayed on this build.

        An open bug becomes fixed, and a fix that was claimed becomes verified, unless the bug was
        hit or `reason` says why it may still be there.
        """
        bug = self._bugs[bug_id].model_copy(update={"checked_in": self.build.id})
        is_settled = bug.status is BugStatus.IGNORED or bug.fix_verified
        if is_settled or bug.last_seen_in == self.build.id:
            self._save(bug)
        elif reason:
            event = "bug.updated" if reason != bug.status_reason else None
            self._save(bug.model_copy(update={"status_reason": reason}), event)
        else:
            event = "bug.fixed" if bug.status is BugStatus.OPEN else "bug.updated"
            update = self._status(BugStatus.FIXED) | {"fix_verified": True, "updated_by": None}
            self._add_history(bug := bug.model_copy(update=update), BugAction.FIX_VERIFIED)
            self._save(bug, event)

    def queue_for_bisection(self) -> None:
        """Starts the queue with the bugs that were found in this build and are not yet bisected."""
        new = (bug for bug in self.all() if bug.found_in == self.build.id and not bug.introduced_in)
        self.unbisected = {bug.id: None for bug in new if bug.status is BugStatus.OPEN}

    def set_introduction(self, bug_id: str, introduction: Introduction) -> None:
        """Records between which builds a bug came in."""
        bug = self._bugs[bug_id].model_copy(update={"introduced_in": introduction})
        self._save(bug, "bug.updated")

    def note_options_fuzzed(self) -> None:
        """Records that the bugs that were found before options were fuzzed need none."""
        for bug in self.all():
            if bug.options is None:
                self._save(bug.model_copy(update={"options": []}), "bug.updated")

    def compare_with_baseline(self) -> None:
        """Marks each bug as new, regressed or known, or clears the mark if there is no baseline.

        This goes by what is stored. A replay of the bug's input later overrides it.
        """
        signatures = defaultdict(list)
        for signature, bug_id in self._signatures.items():
            signatures[bug_id].append(Signature.parse(signature))
        for bug in (each for each in self.all() if each.id not in self._judged):
            first = self._bugs.get(bug.split_from or "", bug)
            known = signatures[first.id]
            own = [each for each in known if dedup.fingerprint_of(each) == first.fingerprint]
            judgement = self.baseline.judge(bug, own, known) if self.baseline else None
            if (compared := self._with_standing(bug, judgement)) != bug:
                self._save(compared)
        failing = sum(bug.fails_gate for bug in self.all())
        self._recorder.update(new_bugs=failing if self.baseline else None)

    def edit(
        self, bug_id: str, edit: BugEdit, author: str | None, etags: Collection[str] | None = None
    ) -> Bug:
        """Applies a user's edit to a bug that has one of the `etags`, and returns the result."""
        if not (bug := self._bugs.get(bug_id)):
            raise NotFoundError(f"bug {bug_id} in campaign {self._campaign}")
        if etags is not None and bug.etag not in etags:
            raise ChangedMeanwhileError(f"bug {bug_id}")
        update = edit.given()
        if edit.duplicate_of:
            with concerning("duplicate_of"):
                original = self._original(bug_id, edit.duplicate_of)
            self._duplicates.add(bug_id)
            update |= self._status(BugStatus.IGNORED) | {"duplicate_of": original}
            for other in self._duplicates_of(bug_id):
                self._save_edit(other, {"duplicate_of": original}, author)
        elif "status" in update:
            # Marking a fixed bug as fixed again must not turn a verified fix into a claim.
            if not (edit.status is bug.status is BugStatus.FIXED):
                update |= self._status(edit.status) | {"duplicate_of": None}
        elif "duplicate_of" in update and bug.duplicate_of:
            update["status"] = BugStatus.OPEN
        self._save_edit(bug, update, author)
        return self._bugs[bug_id]

    def relink(self, bug_id: str, first: str | None, ticket: str | None) -> None:
        """Links a bug anew, because the one that it was linked to has been deleted."""
        if bug := self._bugs.get(bug_id):
            update = {"linked_to": first, "external_ref": bug.external_ref or ticket}
            self._save(bug.model_copy(update=update), "bug.updated")

    def set_project(self, project: str | None) -> None:
        """Moves every bug, and those that are found later, to a project."""
        self._project = project
        for bug in self.all():
            if bug.project != project:
                self._save(bug.model_copy(update={"project": project}), "bug.updated")

    def set_rules(self, rules: Rules) -> None:
        """Applies new deduplication rules.

        Each bug keeps its id, and gains the signature that its reproducer now has.
        """
        if tuple(map(list, rules)) == tuple(map(list, self.rules)):
            return
        self.rules, self.wants_review = rules, True
        for bug in self._bugs.values():
            if signature := dedup.signature_of_bug(bug, rules):
                self._add_signature(signature, bug)
                if signature.title != bug.title:  # Minimising it will give it the new title.
                    self._unminimised.setdefault(bug.id, None)

    def finish_review(self) -> None:
        """Records that the samples were replayed under the rules, unless those changed again."""
        if not self.wants_review:
            self._recorder.changes.reviewed_rules = self.rules

    def _status(self, status: BugStatus) -> dict[str, object]:
        is_fixed = status is BugStatus.FIXED
        return {
            "status": status,
            "status_reason": None,
            "fix_verified": False,
            "fixed_in": self.build.id if is_fixed else None,
            "fixed_in_revision": self.build.revision if is_fixed else None,
        }

    def _with_standing(self, bug: Bug, judgement: Judgement | None) -> Bug:
        """Marks a copy of a bug as new, regressed or known.

        A bug that the baseline ignores is ignored here too.
        """
        standing, is_ignored, reason = judgement or (None, False, None)
        update: dict[str, object] = {"baseline": standing, "baseline_reason": reason}
        if is_ignored and bug.status is BugStatus.OPEN:
            update |= {"status": BugStatus.IGNORED, "status_reason": _IGNORED_BY_BASELINE}
        elif not is_ignored and bug.status_reason == _IGNORED_BY_BASELINE:
            update |= self._status(BugStatus.OPEN)
        return bug.model_copy(update=update)

    def _duplicates_of(self, bug_id: str) -> list[Bug]:
        candidates = (self._bugs[each] for each in sorted(self._duplicates))
        return [bug for bug in candidates if bug.duplicate_of == bug_id]

    def _original(self, bug_id: str, other: str) -> str:
        """Returns the bug that `bug_id` duplicates if a user calls it a duplicate of `other`."""
        if other not in self._bugs:
            remedy = (
                "Give the id of one of its bugs. To tie bugs of different campaigns together, "
                "give them the same ticket."
            )
            raise KrakenError(f"This campaign has no bug {other}.", remedy)
        original = self._bugs[other].duplicate_of or other
        if original == bug_id:
            raise KrakenError("A bug cannot be a duplicate of itself.", "Name another bug.")
        return original

    def _match(self, verified: VerifiedCrash) -> Bug | None:
        return dedup.match_crash(self.find, verified.signature, verified.aliases, verified.evidence)

    def _add_signature(self, signature: Signature, bug: Bug) -> None:
        if (text := str(signature)) not in self._signatures:
            self._signatures[text] = self._recorder.changes.signatures[text] = bug.id

    def _take_evidence(self, bug: Bug, verified: VerifiedCrash, minimised: bool) -> None:
        """Makes a crash the bug's reproducer, and the source of its title, stack and report."""
        old, bug = bug, bug.model_copy(update=dict(verified.evidence) | {"minimised": minimised})
        has_changed = any(getattr(old, name) != getattr(bug, name) for name in _EVENT_FIELDS)
        self._save(bug, "bug.updated" if has_changed else None)
        self._save_reproducer(bug, verified)

    def _save_reproducer(self, bug: Bug, verified: VerifiedCrash) -> None:
        data = verified.crash.fault.data
        if not bug.minimised:
            self._unminimised[bug.id] = data
        self._recorder.changes.originals.setdefault(bug.id, data)
        self._recorder.changes.reproducers[bug.id] = Reproducer(
            data, verified.report, verified.stacks
        )

    def _save_edit(self, bug: Bug, update: dict[str, object], author: str | None) -> None:
        edited = bug.model_copy(update=update | {"updated_by": author})
        if edited.etag != bug.etag:
            self._add_history(edited, BugAction.EDITED, author)
        self._save(edited, "bug.updated")

    def _add_history(self, bug: Bug, action: BugAction, author: str | None = None) -> None:
        """Adds an entry to the history of a bug that is about to be saved."""
        old = self._bugs.get(bug.id, bug)
        fields = [
            FieldChange(field=name, old=getattr(old, name), new=getattr(bug, name))
            for name in BugEdit.model_fields
            if getattr(old, name) != getattr(bug, name)
        ]
        build = self.build
        change = BugChange(
            time=now(),
            action=action,
            author=author,
            build=build.id,
            revision=build.revision,
            fields=fields,
        )
        self._recorder.changes.history.append((bug.id, change))

    def _save(self, bug: Bug, event: str | None = None) -> None:
        old = self._bugs.get(bug.id)
        was_open = old is not None and old.status is BugStatus.OPEN
        self.open_count += (bug.status is BugStatus.OPEN) - was_open
        if (failing := self._recorder.draft.new_bugs) is not None:
            failing += bug.fails_gate - bool(old and old.fails_gate)
        self._recorder.update(bugs=self.open_count, new_bugs=failing)
        if event:
            bug = bug.model_copy(update={"updated_at": now()})
            self._recorder.emit(event, bug.model_dump(mode="json"))
        self._bugs[bug.id] = self._recorder.changes.bugs[bug.id] = bug


def _is_as_clear(verified: VerifiedCrash, bug: Bug) -> bool:
    """Says whether a crash recurs, and has a sanitizer's report if the bug has one."""
    clear, was_clear = map(kinds.is_from_sanitizer, (verified.evidence.kind, bug.kind))
    return verified.evidence.reproduction.crashes > 0 and clear >= was_clear


def _lacks_an_option(given: OptionInput, needed: list[str]) -> bool:
    """Says whether an input lacks any of a bug's options, and so may need fewer of its own."""
    names = tuple(option.key for option in given.options)
    has_all = all(word.startswith(names) for word in needed if word.startswith("-"))
    return not has_all or len(given.words(INPUT_FILE)) < len(needed)


def _bulk(evidence: Evidence) -> tuple[int, int]:
    """Returns what makes a reproducer harder to study: its options first, and then its size."""
    messages = evidence.conversation.message_count if evidence.conversation else 0
    return len(evidence.options or ()), evidence.input_size + _BYTES_PER_MESSAGE * messages


def _is_better(verified: VerifiedCrash, bug: Bug) -> bool:
    """Says whether a crash is a better reproducer than the bug's.

    Reliability counts first, then having a sanitizer's report, then fewer options, and then a
    smaller size.
    """
    new, old = (
        (each.reproduction.crashes, kinds.is_from_sanitizer(each.kind), *(-n for n in _bulk(each)))
        for each in (verified.evidence, bug)
    )
    return new[0] > 0 and new > old
