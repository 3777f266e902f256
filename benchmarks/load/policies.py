"""The processor time that the controller and the scheduler take, as parts of one core."""

import time

import numpy as np

from benchmarks.load.synthetic import BATCH_S, WORKERS
from kraken_server.ipc.protocol import Outcome
from kraken_server.ipc.records import BatchResult, Find
from kraken_server.ipc.shared_corpus import SharedCorpus
from kraken_server.strategy.adaptive import Adaptive
from kraken_server.strategy.controller import Epoch
from kraken_server.strategy.core_sharing import CoreBudget, CoreRequest
from kraken_server.strategy.seed_scheduler import SeedPicker
from kraken_server.worker.loop import JOBS_PER_BATCH

_ROUNDS = 300


def controller_cost() -> float:
    """At its shortest epochs, and with the core budget's review of four campaigns each second."""
    rng = np.random.default_rng(1)
    controller, budget = Adaptive(rng), CoreBudget(WORKERS)
    degree, seconds = controller.begin(WORKERS).degree, 0.0
    start = time.thread_time()
    for _ in range(_ROUNDS):
        degree = controller.decide(Epoch(degree, 0, 1, 0, 1, degree, degree), WORKERS).degree
        curve = controller.speedups()
        request = CoreRequest(degree, 1, [] if curve is None else curve.tolist(), 100, 1000)
        for tick in range(round(controller.epoch_s * 10)):
            for name in "abcd":
                budget.request(name, request, seconds + tick / 10)
        seconds += controller.epoch_s
    return (time.thread_time() - start) / seconds


def scheduler_cost(recorded: list[Find], entries: int) -> float:
    """For one worker of many, while each batch brings four new entries."""
    shared_corpus = SharedCorpus()
    for number in range(entries + 4 * _ROUNDS):
        shared_corpus.append(recorded[number % len(recorded)])
    seed_picker = SeedPicker(shared_corpus, 0, np.random.default_rng(1), without=0)
    seed_picker.pick(entries, JOBS_PER_BATCH, WORKERS)
    result = BatchResult(finds=recorded[:1], outcomes=[Outcome.RAN] * JOBS_PER_BATCH)
    start = time.thread_time()
    for batch in range(_ROUNDS):
        picked = seed_picker.pick(entries + 4 * batch, JOBS_PER_BATCH, WORKERS)
        seed_picker.learn(picked, result, WORKERS)
    spent = time.thread_time() - start
    shared_corpus.close()
    return spent / (_ROUNDS * BATCH_S)
