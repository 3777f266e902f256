from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from kraken_server.strategy.placement import Demand, place_cores

MACHINES = {"a": 4, "b": 4, "c": 4}


def test_a_limit_on_one_machine_does_not_keep_a_campaign_from_the_next():
    hog = Demand(8, MACHINES, placed=Counter(a=4, b=4))
    locked = Demand(3, dict.fromkeys(MACHINES, 1))
    place_cores([hog, locked], MACHINES)
    assert (locked.placed, hog.placed.total()) == (dict.fromkeys(MACHINES, 1), 8)


def test_a_campaign_stays_where_it_is_and_grows_where_its_corpus_is():
    demand = Demand(5, MACHINES, frozenset("bc"), Counter(c=4))
    place_cores([demand], MACHINES)
    assert demand.placed == {"b": 1, "c": 4}


by_machine = st.dictionaries(st.sampled_from("abcd"), st.integers(0, 6))


@given(st.lists(st.tuples(st.integers(0, 12), by_machine, by_machine), max_size=5), by_machine)
def test_nobody_gets_too_much_and_no_wanted_core_is_idle(claims, machines):
    demands = [Demand(granted, wants, placed=Counter(placed)) for granted, wants, placed in claims]
    place_cores(demands, machines)
    used = sum((demand.placed for demand in demands), Counter())
    assert used <= Counter(machines)
    for demand in demands:
        assert demand.placed <= Counter(demand.wants)
        assert demand.placed.total() <= demand.granted
        if demand.placed.total() < demand.granted:
            assert all(
                used[name] == machines[name] or demand.room_on(name) <= 0 for name in machines
            )
