import hashlib
from unittest.mock import Mock

import numpy as np

from kraken_server.campaign.manager import Manager
from kraken_server.executor.records import BatchResult, Find, Module
from kraken_server.worker.messages import Report


def report(entries, data, features, regions):
    lists = (np.array(values, np.uint32).tobytes() for values in (features, regions))
    return Report(
        entries,
        BatchResult(1, [Find(data, *lists, cost_ns=1, new_count=len(features))], [], {}, []),
    )


def test_finds_are_sorted_into_new_and_collision():
    journal = Mock()
    manager = Manager([Module(b"id", 0, 10, 0, 4, True, b"/a")], journal, lambda _: None)
    assert manager.receive(report([], b"seed", [8], [0]))
    assert manager.receive(report([0], b"first", [8, 16], [0, 2]))
    assert not manager.receive(report([0], b"collision", [16], [2]))
    assert manager.receive(report([1], b"new count", [17], [2]))

    assert (manager.edges, manager.regions) == (2, 2)
    assert manager.take_new_regions() == [(b"/a", [0, 2])]
    assert manager.take_new_regions() == []
    assert journal.add_input.call_args.args[1:] == (
        b"new count",
        hashlib.sha1(b"first").hexdigest(),
    )
