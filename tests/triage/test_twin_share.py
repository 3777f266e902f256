"""How a worker spends the time that it gives to a twin."""

from contextlib import closing

import numpy as np

from kraken_server.ipc.executor import Executor
from kraken_server.ipc.records import BatchResult, ExecMode, Target
from kraken_server.ipc.shared_corpus import SharedCorpus
from kraken_server.worker.loop import JOBS_PER_BATCH
from kraken_server.worker.messages import Start, Update
from kraken_server.worker.sanitizers import SanitizerRunner


def test_its_own_fuzzing_leaves_time_to_replay_new_paths_in_a_repeatable_campaign(build):
    twin = str(build("maze.c", "-fsanitize=address"))
    target = Target(command=[str(build("maze.c"))], twins=[twin], repeatable=True)
    with closing(SharedCorpus()) as corpus, Executor(target, ExecMode.SEED) as executor:
        corpus.append(executor.measure([b"abc"]).finds[0])
        start = Start(target, 0, 1, corpus.descriptor, leased=True, update=Update(1, None))
        runner = SanitizerRunner(start, np.random.default_rng(1), lambda: False, lambda _: None)
        with closing(runner):
            finds = runner.run_after(BatchResult(), [], [0] * JOBS_PER_BATCH, entry_count=1)
    assert finds
    assert runner.quota > 0
