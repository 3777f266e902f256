import numpy as np
import pytest

from kraken_server.strategy.ant_colony import AntColony, cheapness


def colony_of(heuristics, rng=None):
    colony = AntColony(rng or np.random.default_rng(1))
    colony.set_heuristics(np.array(heuristics, float))
    return colony


def test_half_of_the_picks_are_greedy_and_half_proportional():
    rng = np.random.default_rng(1)
    picks = [colony_of([1, 2, 3, 4], rng).draw(1)[0] for _ in range(10_000)]
    assert np.bincount(picks) / len(picks) == pytest.approx([0.05, 0.10, 0.15, 0.70], abs=0.015)


def test_cheapness():
    assert cheapness(np.array([100.0, 200, 500])) == pytest.approx([1, 0.75, 0.05])
    assert cheapness(np.array([7.0, 7])).tolist() == [1, 1]


def test_pheromone_evaporates_more_slowly_from_an_input_that_yields():
    colony = colony_of([1, 1, 1])
    colony.reward(np.array([0, 1]), [3, 0])
    assert colony.pheromones == pytest.approx([0.8, 0.5, 1])
    colony.reward(np.full(99, 2), [0] * 99)
    assert colony.pheromones[2] == pytest.approx(0.01)


def test_the_current_input_is_skipped_unless_alone():
    colony = colony_of([1, 9])
    picks = [colony.draw(1)[0] for _ in range(50)]
    assert np.diff(picks).all()
    alone = colony_of([1])
    assert [alone.draw(1)[0] for _ in range(3)] == [0, 0, 0]


def test_barren_inputs_share_the_picks_evenly():
    colony = colony_of(np.linspace(0.9, 1, 200))
    counts = np.zeros(200)
    for _ in range(5000):
        colony.reward(pick := colony.draw(1), [0])
        counts[pick] += 1
    assert np.sort(counts)[-2:].sum() < 0.03 * 5000


def test_the_newest_input_wins_a_tie():
    rng = np.random.default_rng(1)
    picks = [colony_of([1] * 10, rng).draw(1)[0] for _ in range(1000)]
    assert picks.count(9) > 500
