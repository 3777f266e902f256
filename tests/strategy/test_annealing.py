import numpy as np
import pytest

from kraken_server.strategy.annealing import Annealing
from kraken_server.strategy.controller import Epoch, Fixed


@pytest.fixture
def controller():
    return Annealing(np.random.default_rng(1))


@pytest.mark.parametrize(
    ("counts", "factor"),
    [
        ((1000, 4000, 5000), 0.733295),
        ((1000, 5000, 4000), 0.785680),
        ((3, 999990, 7), 0.999996),
        ((0, 1000, 0), 1),
    ],
)
def test_efficiency(controller, counts, factor):
    assert controller.efficiency(Epoch(2, *counts, speed=1)) == pytest.approx(factor, abs=1e-6)


@pytest.mark.parametrize(
    ("degree", "efficiency", "chance"),
    [(4, 90, 0.75), (4, 70, 0.75), (4, 80, 0.5), (8, 90, 0.25), (9, 70, 0.25), (9, 80, 0.5)],
)
def test_chance_of_adding(controller, degree, efficiency, chance):
    controller.step(3, 60)
    controller.step(8, 100)
    added = [controller.step(degree, efficiency).degree > degree for _ in range(10_000)]
    assert np.mean(added) == pytest.approx(chance, abs=0.02)


def test_starts_at_two_and_climbs_to_the_ceiling(controller):
    degrees = [controller.begin(4).degree]
    for _ in range(4):
        epoch = Epoch(degrees[-1], 1, 1000, 0, speed=1000 * degrees[-1])
        degrees.append(controller.decide(epoch, 4).degree)
    assert degrees == [2, 3, 4, 4, 4]


def test_never_falls_below_two(controller):
    controller.step(2, 100)
    assert {controller.step(2, 10).degree for _ in range(100)} == {3}


def test_holds_when_nothing_ran(controller):
    assert controller.decide(Epoch(3, 0, 0, 0, speed=5), 8).degree == 3


def test_one_core_runs_one_worker(controller):
    assert controller.begin(1).degree == controller.decide(Epoch(1, 1, 9, 0, 5), 1).degree == 1


def test_fixed_follows_the_ceiling():
    assert Fixed().decide(Epoch(2, 1, 9, 0, 5), 7).degree == 7
