from contextlib import closing

import numpy as np

from kraken_server.executor import layout
from kraken_server.executor.arena import Arena, ArenaReader
from kraken_server.executor.records import Find, Module, Target


def array(*values):
    return np.array(values, np.uint32)


def test_readers_see_entries_and_which_regions_are_their_own():
    arena = Arena()
    reader = ArenaReader(arena.descriptor)
    for data in (b"odd", b"x"):
        lists = array(len(data), 8).tobytes(), array(5).tobytes()
        arena.append(Find(data, *lists, cost_ns=1, new_count=1))
    assert (reader.own_features(0, 2).tolist(), reader.regions(1).tolist()) == ([3, 1], [5])

    arena.claim(array(0), None)
    arena.claim(array(0, 1, 2), 0)
    arena.claim(array(2, 3, 4), 1)
    assert [reader.count_unshared(array(0, 1, 2, 3, 4, 5), slot) for slot in (0, 1, 2)] == [2, 3, 1]
    arena.close()


def test_a_module_keeps_its_place_whatever_the_load_order():
    one, two = (Module(name, 0, 10, 0, 3, True, name) for name in (b"one", b"two"))
    first = layout.extend([], [one, two])
    assert layout.extend(first, [two, one]) == first
    assert first[1].first_edge >= 10


def test_the_limit_for_a_run_follows_the_corpus():
    target = Target(command=["-"], calibrates=True)
    with closing(Arena()) as arena:
        arena.set_seeding(True)
        arena.append(Find(b"small", b"", b"", cost_ns=1000))
        assert arena.run_limit_ms(target) == 1000  # larger seeds may follow
        arena.set_seeding(False)
        assert arena.run_limit_ms(target) == 20
        arena.append(Find(b"large", b"", b"", cost_ns=60_000_000))
        assert arena.run_limit_ms(target) == 300
        assert arena.run_limit_ms(Target(command=["-"], run_limit_ms=7)) == 7
