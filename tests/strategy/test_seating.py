from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from kraken_server.strategy.seating import Party, seat

MACHINES = {"a": 4, "b": 4, "c": 4}


def test_a_limit_on_one_machine_does_not_keep_a_campaign_from_the_next():
    hog = Party(8, MACHINES, seats=Counter(a=4, b=4))
    locked = Party(3, dict.fromkeys(MACHINES, 1))
    seat([hog, locked], MACHINES)
    assert (locked.seats, hog.seats.total()) == (dict.fromkeys(MACHINES, 1), 8)


def test_a_campaign_stays_where_it_is_and_grows_where_its_corpus_is():
    party = Party(5, MACHINES, frozenset("bc"), Counter(c=4))
    seat([party], MACHINES)
    assert party.seats == {"b": 1, "c": 4}


by_machine = st.dictionaries(st.sampled_from("abcd"), st.integers(0, 6))


@given(st.lists(st.tuples(st.integers(0, 12), by_machine, by_machine), max_size=5), by_machine)
def test_nobody_gets_too_much_and_no_wanted_core_is_idle(claims, machines):
    parties = [Party(granted, wants, seats=Counter(seats)) for granted, wants, seats in claims]
    seat(parties, machines)
    used = sum((party.seats for party in parties), Counter())
    assert used <= Counter(machines)
    for party in parties:
        assert party.seats <= Counter(party.wants)
        assert party.seats.total() <= party.granted
        if party.seats.total() < party.granted:
            assert all(
                used[name] == machines[name] or party.room_on(name) <= 0 for name in machines
            )
