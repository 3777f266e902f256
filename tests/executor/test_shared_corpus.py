from contextlib import closing

import numpy as np

from kraken_server.ipc import coverage_map
from kraken_server.ipc.records import Find, Module, Target
from kraken_server.ipc.shared_corpus import SharedCorpus, SharedCorpusReader


def array(*values):
    return np.array(values, np.uint32)


def test_readers_see_entries_and_which_regions_are_their_own():
    shared_corpus = SharedCorpus()
    reader = SharedCorpusReader(shared_corpus.descriptor)
    for data in (b"odd", b"x"):
        lists = array(len(data), 8).tobytes(), array(5).tobytes()
        shared_corpus.append(Find(data, *lists, cost_ns=1, new_count=1))
    assert (reader.own_features(0, 2).tolist(), reader.regions(1).tolist()) == ([3, 1], [5])

    shared_corpus.mark_reached(array(0), None)
    shared_corpus.mark_reached(array(0, 1, 2), 0)
    shared_corpus.mark_reached(array(2, 3, 4), 1)
    assert [reader.count_unshared(array(0, 1, 2, 3, 4, 5), slot) for slot in (0, 1, 2)] == [2, 3, 1]
    shared_corpus.close()


def test_a_module_keeps_its_place_whatever_the_load_order():
    one, two = (Module(name, 0, 10, 0, 3, True, name) for name in (b"one", b"two"))
    first = coverage_map.extend_modules([], [one, two])
    assert coverage_map.extend_modules(first, [two, one]) == first
    assert first[1].first_edge >= 10


def test_the_limit_for_a_run_follows_the_corpus():
    target = Target(command=["-"], calibrates=True)
    with closing(SharedCorpus()) as shared_corpus:
        shared_corpus.set_seeding(True)
        shared_corpus.append(Find(b"small", b"", b"", cost_ns=1000))
        assert shared_corpus.run_limit_ms(target) == 1000  # larger seeds may follow
        shared_corpus.set_seeding(False)
        assert shared_corpus.run_limit_ms(target) == 20
        shared_corpus.append(Find(b"large", b"", b"", cost_ns=60_000_000))
        assert shared_corpus.run_limit_ms(target) == 300
        assert shared_corpus.run_limit_ms(Target(command=["-"], run_limit_ms=7)) == 7


def test_a_few_slow_finds_do_not_raise_the_limit_for_a_run():
    with closing(SharedCorpus()) as shared_corpus:
        for cost_ns in [3_000_000] * 97 + [900_000_000] * 3:
            shared_corpus.append(Find(b"x", b"", b"", cost_ns))
        assert shared_corpus.run_limit_ms(Target(command=["-"], calibrates=True)) == 30
