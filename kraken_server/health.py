"""Whether a campaign needs attention."""

from enum import StrEnum
from typing import TYPE_CHECKING

from kraken_server.util.text import format_duration

if TYPE_CHECKING:
    from kraken_server.models import Notice, Summary

# New edges thin out as a campaign ages, so it is saturated only after this part of its core time.
_BARREN_PART = 0.25
_BARREN_LIMITS_S = (30, 86400)
NOTHING_FUZZED = "nothing-fuzzed"
TRIAGE_FAILING = "triage-failing"
UNTRIAGED_CRASHES = "untriaged-crashes"
_ILLNESSES = {
    *("input-ignored", "inputs-rejected", "timeouts", "slow-target", "unstable-coverage"),
    *("coverage-dropped", "disk-full", "target-missing", NOTHING_FUZZED, TRIAGE_FAILING),
}


class Health(StrEnum):
    UNHEALTHY = "unhealthy"
    SATURATED = "saturated"
    GROWING = "growing"


def doubt_about(campaign: "Summary") -> "Notice | None":
    """Why a lack of bugs in this campaign would say nothing about its target."""
    codes = (NOTHING_FUZZED, TRIAGE_FAILING, UNTRIAGED_CRASHES)
    return next((each for code in codes for each in campaign.warnings if each.code == code), None)


def assess(campaign: "Summary") -> tuple[Health, list[str]]:
    """With the evidence."""
    faults = [notice.message for notice in campaign.warnings if notice.code in _ILLNESSES]
    for what, error in (("It failed", campaign.error), ("A push was refused", campaign.push_error)):
        faults += [f"{what}: {error.splitlines()[0]}"] if error else []
    if faults:
        return Health.UNHEALTHY, faults
    least, most = _BARREN_LIMITS_S
    is_barren = campaign.barren_s >= min(max(least, _BARREN_PART * campaign.core_seconds), most)
    barren, whole = map(format_duration, (campaign.barren_s, campaign.core_seconds))
    evidence = [
        f"It covers {campaign.edges:,} of {campaign.edges_total:,} edges.",
        f"The last new one was {barren} of core time ago, of {whole} in all.",
    ]
    is_whole = campaign.edges == campaign.edges_total > 0
    return Health.SATURATED if is_barren or is_whole else Health.GROWING, evidence
