import math
from itertools import pairwise

import pytest

from kraken_server.strategy.core_sharing import (
    CoreBudget,
    CoreRequest,
    CoverageForecast,
    Group,
    divide,
)


def claim(edges_per_log_effort, effort=600, want=8, **fields):
    return CoreRequest(want, edges_per_log_effort=edges_per_log_effort, effort=effort, **fields)


def test_cores_go_where_most_is_expected():
    shares = divide(8, [claim(100, 6000), claim(40, 600), claim(1, 6000)])
    assert list(map(round, shares)) == [3, 4, 1]
    assert sum(shares) == pytest.approx(8)


def test_weight_counts_like_harvest_and_raises_the_floor():
    assert divide(8, [claim(10, weight=3), claim(30)]) == pytest.approx([4, 4], abs=0.15)
    assert divide(2, [claim(1, weight=3), claim(1e6)])[0] == pytest.approx(0.3)


def test_nobody_gets_more_than_it_wants_or_can_use():
    assert divide(8, [claim(100, want=2), claim(1, want=3)]) == [2, 3]
    assert divide(8, [claim(100, want=2), claim(1)]) == pytest.approx([2, 6])
    flat = claim(100, speedups=[1] * 8)
    assert divide(8, [flat, claim(1)]) == pytest.approx([1, 7], abs=0.15)


def test_a_newcomer_is_given_its_chance():
    assert divide(8, [claim(500), CoreRequest(8)])[1] > 4


@pytest.mark.parametrize(
    ("cores", "harvests"), [(2, [1, 500]), (1, [5, 5, 5]), (2, [1] * 6 + [900])]
)
def test_parts_of_cores_are_had_in_turns(cores, harvests):
    budget, claims = (
        CoreBudget(cores),
        [claim(edges_per_log_effort) for edges_per_log_effort in harvests],
    )
    rounds = [
        [budget.request(str(name), one, now).cores for name, one in enumerate(claims)]
        for now in range(3000)
    ][1:]
    assert {sum(grants) for grants in rounds} == {cores}
    for history, share in zip(zip(*rounds, strict=True), divide(cores, claims), strict=True):
        assert sum(history) / len(history) == pytest.approx(share, abs=0.01)
        assert sum(a != b for a, b in pairwise(history)) < len(history) / 3


def test_released_cores_go_to_the_others():
    budget = CoreBudget(4)
    budget.request("a", claim(10), 0)
    assert budget.request("b", claim(10), 0).share == pytest.approx(2, abs=0.1)
    budget.release("a")
    assert budget.request("b", claim(10), 0).cores == 4


def test_the_harvest_is_what_the_last_doubling_of_effort_brought():
    forecast = CoverageForecast(0)
    assert forecast.edges_per_log_effort is None
    for second in range(1, 5001):
        forecast.record(1, round(200 * math.log(second)))
    assert forecast.edges_per_log_effort == pytest.approx(200, rel=0.05)
    forecast.record(20_000, round(200 * math.log(5000)))
    assert forecast.edges_per_log_effort < 10


@pytest.mark.parametrize(
    ("cores", "big", "expected"),
    [
        (2, Group("big"), 1),
        (1, Group("big"), 0.5),
        (8, Group("big", weight=3), 6),
        (8, Group("big", max_cores=1), 1),
        (64, Group("big"), 56),
    ],
)
def test_projects_share_by_weight_however_many_campaigns_they_have(cores, big, expected):
    budget = CoreBudget(cores)
    budget.group_of = lambda campaign: big if campaign.startswith("big") else Group("small")
    names = [*(f"big{number}" for number in range(20)), "small0", "small1"]
    held = []
    for second in range(2000):
        grants = {name: budget.request(name, CoreRequest(want=4), second).cores for name in names}
        held.append(sum(count for name, count in grants.items() if name.startswith("big")))
    assert sum(held) / len(held) == pytest.approx(expected, rel=0.03)
    assert max(held[1:]) <= (big.max_cores or cores)
