import hashlib
from unittest.mock import Mock

import numpy as np

from kraken_server.corpus.corpus import Corpus
from kraken_server.ipc.records import BatchResult, Find, Module
from kraken_server.worker.messages import Report


def report(entries, data, features, regions, **fields):
    lists = (np.array(values, np.uint32).tobytes() for values in (features, regions))
    find = Find(data, *lists, cost_ns=1, new_count=len(features), **fields)
    return Report(entries, BatchResult(1, [find], [], {}, []))


def test_finds_are_sorted_into_new_and_collision():
    recorder = Mock()
    corpus = Corpus([Module(b"id", 0, 10, 0, 4, True, b"/a")], recorder)
    assert corpus.add_finds(report([], b"seed", [8], [0]))
    assert corpus.add_finds(report([0], b"first", [8, 16], [0, 2]))
    assert not corpus.add_finds(report([0], b"collision", [16], [2]))
    assert corpus.add_finds(report([1], b"new count", [17], [2]))

    assert (corpus.edges, corpus.regions) == (2, 2)
    assert corpus.take_new_regions() == [(b"/a", [0, 2])]
    assert corpus.take_new_regions() == []
    assert recorder.add_input.call_args.args[1:] == (
        b"new count",
        hashlib.sha1(b"first").hexdigest(),
    )


def test_an_input_goes_only_when_its_successor_has_a_file_of_its_own():
    stored = {}

    def add_input(name, data, parent, is_find):
        is_new = name not in stored
        stored[name] = data
        return is_new

    recorder = Mock(add_input=add_input, remove_input=stored.pop)
    corpus = Corpus([Module(b"id", 0, 10, 0, 4, True, b"/a")], recorder)
    assert corpus.add_finds(report([], b"seed", [8], [0]))
    assert corpus.add_finds(report([0], b"ab", [16], [0]))
    assert corpus.add_finds(report([0], b"b, at length", [24], [0]))
    assert corpus.add_finds(report([1], b"ab", [24, 16], [0], replaces=2))
    assert corpus.add_finds(report([1], b"a", [16], [0], replaces=1))
    assert set(stored.values()) == {b"seed", b"a", b"b, at length"}
