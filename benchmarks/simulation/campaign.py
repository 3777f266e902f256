"""One simulated campaign under a real controller."""

from benchmarks.simulation.world import World
from kraken_server.strategy.controller import Controller, Epoch
from kraken_server.strategy.core_sharing import CoreRequest, CoverageForecast

# Until added workers are under way, and the next epoch can start.
_START_S, _RESUME_S = 1.0, 0.2


class Campaign:
    def __init__(self, world: World, controller: Controller) -> None:
        self._world = world
        self._controller = controller
        self._ceiling = world.scenario.ceiling
        self._forecast = CoverageForecast(0)
        self._speedups: list[float] = []
        self._started = 0  # workers, paused or not
        self._degree = 0
        self._epoch_start = 0.0
        self._epoch_runs = 0.0
        self._lives: list[list[float]] = []  # each worker's runs and seconds, as they were measured
        self.want = controller.begin(self._ceiling).degree
        self.fuzzing = 0
        self.time = self.useful_runs = self.core_seconds = 0.0

    @property
    def coverage(self) -> int:
        return self._world.coverage(self.useful_runs)

    @property
    def next_event(self) -> float:
        is_waiting = self.time < self._epoch_start
        return self._epoch_start + (0 if is_waiting else self._controller.epoch_s)

    def core_request(self) -> CoreRequest:
        return CoreRequest(
            self.want, 1, self._speedups, self._forecast.edges_per_log_effort, self._forecast.effort
        )

    def set_degree(self, degree: int) -> None:
        if degree != self._degree:
            self._epoch_start = self.time + (_START_S if degree > self._started else _RESUME_S)
            self._epoch_runs = 0
            self._started = max(self._started, degree)
            self._degree, self.fuzzing = degree, min(self.fuzzing, degree)

    def advance(self, until: float) -> None:
        while self.time < until:
            event = self.next_event
            end = min(until, event)
            seconds = end - self.time
            runs = self._world.speed(self.fuzzing, self.time) * seconds
            if self.time >= self._epoch_start:
                self._epoch_runs += runs
            self.useful_runs += runs * self._world.useful_part(self.fuzzing)
            self.core_seconds += self._degree * seconds
            effort = seconds * CoreRequest(0, speedups=self._speedups).speedup(self.fuzzing)
            self._forecast.record(effort, self.coverage)
            self.time = end
            if end == self._epoch_start:
                self.fuzzing = self._degree
            elif end == event:
                self._end_epoch()

    def _end_epoch(self) -> None:
        degree, seconds = self._degree, self.time - self._epoch_start
        runs, self._epoch_runs, self._epoch_start = self._epoch_runs, 0, self.time
        if not degree:
            return
        runs *= self._world.misreading(degree, seconds)
        collisions = round(runs * (1 - self._world.useful_part(degree)))
        self._lives = self._lives[:degree] + [[0, 0] for _ in range(len(self._lives), degree)]
        for life in self._lives:
            life[0] += runs / degree
            life[1] += seconds
        speed = sum(done / lived for done, lived in self._lives)
        epoch = Epoch(degree, 0, round(runs) - collisions, collisions, speed, runs / seconds)
        self.want = self._controller.decide(epoch, self._ceiling).degree
        curve = self._controller.speedups()
        self._speedups = [] if curve is None else curve.tolist()
