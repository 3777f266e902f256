"""Decides whether a campaign is growing, saturated or in need of attention."""

from enum import StrEnum
from typing import TYPE_CHECKING

from kraken_server.util.text import format_duration

if TYPE_CHECKING:
    from kraken_server.models import Notice, Summary

# New edges get rarer as a campaign ages, so it is saturated only once it has gone this share of
# its core time without one.
_SATURATION_SHARE = 0.25
_SATURATION_LIMITS_S = (30, 86400)
NOTHING_FUZZED = "nothing-fuzzed"
TRIAGE_FAILING = "triage-failing"
UNTRIAGED_CRASHES = "untriaged-crashes"
DIFF_UNUSABLE = "diff-unusable"
_UNHEALTHY_WARNINGS = {
    *("input-ignored", "inputs-rejected", "timeouts", "slow-target", "unstable-coverage"),
    *("coverage-dropped", "disk-full", "over-quota", "target-missing"),
    *(NOTHING_FUZZED, TRIAGE_FAILING),
}


class Health(StrEnum):
    """Whether a campaign has a problem, has stopped finding new edges, or still finds them."""

    UNHEALTHY = "unhealthy"
    SATURATED = "saturated"
    GROWING = "growing"


def doubt_about(campaign: "Summary") -> "Notice | None":
    """Returns the warning, if any, that makes a lack of bugs say nothing about the target."""
    codes = (NOTHING_FUZZED, TRIAGE_FAILING, UNTRIAGED_CRASHES, DIFF_UNUSABLE)
    return next((each for code in codes for each in campaign.warnings if each.code == code), None)


def assess(campaign: "Summary") -> tuple[Health, list[str]]:
    """Returns a campaign's health, and the sentences that give the evidence for it."""
    problems = [each.message for each in campaign.warnings if each.code in _UNHEALTHY_WARNINGS]
    for what, error in (("It failed", campaign.error), ("A push was refused", campaign.push_error)):
        problems += [f"{what}: {error.splitlines()[0]}"] if error else []
    if problems:
        return Health.UNHEALTHY, problems
    least, most = _SATURATION_LIMITS_S
    limit_s = min(max(least, _SATURATION_SHARE * campaign.core_seconds), most)
    since_edge, total = map(format_duration, (campaign.barren_s, campaign.core_seconds))
    evidence = [
        f"It covers {campaign.edges:,} of {campaign.edges_total:,} edges.",
        f"The last new one was {since_edge} of core time ago, of {total} in all.",
    ]
    is_saturated = campaign.barren_s >= limit_s or campaign.edges == campaign.edges_total > 0
    return Health.SATURATED if is_saturated else Health.GROWING, evidence
