"""A campaign's bugs: which signatures lead to each, how often it was hit, its best reproducer."""

import secrets
from collections.abc import Sequence
from typing import Protocol

from kraken_server.models import Bug, BugStatus, Frame, now
from kraken_server.store.changes import Reproducer
from kraken_server.triage.examiner import Diagnosis
from kraken_server.triage.signature import OUT_OF_MEMORY, TIMEOUT, Signature, function_names, sign

_STORED_FRAMES = 32


class BugSink(Protocol):
    def add_bug(self, bug: Bug, signature: str, reproducer: Reproducer) -> None: ...

    def update_bug(self, bug: Bug, reproducer: Reproducer | None = None) -> None: ...


class Ledger:
    def __init__(self, bugs: list[Bug], signatures: dict[str, str], sink: BugSink) -> None:
        self._bugs = {bug.id: bug for bug in bugs}
        self._signatures = signatures
        self._sink = sink
        self.open_bug_was_hit = False

    @property
    def open_count(self) -> int:
        return sum(bug.status is BugStatus.OPEN for bug in self._bugs.values())

    def recognise(self, kind: str, stack: Sequence[Frame], size: int) -> str | None:
        """The known bug behind a fault, if replaying the fault could add nothing to it."""
        if kind in (TIMEOUT, OUT_OF_MEMORY):  # slow to replay, and stopped at no fixed place
            candidates = (self._find(Signature(kind, (name,))) for name in function_names(stack))
            return next((bug.id for bug in candidates if bug), None)
        bug = self._find(sign(kind, [stack]))
        return bug.id if bug and bug.reproduction.crashes and bug.input_size <= size else None

    def file(self, diagnosis: Diagnosis, build: str) -> str:
        reproducer = Reproducer(diagnosis.data, diagnosis.report)
        evidence = {
            "frames": diagnosis.frames[:_STORED_FRAMES],
            "reproduction": diagnosis.reproduction,
            "input_size": len(diagnosis.data),
        }
        bug = self._find(diagnosis.signature)
        if bug is None:
            bug = Bug.model_validate(
                evidence
                | {"id": secrets.token_hex(6), "count": 1, "found_in": build}
                | {"kind": diagnosis.signature.kind, "title": diagnosis.signature.title}
                | dict.fromkeys(("first_seen_at", "last_seen_at"), now())
            )
            self._signatures[str(diagnosis.signature)] = bug.id
            self._sink.add_bug(bug, str(diagnosis.signature), reproducer)
            self.open_bug_was_hit = True
        elif _is_better(diagnosis, bug):
            bug = bug.model_copy(update=evidence)
            self._sink.update_bug(bug, reproducer)
        self._bugs[bug.id] = bug
        return bug.id

    def count(self, bug_id: str, hits: int) -> None:
        bug = self._bugs[bug_id]
        bug = bug.model_copy(update={"count": bug.count + hits, "last_seen_at": now()})
        self._bugs[bug_id] = bug
        self._sink.update_bug(bug)
        self.open_bug_was_hit |= bug.status is BugStatus.OPEN

    def __len__(self) -> int:
        return len(self._bugs)

    def _find(self, signature: Signature) -> Bug | None:
        return self._bugs.get(self._signatures.get(str(signature), ""))


def _is_better(diagnosis: Diagnosis, bug: Bug) -> bool:
    """More reliable first, then smaller."""
    crashes, size = diagnosis.reproduction.crashes, len(diagnosis.data)
    return crashes > 0 and (crashes, -size) > (bug.reproduction.crashes, -bug.input_size)
