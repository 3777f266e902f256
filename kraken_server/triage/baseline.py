"""What another campaign knows of its bugs, for a pull request to be judged by."""

from collections.abc import Iterable
from typing import Self

from pydantic import ConfigDict, Field, field_validator

from kraken_server.models import Bug, BugStatus, Evidence, Model, Standing
from kraken_server.store.campaign_reader import CampaignReader
from kraken_server.triage import kinds
from kraken_server.triage.signature import fingerprint_of, with_current_forms


class Baseline(Model):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    ignore_frames: list[str] = Field([])
    split_functions: list[str] = Field([])
    extension: str | None = None
    bugs: dict[str, Bug] = Field({})
    signatures: dict[str, str] = Field({}, description="The bug that each leads to.")
    inputs: list[bytes] = Field([], description="Of the fixed bugs, and then of the open ones.")

    @field_validator("signatures")
    @classmethod
    def _add_current_forms(cls, signatures: dict[str, str]) -> dict[str, str]:
        return with_current_forms(signatures)

    @classmethod
    def read(cls, store: CampaignReader) -> Self:
        settings, bugs = store.settings(), store.bugs()
        inputs = [
            data
            for status, most in ((BugStatus.FIXED, None), (BugStatus.OPEN, 1))
            for bug in bugs
            if bug.status is status
            for data in store.inputs_of(bug.id)[:most]
        ]
        fields = {"ignore_frames", "split_functions", "extension"}
        return cls(
            **settings.model_dump(include=fields) if settings else {},
            bugs={bug.id: bug for bug in bugs},
            signatures=store.signatures(),
            inputs=inputs,
        )

    def judge(self, bug: Bug, signatures: Iterable[str]) -> tuple[Standing, bool]:
        """Also says whether it is ignored here."""
        twins = [twin for signature in signatures for twin in self._twins(bug, signature)]
        statuses = {self.bugs.get(twin.duplicate_of or "", twin).status for twin in twins}
        if statuses - {BugStatus.FIXED}:
            return Standing.KNOWN, BugStatus.OPEN not in statuses
        return Standing.REGRESSED if statuses else Standing.NEW, False

    def _twins(self, bug: Bug, signature: str) -> list[Bug]:
        """By the same rules as make faults one bug within a campaign."""
        kind, _, place = signature.partition(":")
        is_own = fingerprint_of(signature) == bug.fingerprint
        found = []
        for each in {kind, *(kinds.MEMORY_ERRORS if kind in kinds.MEMORY_ERRORS else ())}:
            if other := self.bugs.get(self.signatures.get(f"{each}:{place}", "")):
                is_same = is_own or other.kind == kind
                found += [other] * (is_same if each == kind else _at_one_line(bug, other))
        return found


def _at_one_line(*bugs: Evidence) -> bool:
    """By its text, since lines move."""
    return len(texts := {bug.source_line() for bug in bugs}) == 1 and None not in texts
