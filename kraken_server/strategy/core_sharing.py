"""Divides cores between campaigns, by the new coverage that each can expect from them."""

import heapq
import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

_RESOLUTION = 1.02  # between the efforts that are remembered
_LEAST_EFFORT = 3.0  # before which nothing can be said

HORIZON_S = 600
FLOOR = 0.2  # of what a campaign would get if cores went by weight alone
_STEPS = 64  # at least, in which the cores are handed out


_REVIEW_S = 1.0
# Whoever holds a core keeps it until another is owed so many core-seconds more. Turns then last a
# few seconds, which is long enough to be measured.
_INCUMBENCY = 4.0


class CoverageForecast:
    """How much new coverage a campaign can expect from more effort.

    Effort is in seconds of a lone worker. Coverage grows about as the logarithm of effort, so the
    last doubling says what the next will bring.
    """

    def __init__(self, coverage: int) -> None:
        self.effort = 0.0
        self._coverage = coverage
        self._efforts = [0.0]
        self._coverages = [coverage]

    def record(self, effort: float, coverage: int) -> None:
        """Adds to the effort, and sets the coverage."""
        self.effort += effort
        self._coverage = coverage
        if self.effort > self._efforts[-1] * _RESOLUTION:
            self._efforts.append(self.effort)
            self._coverages.append(coverage)

    @property
    def edges_per_log_effort(self) -> float | None:
        """New coverage for each factor of e in effort, once that is known."""
        if self.effort < _LEAST_EFFORT:
            return None
        halfway = self._coverages[bisect_right(self._efforts, self.effort / 2) - 1]
        return (self._coverage - halfway + 1) / math.log(2)


@dataclass(frozen=True)
class CoreRequest:
    want: int  # the most cores that its controller would use now
    weight: float = 1
    speedups: Sequence[float] = ()  # with one worker and up; if unknown, they are taken as linear
    edges_per_log_effort: float | None = None  # see Prospect
    effort: float = 0

    def speedup(self, cores: float) -> float:
        """A part of a core stands for that part of the time."""
        whole = int(cores)
        if whole >= len(self.speedups):
            return cores if not self.speedups else self.speedups[-1]
        below = self.speedups[whole - 1] if whole else 0
        return below + (cores - whole) * (self.speedups[whole] - below)

    def value(self, cores: float, edges_per_log_effort: float) -> float:
        """The coverage that so many cores should add within the horizon."""
        return edges_per_log_effort * math.log1p(
            HORIZON_S * self.speedup(cores) / max(self.effort, 1)
        )


def divide(cores: int, claims: Sequence[CoreRequest]) -> list[float]:
    """Each claim's share, which may be part of a core. Cores that nobody wants stay idle."""
    if sum(claim.want for claim in claims) <= cores:
        return [claim.want for claim in claims]
    weights = sum(claim.weight for claim in claims)
    shares = [min(claim.want, FLOOR * cores * claim.weight / weights) for claim in claims]
    # A newcomer is taken to be as good as the best, until it has shown otherwise.
    hope = max(claim.edges_per_log_effort or 1 for claim in claims)
    step = min(1, cores / max(_STEPS, 4 * len(claims)))

    def bid(index: int) -> tuple[float, int]:
        claim, share = claims[index], shares[index]
        more, edges_per_log_effort = (
            min(claim.want, share + step),
            claim.edges_per_log_effort or hope,
        )
        gain = claim.value(more, edges_per_log_effort) - claim.value(share, edges_per_log_effort)
        return -claim.weight * gain / (more - share), index

    bids = sorted(bid(index) for index, claim in enumerate(claims) if shares[index] < claim.want)
    left = cores - sum(shares)
    while bids and left > 1e-9:
        _, index = heapq.heappop(bids)
        share = min(claims[index].want, shares[index] + min(step, left))
        left -= share - shares[index]
        shares[index] = share
        if share < claims[index].want:
            heapq.heappush(bids, bid(index))
    return shares


@dataclass(frozen=True)
class Grant:
    """Turns the campaigns' shares into whole cores. Parts of a core are had by taking turns."""

    cores: int
    share: float  # what it gets on average
    expected_rate: float | None = None  # of new edges per core-second, from its last core


@dataclass
class _Account:
    claim: CoreRequest
    grant: Grant = Grant(0, 0)
    owed: float = 0  # core-seconds


class CoreBudget:
    def __init__(self, cores: int) -> None:
        self.cores = cores
        self._accounts: dict[str, _Account] = {}
        self._reviewed = 0.0
        self._is_stale = True

    def request(self, campaign: str, claim: CoreRequest, now: float) -> Grant:
        """Each running campaign asks several times a second."""
        account = self._accounts.setdefault(campaign, _Account(CoreRequest(want=0)))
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


def _marginal_rate(claim: CoreRequest, share: float) -> float | None:
    if claim.edges_per_log_effort is None or not share:
        return None
    last = min(1, share)
    gain = claim.value(share, claim.edges_per_log_effort) - claim.value(
        share - last, claim.edges_per_log_effort
    )
    return gain / last / HORIZON_S
