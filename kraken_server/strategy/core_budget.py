"""Turns the campaigns' shares into whole cores. Parts of a core are had by taking turns."""

import math
from dataclasses import dataclass

from kraken_server.strategy.shares import HORIZON_S, Claim, divide

_REVIEW_S = 1.0
# Whoever holds a core keeps it until another is owed so many core-seconds more. Turns then last a
# few seconds, which is long enough to be measured.
_INCUMBENCY = 4.0


@dataclass(frozen=True)
class Grant:
    cores: int
    share: float  # what it gets on average
    expected_rate: float | None = None  # of new edges per core-second, from its last core


@dataclass
class _Account:
    claim: Claim
    grant: Grant = Grant(0, 0)
    owed: float = 0  # core-seconds


class CoreBudget:
    def __init__(self, cores: int) -> None:
        self.cores = cores
        self._accounts: dict[str, _Account] = {}
        self._reviewed = 0.0
        self._is_stale = True

    def request(self, campaign: str, claim: Claim, now: float) -> Grant:
        """Each running campaign asks several times a second."""
        account = self._accounts.setdefault(campaign, _Account(Claim(want=0)))
        self._is_stale |= (claim.want, claim.weight) != (account.claim.want, account.claim.weight)
        account.claim = claim
        if self._is_stale or now - self._reviewed >= _REVIEW_S:
            self._review(now)
        return account.grant

    def release(self, campaign: str) -> None:
        self._is_stale |= self._accounts.pop(campaign, None) is not None

    def _review(self, now: float) -> None:
        accounts = list(self._accounts.values())
        for account in accounts:
            account.owed += (account.grant.share - account.grant.cores) * (now - self._reviewed)
        self._reviewed, self._is_stale = now, False

        shares = divide(self.cores, [account.claim for account in accounts])
        cores = [math.floor(share + 1e-6) for share in shares]
        waiting = [i for i, share in enumerate(shares) if share > cores[i] + 1e-6]
        waiting.sort(
            key=lambda i: -accounts[i].owed - _INCUMBENCY * (accounts[i].grant.cores > cores[i])
        )
        for index in waiting[: round(sum(shares)) - sum(cores)]:
            cores[index] += 1
        for account, share, whole in zip(accounts, shares, cores, strict=True):
            account.grant = Grant(whole, share, _marginal_rate(account.claim, share))


def _marginal_rate(claim: Claim, share: float) -> float | None:
    if claim.harvest is None or not share:
        return None
    last = min(1, share)
    gain = claim.value(share, claim.harvest) - claim.value(share - last, claim.harvest)
    return gain / last / HORIZON_S
