from collections import Counter
from contextlib import closing

import numpy as np
import pytest

from kraken_server.ablation import Scheduling
from kraken_server.ipc.records import Find
from kraken_server.ipc.shared_corpus import SharedCorpus
from kraken_server.strategy.directed import DirectedPicker, Goal
from kraken_server.strategy.favoured_set import FavouredSet
from kraken_server.strategy.seed_scheduler import SeedPicker
from kraken_server.strategy.seed_score import NewEntries, SeedScore


def entry(edges, own, size=10, has_own_edge=True, retires=(), a_seed=False):
    return NewEntries(
        edges=np.array(edges),
        edge_counts=np.array([len(edges)]),
        own_edges=np.array(own),
        own_counts=np.array([len(own)]),
        has_own_edge=np.array([has_own_edge]),
        sizes=np.array([size]),
        costs_ns=np.array([1000]),
        retired=np.array(retires, np.intp),
        retired_seeds=np.full(len(retires), a_seed),
    )


def append(corpus, edge):
    features = np.array([edge << 3], np.uint32).tobytes()
    corpus.append(Find(b"x", features, b"", cost_ns=1, new_count=1, new_edge_count=1))


def values_of(*new_entries):
    seed_score = SeedScore()
    for one in new_entries:
        seed_score.add(one)
    return seed_score.values()


def test_rare_edges_short_inputs_and_new_edges_score_highest():
    common, rare, long, counts = values_of(
        entry([0], [0]),
        entry([0, 10], [10]),
        entry([0, 20], [20], size=5000),
        entry([0, 30], [30], has_own_edge=False),
    )
    assert rare > max(common, long, counts)


def test_an_input_scores_less_once_the_code_next_to_it_has_been_reached():
    two = entry([10], [10]), entry([20], [20])
    assert len(set(values_of(*two))) == 1
    surrounded, on_the_frontier, _ = values_of(*two, entry([8, 9, 11, 12], [8, 9, 11, 12]))
    assert on_the_frontier > 4 * surrounded


@pytest.mark.parametrize(("without", "keep_apart"), [(0, True), (Scheduling.SHARES, False)])
def test_workers_keep_to_their_shares_of_the_corpus(without, keep_apart):
    with closing(SharedCorpus()) as corpus:
        for edge in range(1600):
            append(corpus, 10 * edge)
        pickers = [
            SeedPicker(corpus, slot, np.random.default_rng(slot), without) for slot in range(16)
        ]
        picks = np.concatenate([picker.pick(1600, 40, degree=16) for picker in pickers])
        assert (len(set(picks)) > 0.8 * len(picks)) == keep_apart
        # A worker that is left alone takes over the others' shares, even if nothing new is found.
        assert np.mean(pickers[0].pick(1600, 40, degree=1) % 16 == 0) < 0.3


def test_a_replaced_input_is_retired_unless_it_is_a_seed():
    for a_seed in (False, True):
        old, _ = values_of(entry([0], [0]), entry([0], [0], 5, retires=[0], a_seed=a_seed))
        assert (old > 0) == a_seed


def test_each_edge_favours_its_cheapest_input():
    scheduler = FavouredSet(np.random.default_rng(1))
    for one in (entry([0, 1], [0, 1], 100), entry([0], [0], 5), entry([0, 1], [1], 50)):
        scheduler.add(one)
    assert scheduler.draw(2).tolist() == [2, 1]
    scheduler.mark_fuzzed(np.array([1, 2]))
    assert 0 < np.mean(scheduler.draw(1000) == 0) < 0.05


def test_a_goal_gets_the_inputs_that_come_closest_to_it():
    def goal(distances, share):
        return Goal(
            np.array(list(distances), np.uint32).tobytes(), bytes(distances.values()), share
        )

    with closing(SharedCorpus()) as corpus:
        for edge in range(100):
            append(corpus, edge)
        goals = [goal({100: 0, 7: 1, 8: 2}, 0.5), goal({20: 0}, 1), goal({500: 0}, 1)]
        picker = DirectedPicker(corpus, goals, np.random.default_rng(1))
        picks = Counter(picker.pick(100, 3000))
        assert (set(picks), round(picks[20] / picks[7])) == ({7, 20}, 2)
        append(corpus, 100)
        assert set(picker.pick(101, 100)) == {100, 20}
        assert DirectedPicker(corpus, goals[2:], np.random.default_rng(1)).pick(101, 100) == []
