"""Divides cores between campaigns, by the new coverage that each can expect from them."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass

HORIZON_S = 600
FLOOR = 0.2  # of what a campaign would get if cores went by weight alone
_STEPS = 64  # at least, in which the cores are handed out


@dataclass(frozen=True)
class Claim:
    want: int  # the most cores that its controller would use now
    weight: float = 1
    speedups: Sequence[float] = ()  # with one worker and up; if unknown, they are taken as linear
    harvest: float | None = None  # see Prospect
    effort: float = 0

    def speedup(self, cores: float) -> float:
        """A part of a core stands for that part of the time."""
        whole = int(cores)
        if whole >= len(self.speedups):
            return cores if not self.speedups else self.speedups[-1]
        below = self.speedups[whole - 1] if whole else 0
        return below + (cores - whole) * (self.speedups[whole] - below)

    def value(self, cores: float, harvest: float) -> float:
        """The coverage that so many cores should add within the horizon."""
        return harvest * math.log1p(HORIZON_S * self.speedup(cores) / max(self.effort, 1))


def divide(cores: int, claims: Sequence[Claim]) -> list[float]:
    """Each claim's share, which may be part of a core. Cores that nobody wants stay idle."""
    if sum(claim.want for claim in claims) <= cores:
        return [claim.want for claim in claims]
    weights = sum(claim.weight for claim in claims)
    shares = [min(claim.want, FLOOR * cores * claim.weight / weights) for claim in claims]
    # A newcomer is taken to be as good as the best, until it has shown otherwise.
    hope = max(claim.harvest or 1 for claim in claims)
    step = min(1, cores / max(_STEPS, 4 * len(claims)))

    def bid(index: int) -> tuple[float, int]:
        claim, share = claims[index], shares[index]
        more, harvest = min(claim.want, share + step), claim.harvest or hope
        gain = claim.value(more, harvest) - claim.value(share, harvest)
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
