"""Baselines, which let a pull request be judged by only the bugs that it adds."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from pydantic import ConfigDict, Field, field_validator

from kraken_server.models import Bug, BugStatus, Evidence, Model, Standing
from kraken_server.store.campaign_reader import CampaignReader
from kraken_server.triage.dedup import (
    Signature,
    match_in_baseline,
    same_statement,
    with_current_forms,
)

_REASONS = {
    True: "The baseline's build fails on its input in the same way.",
    False: "The baseline's build does not fail on its input in this way.",
    None: "Only its access and its statement were compared with the baseline's bugs, which is "
    "weaker than a replay.",
}


class Judgement(NamedTuple):
    """How a bug compares with the baseline, and on what evidence."""

    standing: Standing
    is_ignored: bool  # by the baseline
    reason: str


class Baseline(Model):
    """The bugs of a campaign, against which another's count as new, regressed or known."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    ignore_frames: list[str] = Field([])
    split_functions: list[str] = Field([])
    extension: str | None = None
    fuzz_options: bool = False
    skip_options: list[str] = Field([])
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
        fields = {"ignore_frames", "split_functions", "extension", "fuzz_options", "skip_options"}
        return cls(
            **settings.model_dump(include=fields) if settings else {},
            bugs={bug.id: bug for bug in bugs},
            signatures=store.signatures(),
            inputs=inputs,
        )

    def judge(
        self,
        evidence: Evidence,
        own: Iterable[Signature],
        aliases: Iterable[Signature],
        is_old: bool | None = None,
    ) -> Judgement:
        """Says whether a bug is new, regressed or known.

        `is_old` says whether the baseline's build fails on its input, if that could be tried.
        """
        matches = {bug.id for bug in match_in_baseline(self._find, evidence, own, aliases)}
        alike = [bug for bug in self.bugs.values() if {bug.id, bug.split_from} & matches]
        same = [bug for bug in alike if same_statement(evidence, bug)] or (alike if is_old else [])
        statuses = {self.bugs.get(bug.duplicate_of or "", bug).status for bug in same}
        reason = _REASONS[is_old]
        if is_old or (is_old is None and statuses - {BugStatus.FIXED}):
            return Judgement(
                Standing.KNOWN, statuses - {BugStatus.FIXED} == {BugStatus.IGNORED}, reason
            )
        standing = Standing.REGRESSED if BugStatus.FIXED in statuses else Standing.NEW
        return Judgement(standing, False, reason)

    def _find(self, signature: Signature) -> Bug | None:
        return self.bugs.get(self.signatures.get(str(signature), ""))
