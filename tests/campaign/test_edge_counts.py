"""Counts the inputs that reach each edge."""

from contextlib import closing

import numpy as np
from msgspec.structs import replace

from kraken_server.corpus.edge_counts import EdgeCounts
from kraken_server.ipc.executor import Executor
from kraken_server.ipc.protocol import MAX_REGIONS
from kraken_server.ipc.records import ExecMode, Target
from kraken_server.ipc.shared_corpus import SharedCorpus


def test_an_edge_that_is_in_no_module_changes_no_count(build):
    with Executor(Target(command=[str(build("maze.c"))]), ExecMode.SEED) as executor:
        (find,), modules = executor.measure([b"abc"]).finds, executor.channel.modules

    def count(features):
        with closing(SharedCorpus()) as corpus:
            corpus.append(replace(find, features=features))
            return EdgeCounts(corpus).take(modules, 1, np.zeros(MAX_REGIONS, np.uint8))

    assert count(find.features + np.uint32(1 << 23).tobytes()) == count(find.features) != count(b"")
