"""Baselines, which let a pull request be judged by only the bugs that it adds."""

from collections.abc import Iterable
from typing import Self

from pydantic import ConfigDict, Field, field_validator

from kraken_server.models import Bug, BugStatus, Model, Standing
from kraken_server.store.campaign_reader import CampaignReader
from kraken_server.triage.dedup import Signature, match_in_baseline, with_current_forms


class Baseline(Model):
    """The bugs of a campaign, against which another's count as new, regressed or known."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    ignore_frames: list[str] = Field([])
    split_functions: list[str] = Field([])
    extension: str | None = None
    bugs: dict[str, Bug] = Field({})
    signatures: dict[str, str] = Field({}, description="The bug id for each signature.")
    inputs: list[bytes] = Field([], description="Inputs of the fixed bugs, then the open ones.")

    @field_validator("signatures")
    @classmethod
    def _add_current_forms(cls, signatures: dict[str, str]) -> dict[str, str]:
        return with_current_forms(signatures)

    @classmethod
    def read(cls, store: CampaignReader) -> Self:
        """Makes a baseline from a stored campaign."""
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

    def standing_of(self, bug: Bug, signatures: Iterable[str]) -> tuple[Standing, bool]:
        """Returns whether a bug is new, regressed or known, and whether the baseline ignores it."""
        parsed = map(Signature.parse, signatures)
        same = [other for each in parsed for other in match_in_baseline(self._find, bug, each)]
        statuses = {self.bugs.get(other.duplicate_of or "", other).status for other in same}
        if statuses - {BugStatus.FIXED}:
            return Standing.KNOWN, BugStatus.OPEN not in statuses
        return Standing.REGRESSED if statuses else Standing.NEW, False

    def _find(self, signature: Signature) -> Bug | None:
        return self.bugs.get(self.signatures.get(str(signature), ""))
