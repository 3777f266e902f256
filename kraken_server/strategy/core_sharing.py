"""Divides cores between projects by weight, and between campaigns by the coverage they expect."""

import heapq
import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

_RESOLUTION = 1.02  # Coverage is remembered each time that the effort has grown by this factor.
_LEAST_EFFORT = 3.0  # There is no forecast before this much effort.

HORIZON_S = 600  # Campaigns are compared by the coverage that they should add in this time.
FLOOR = 0.2  # A campaign gets at least this part of what it would get by weight alone.
_STEPS = 64  # The cores are handed out in at least this many steps.

_REVIEW_S = 1.0
# A campaign keeps a core until another is owed this many core-seconds more. Turns then last a few
# seconds, which is long enough to be measured.
_INCUMBENCY = 4.0


class CoverageForecast:
    """Predicts how much new coverage a campaign can expect from more effort.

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
        """The new edges that each factor of e in effort brings, once that is known."""
        if self.effort < _LEAST_EFFORT:
            return None
        halfway = self._coverages[bisect_right(self._efforts, self.effort / 2) - 1]
        return (self._coverage - halfway + 1) / math.log(2)


@dataclass(frozen=True)
class CoreRequest:
    """What a campaign asks of the core budget, and what it expects to gain from the cores."""

    want: int  # the most cores that its controller would use now
    weight: float = 1
    speedups: Sequence[float] = ()  # These are for 1, 2, ... workers. If empty, scaling is linear.
    edges_per_log_effort: float | None = None  # This and the effort come from CoverageForecast.
    effort: float = 0

    def speedup(self, cores: float) -> float:
        """Returns the speed-up over one worker. Part of a core stands for that part of the time."""
        whole = int(cores)
        if whole >= len(self.speedups):
            return cores if not self.speedups else self.speedups[-1]
        below = self.speedups[whole - 1] if whole else 0
        return below + (cores - whole) * (self.speedups[whole] - below)

    def gain(self, fewer: float, more: float, default_rate: float = 0) -> float:
        """Returns the edges that `more` cores should add over `fewer`, within the horizon.

        `default_rate` stands in for `edges_per_log_effort` while that is unknown.
        """
        rate = self.edges_per_log_effort or default_rate
        return rate * self._log_growth(more) - rate * self._log_growth(fewer)

    def _log_growth(self, cores: float) -> float:
        return math.log1p(HORIZON_S * self.speedup(cores) / max(self.effort, 1))


def divide(cores: float, requests: Sequence[CoreRequest]) -> list[float]:
    """Returns each request's share, which may be part of a core. Unwanted cores stay idle."""
    if sum(request.want for request in requests) <= cores:
        return [request.want for request in requests]
    weights = sum(request.weight for request in requests)
    shares = [min(request.want, FLOOR * cores * request.weight / weights) for request in requests]
    # A new campaign is taken to be as good as the best, until it has shown otherwise.
    default_rate = max(request.edges_per_log_effort or 1 for request in requests)
    step = min(1, cores / max(_STEPS, 4 * len(requests)))

    def bid(index: int) -> tuple[float, int]:
        request, share = requests[index], shares[index]
        more = min(request.want, share + step)
        return -request.weight * request.gain(share, more, default_rate) / (more - share), index

    bids = sorted(bid(index) for index, each in enumerate(requests) if shares[index] < each.want)
    left = cores - sum(shares)
    while bids and left > 1e-9:
        _, index = heapq.heappop(bids)
        share = min(requests[index].want, shares[index] + min(step, left))
        left -= share - shares[index]
        shares[index] = share
        if share < requests[index].want:
            heapq.heappush(bids, bid(index))
    return shares


@dataclass(frozen=True)
class Group:
    """A project, whose campaigns divide one share of the cores."""

    name: str = ""
    weight: float = 1
    max_cores: int | None = None


def divide_by_weight(cores: float, wants: Mapping[Group, int]) -> dict[Group, float]:
    """Returns each group's share. What one does not want, or may not have, goes to the others."""
    limits = {group: min(want, group.max_cores or want) for group, want in wants.items()}
    shares, weights = {}, sum(group.weight for group in limits)
    for group in sorted(limits, key=lambda each: limits[each] / each.weight):
        shares[group] = min(limits[group], cores * group.weight / max(weights, group.weight))
        cores, weights = cores - shares[group], weights - group.weight
    return shares


@dataclass(frozen=True)
class Grant:
    """The cores that a campaign may use now."""

    cores: int
    share: float  # the number of cores that it gets on average
    expected_rate: float | None = None  # the new edges per core-second from its last core


@dataclass
class _Account:
    """One campaign's latest request and grant."""

    request: CoreRequest
    grant: Grant = Grant(0, 0)
    owed: float = 0  # the core-seconds by which its grants have fallen short of its share

    def priority(self, whole_cores: int) -> float:
        """Returns its rank for one core more than `whole_cores`. The current holder is favoured."""
        return self.owed + _INCUMBENCY if self.grant.cores > whole_cores else self.owed


class CoreBudget:
    """Turns the campaigns' shares into whole cores. They take turns for parts of a core."""

    def __init__(self, cores: int) -> None:
        self.cores = cores  # A change to this counts from the next review.
        self.group_of: Callable[[str], Group] = lambda campaign: Group()
        self._used: dict[str, float] = {}  # each group's core-seconds, over its weight
        self._least_used = 0.0
        self._accounts: dict[str, _Account] = {}
        self._reviewed = 0.0
        self._is_stale = True

    def request(self, campaign: str, request: CoreRequest, now: float) -> Grant:
        """Returns what the campaign may use. Each running campaign asks several times a second."""
        account = self._accounts.setdefault(campaign, _Account(CoreRequest(want=0)))
        before, account.request = account.request, request
        self._is_stale |= (request.want, request.weight) != (before.want, before.weight)
        if self._is_stale or now - self._reviewed >= _REVIEW_S:
            self._review(now)
        return account.grant

    def release(self, campaign: str) -> None:
        """Frees a campaign's cores for the others."""
        self._is_stale |= self._accounts.pop(campaign, None) is not None

    def time_used(self, group: Group) -> float:
        """Returns the core time that a group has had, for its weight. Being idle saves up none."""
        return max(self._used.get(group.name, 0), self._least_used - HORIZON_S)

    def _review(self, now: float) -> None:
        accounts, groups = list(self._accounts.values()), list(map(self.group_of, self._accounts))
        members, passed = defaultdict(list), now - self._reviewed
        for index, (account, group) in enumerate(zip(accounts, groups, strict=True)):
            account.owed += (account.grant.share - account.grant.cores) * passed
            used = account.grant.cores * passed / group.weight
            self._used[group.name] = self.time_used(group) + used
            members[group].append(index)
        self._least_used = min(map(self.time_used, members), default=self._least_used)
        self._reviewed, self._is_stale = now, False

        wants = {g: sum(accounts[i].request.want for i in own) for g, own in members.items()}
        shares = [0.0] * len(accounts)
        for group, whole_share in divide_by_weight(self.cores, wants).items():
            parts = divide(whole_share, [accounts[i].request for i in members[group]])
            for index, part in zip(members[group], parts, strict=True):
                shares[index] = part
        cores = [math.floor(share + 1e-6) for share in shares]
        held = Counter({group: sum(cores[i] for i in own) for group, own in members.items()})
        waiting = [i for i, share in enumerate(shares) if share > cores[i] + 1e-6]
        left = round(sum(shares)) - sum(cores)
        for index in sorted(waiting, key=lambda i: -accounts[i].priority(cores[i])):
            if left > 0 and held[groups[index]] < (groups[index].max_cores or self.cores):
                cores[index] += 1
                held[groups[index]] += 1
                left -= 1
        for account, share, whole in zip(accounts, shares, cores, strict=True):
            account.grant = Grant(whole, share, _marginal_rate(account.request, share))


def _marginal_rate(request: CoreRequest, share: float) -> float | None:
    if request.edges_per_log_effort is None or not share:
        return None
    last = min(1, share)
    return request.gain(share - last, share) / last / HORIZON_S
