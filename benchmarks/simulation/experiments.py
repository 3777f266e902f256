"""Each function runs one seed of one experiment."""

from collections.abc import Callable, Sequence

import numpy as np

from benchmarks.simulation.campaign import Campaign
from benchmarks.simulation.world import HOURS_3, Scenario, World, linear, peak10
from kraken_server.strategy.adaptive import Adaptive
from kraken_server.strategy.controller import Controller
from kraken_server.strategy.core_sharing import CoreBudget

MakeController = Callable[[np.random.Generator], Controller]

SHARED_CORES = 32
UNEQUAL = [
    Scenario(linear, SHARED_CORES, edges=6000),
    Scenario(linear, SHARED_CORES, edges=400, rarest=1e-5),
    Scenario(peak10, SHARED_CORES),
    Scenario(linear, SHARED_CORES, edges=1500),
]
SIMILAR = [Scenario(linear, SHARED_CORES)] * 4
_STEP_S = 2


def best_fixed(scenario: Scenario, seed: int) -> int:
    """The coverage of the best degree in hindsight."""
    world = World(scenario, np.random.default_rng(seed))

    def speed(degree: int) -> float:
        return sum(scenario.curve(degree, hour * 3600) for hour in range(3)) * world.useful_part(
            degree
        )

    best = max(range(1, scenario.ceiling + 1), key=speed)
    return max(map(world.coverage_at_fixed, {best, scenario.ceiling}))


def _start(scenario: Scenario, make: MakeController, seed: int) -> Campaign:
    return Campaign(
        World(scenario, np.random.default_rng(seed)), make(np.random.default_rng([seed, 1]))
    )


def alone(scenario: Scenario, make: MakeController, seed: int) -> tuple[int, float]:
    """The coverage, and the mean number of cores."""
    campaign = _start(scenario, make, seed)
    while campaign.time < HOURS_3:
        campaign.set_degree(campaign.want)
        campaign.advance(min(HOURS_3, campaign.next_event))
    return campaign.coverage, campaign.core_seconds / HOURS_3


def ramp(scenario: Scenario, make: MakeController, seed: int) -> float:
    """The seconds until it first runs at 90% of the speed of all cores."""
    campaign = _start(scenario, make, seed)
    goal = 0.9 * scenario.curve(scenario.ceiling, 0)
    while campaign.time < HOURS_3 and scenario.curve(campaign.fuzzing, 0) < goal:
        campaign.set_degree(campaign.want)
        campaign.advance(min(HOURS_3, campaign.next_event))
    return campaign.time


def together(scenarios: Sequence[Scenario], seed: int) -> float:
    """The total coverage under the core budget, over that of an even split."""
    seeds = [seed * len(scenarios) + place for place in range(len(scenarios))]
    campaigns = [_start(s, Adaptive, own) for s, own in zip(scenarios, seeds, strict=True)]
    budget = CoreBudget(SHARED_CORES)
    for now in range(0, HOURS_3, _STEP_S):
        for place, campaign in enumerate(campaigns):
            campaign.set_degree(budget.request(str(place), campaign.core_request(), now).cores)
        for campaign in campaigns:
            campaign.advance(now + _STEP_S)
    even = sum(
        World(scenario, np.random.default_rng(own)).coverage_at_fixed(
            SHARED_CORES // len(scenarios)
        )
        for scenario, own in zip(scenarios, seeds, strict=True)
    )
    return sum(campaign.coverage for campaign in campaigns) / even
