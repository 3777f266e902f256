"""Runs one machine's worker processes for a build, and passes on what they report.

A worker that is no longer wanted is paused, so that it can be back at once. It is stopped only
after a long pause, to free its memory.
"""

import asyncio
import os
import signal
import socket
import sys
import time
from asyncio.subprocess import Process
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress

import numpy as np
from msgspec.structs import replace

from kraken_server.corpus.corpus import Corpus
from kraken_server.errors import KrakenError
from kraken_server.ipc.coverage_map import ModuleMap
from kraken_server.ipc.records import BatchResult, Target
from kraken_server.models import Outcomes, Worker, WorkerState
from kraken_server.node.run_budget import RunBudget
from kraken_server.node.slot import Slot
from kraken_server.node.spare_worker import take_spare_worker
from kraken_server.util.clock import Stopwatch
from kraken_server.util.framing import frame, read_frame
from kraken_server.util.text import printable
from kraken_server.worker import messages
from kraken_server.worker.messages import Guidance, Observer, Report

_RESTART_DELAYS_S = (0.1, 0.5, 2.0, 5.0)  # After these, a worker that cannot start fails the pool.
_STEADY_S = 10  # A worker that has lived this long is replaced at once.
_START_ALLOWANCE_S = 30  # A new worker may be silent for longer, since many may start at once.
_LONGEST_SILENCE_S = 10
_LONGEST_PAUSE_S = 300
_STOP_LIMIT_S = 5


class WorkerProcess:
    """The pool's end of the socket to one worker process."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self.runs = 0
        self.lease = 0
        self.silent_s = -float(_START_ALLOWANCE_S)
        self.was_stopped = self.is_frozen = False
        self.status: int | None = None

    def stop(self) -> None:
        """Asks the worker to report its last batch and exit."""
        self.was_stopped = True
        self.send(messages.Stop())

    def kill(self) -> None:
        """Drops the connection to a frozen worker, after which its process is killed."""
        self.is_frozen = True
        self._writer.transport.abort()

    def send(self, message: messages.ToWorker) -> None:
        """Sends a message, unless the worker has gone."""
        if not self._writer.is_closing():
            self._writer.write(frame(message))

    async def receive(self) -> messages.ToPool | None:
        """Returns the next message, or None once the worker has gone."""
        if (raw := await read_frame(self._reader)) is None:
            return None
        message: messages.ToPool = messages.decode_for_pool(raw)
        self.silent_s = 0
        return message


async def _start_python(connection: socket.socket, shared_corpus: int) -> Process:
    with connection:
        return await asyncio.create_subprocess_exec(
            # -P keeps the user's working folder off the module path.
            *(sys.executable, "-P", "-m", "kraken_server.worker", str(connection.fileno())),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.DEVNULL,
            pass_fds=(connection.fileno(), shared_corpus),
            start_new_session=True,
        )


@asynccontextmanager
async def start_worker(shared_corpus: int) -> AsyncIterator[WorkerProcess]:
    """Starts a worker that has the shared corpus's descriptor, and ends it afterwards."""
    if spare := take_spare_worker():
        spare.give_corpus(shared_corpus)
        ours = spare.connection
    else:
        ours, theirs = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=ours, limit=1 << 22)
    try:
        process = spare or await _start_python(theirs, shared_corpus)
        worker = WorkerProcess(reader, writer)
        try:
            yield worker
        finally:
            writer.close()  # A worker exits when its socket is closed.
            try:
                await asyncio.wait_for(process.wait(), 0 if worker.is_frozen else _STOP_LIMIT_S)
            except TimeoutError:
                with suppress(ProcessLookupError):
                    process.kill()
            worker.status = await process.wait()
    finally:
        writer.close()


class WorkerPool:
    """Keeps `degree` workers running, and hands each report to the observers and the corpus.

    `on_restart` is told a worker's slot and the cause when a worker or its forkserver is replaced.
    """

    def __init__(
        self,
        target: Target,
        corpus: Corpus,
        *,
        rng: np.random.Generator,
        budget: RunBudget | None,
        observers: Sequence[Observer],
        on_restart: Callable[[int, str], None],
    ) -> None:
        self.target = target
        self.corpus = corpus
        self.rng = rng
        self.budget = budget
        self.guidance: Guidance | None = None
        self.degree = 0
        self._observers = observers
        self._on_restart = on_restart
        self._slots: list[Slot] = []
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._error: BaseException | None = None
        self._stopwatch = Stopwatch()
        self._modules_sent = len(corpus.modules)

    @property
    def active(self) -> list[Slot]:
        """The slots whose workers are not paused."""
        return self._slots[: self.degree]

    @property
    def fuzzing(self) -> int:
        """The number of workers that have started and are not paused."""
        return sum(slot.state is WorkerState.FUZZING for slot in self.active)

    def resize(self, degree: int) -> None:
        """Starts, resumes or pauses workers. The youngest are the first to pause."""
        for slot in self._slots[degree : self.degree]:
            slot.paused_at = time.monotonic()
        self.degree = degree
        self._slots += map(Slot, range(len(self._slots), degree))
        for slot in self.active:
            slot.paused_at = None
            if slot.index not in self._tasks:
                self._tasks[slot.index] = asyncio.create_task(self._keep_filled(slot))
        self._send_update()
        self._renew_leases()

    def guide(self, guidance: Guidance) -> None:
        """Sends tokens and goals to the running workers, and to those that start later."""
        self.guidance = guidance
        self.target = replace(self.target, dictionary=guidance.tokens)
        self._broadcast(guidance)

    def check(self) -> None:
        """Ends frozen and long-paused workers. It raises if workers cannot be kept running."""
        if self._error:
            raise self._error
        passed = self._stopwatch.lap()
        for slot in self._slots:
            if not (worker := slot.worker):
                continue
            worker.silent_s += passed
            if worker.silent_s > _LONGEST_SILENCE_S:
                worker.kill()
            elif slot.paused_at and time.monotonic() - slot.paused_at > _LONGEST_PAUSE_S:
                worker.stop()

    def catch_up(self) -> None:
        """Tells the workers of modules and budgeted runs that have come from other machines."""
        if len(self.corpus.modules) > self._modules_sent:
            self._send_update(self.corpus.modules)
        self._renew_leases()

    def notify(self, report: Report) -> None:
        """Hands a report to the observers. It may also come from another machine."""
        for observer in self._observers:
            observer(report)

    async def close(self) -> None:
        """Stops every worker. Each reports its last batch first."""
        self.resize(0)
        for slot in self._slots:
            if slot.worker:
                slot.worker.stop()
        if tasks := list(self._tasks.values()):
            _, stuck = await asyncio.wait(tasks, timeout=_STOP_LIMIT_S)
            for task in stuck:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def outcomes(self) -> Outcomes:
        """Returns how many runs found something new, something just found, or nothing."""
        runs = sum(slot.runs for slot in self._slots)
        new = sum(slot.new for slot in self._slots)
        collisions = sum(slot.collisions for slot in self._slots)
        return Outcomes(new=new, old=max(0, runs - new - collisions), collisions=collisions)

    def workers(self) -> list[Worker]:
        """Describes the workers for the API."""
        unique: defaultdict[int, dict[str, list[int]]] = defaultdict(dict)
        for module in self.corpus.modules:
            name = printable(os.path.basename(module.path))
            owners = self.corpus.shared.sole_owners(module.first_region, module.region_count)
            for slot, index in owners:
                unique[slot].setdefault(name, []).append(index)
        return [slot.describe(unique[slot.index]) for slot in self._slots]

    async def _keep_filled(self, slot: Slot) -> None:
        deaths = failures = 0
        try:
            while slot.is_wanted:
                started = time.monotonic()
                try:
                    cause = await self._run_worker(slot)
                    failures = 0
                except KrakenError as error:
                    if failures == len(_RESTART_DELAYS_S):
                        raise
                    cause = error.cause
                    failures += 1
                if cause and slot.is_wanted:
                    self._on_restart(slot.index, cause)
                    deaths = 0 if time.monotonic() - started > _STEADY_S else deaths
                    await slot.wait_while_wanted(_RESTART_DELAYS_S[: deaths + 1][-1])
                    deaths += 1
        except Exception as error:
            self._error = error
        finally:
            del self._tasks[slot.index]

    async def _run_worker(self, slot: Slot) -> str | None:
        """Returns why the worker ended, unless it was asked to. It raises if it did no work."""
        error = KrakenError("A worker died as it started.", "Check that the machine has memory.")
        async with start_worker(self.corpus.shared.descriptor) as worker:
            if not slot.is_wanted:
                return None
            slot.worker = worker
            try:
                self._on_start(slot, worker)
                while message := await worker.receive():
                    if isinstance(message, messages.Failed):
                        error = KrakenError(message.cause, message.remedy, message.stderr)
                    else:
                        self._on_message(slot, worker, message)
            finally:
                slot.worker = None
                self._end_lease(worker, 0)
        if worker.was_stopped or not slot.is_wanted:
            return None
        if worker.is_frozen:
            return "The worker froze."
        if worker.runs or worker.status == -signal.SIGKILL:
            return "The worker died."
        raise error

    def _on_start(self, slot: Slot, worker: WorkerProcess) -> None:
        seed, descriptor = int(self.rng.integers(2**63)), self.corpus.shared.descriptor
        is_leased = self.budget is not None
        update = messages.Update(self.degree, self.corpus.modules)
        learnt = self.corpus.learnt
        worker.send(
            messages.Start(self.target, slot.index, seed, descriptor, is_leased, update, learnt)
        )
        if self.guidance:
            worker.send(self.guidance)
        self._renew_leases()

    def _on_message(self, slot: Slot, worker: WorkerProcess, message: messages.ToPool) -> None:
        if isinstance(message, Report):
            self.notify(message)
            slot.record(message, self.corpus.add_finds(message, slot.index))
            worker.runs += message.result.runs
            self._end_lease(worker, message.result.runs)
        elif isinstance(message, messages.Faults):
            self.notify(Report([], BatchResult(faults=message.faults)))
        elif isinstance(message, messages.ModulesLoaded):
            self.corpus.add_modules(message.modules)
            self._send_update(self.corpus.modules)
        elif isinstance(message, messages.Learnt) and slot.index == 0:  # It has run the longest.
            self.corpus.learnt = message
        elif isinstance(message, messages.Restarted):
            self._on_restart(slot.index, "Its forkserver died or froze.")

    def _send_update(self, modules: ModuleMap | None = None) -> None:
        self._modules_sent = len(modules) if modules else self._modules_sent
        self._broadcast(messages.Update(self.degree, modules))

    def _broadcast(self, message: messages.ToWorker) -> None:
        for slot in self._slots:
            if slot.worker:
                slot.worker.send(message)

    def _end_lease(self, worker: WorkerProcess, runs: int) -> None:
        if self.budget:
            self.budget.end_lease(worker.lease, runs)
            worker.lease = 0
            self._renew_leases()

    def _renew_leases(self) -> None:
        if not self.budget:
            return
        for slot in self.active:
            if (worker := slot.worker) and not worker.lease:
                worker.lease = self.budget.lease(self.degree)
                if worker.lease:
                    worker.send(messages.Lease(worker.lease))
