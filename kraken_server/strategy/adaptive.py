"""The default controller, which adds workers while each adds a tenth of a lone worker's speed.

Runs per second show every kind of contention, but they swing with the inputs being fuzzed.
Processor time is steady, and no worker adds speed without using some. So a scaling curve is learnt
from each of the two, and the lower curve counts.
"""

import math
from collections import deque
from collections.abc import Callable

import numpy as np

from kraken_server.strategy.ant_colony import Floats
from kraken_server.strategy.controller import Decision, Epoch

_LEAST_NOISE = 0.02  # Noise is the standard deviation of the logarithm of throughput.
_TRACKING = 0.4  # This part of each prediction error is put down to a drift in the base speed.
_REGIME_CHANGE = 16  # A squared error of this many variances means that conditions have changed.

LEAST_GAIN = 0.1  # A worker must add this part of a lone worker's speed.
_DRAWS = 16  # One draw would be Thompson sampling. The mean of several wanders less.
_RETENTION = 0.985  # This part of the evidence is kept at each epoch.

# Most targets scale, so the first epochs leap toward the ceiling, and the next few may double.
_LEAPS, _LEAP, _BOLD_EPOCHS = 2, 4, 6

# Epochs are as short as the noise allows.
_SHORTEST_EPOCH_S, _LONGEST_EPOCH_S = 1.5, 20.0
_WANTED_NOISE = 0.06
_EPOCH_STEP = 1.15

# Nothing is learnt while the number of workers stays the same. So if none of this many recent
# epochs had fewer workers, or none had more, the controller tries that.
_RECENT_EPOCHS = 64
# It tries fewer workers sooner, and more often, if they are seen to wait for a lock or a processor.
_EPOCHS_IF_WAITING, _EPOCHS_IF_BUSY = 2, 16
_TRIES_IF_WAITING = 3
_BUSY = 0.85  # Workers count as busy if each uses this part of a processor.
_CPU_NOISE = 0.04


def _scalability(degrees: Floats, contention: float, crosstalk: float = 0) -> Floats:
    """Returns the speed-ups that the Universal Scalability Law predicts."""
    return degrees / (1 + contention * (degrees - 1) + crosstalk * degrees * (degrees - 1))


def _families(ceiling: int) -> list[list[Floats]]:
    """Returns the candidate curves: those that level off, that peak, and that have a knee."""
    degrees = np.arange(1.0, ceiling + 1)
    contentions = (0, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.4)
    peaks = np.geomspace(2, 2 * ceiling, 16)
    return [
        [_scalability(degrees, contention) for contention in contentions],
        [_scalability(degrees, c, (1 - c) / peak**2) for c in contentions for peak in peaks],
        [
            _scalability(np.minimum(degrees, knee), c) * np.maximum(degrees / knee, 1) ** slope
            for c in (0, 0.01, 0.05, 0.2)
            for knee in np.geomspace(1, ceiling, 25)[:-1]
            for slope in (-0.4, 0, 0.3)
        ],
    ]


class ScalingModel:
    """Learns how a target's speed grows with its workers, from throughput alone.

    It weighs a few hundred candidate curves. Each follows its own drifting base speed, so only
    changes that come with a change in the number of workers tell them apart. A curve's first
    element is the speed-up with one worker, which is 1.
    """

    def __init__(self, ceiling: int, noise: float = 0.15) -> None:
        families = _families(ceiling)
        self._curves = np.concatenate(families)
        self._prior = np.concatenate([np.full(len(f), 1 / 3 / len(f)) for f in families])
        self._weights = self._prior
        self._evidence = np.zeros(len(self._curves))
        self._bases: Floats | None = None
        self._variance = noise**2

    @property
    def noise(self) -> float:
        """The estimated standard deviation of the logarithm of throughput."""
        return math.sqrt(self._variance)

    def observe(self, degree: int, throughput: float, retention: float) -> bool:
        """Learns from one measurement, and returns true if no curve explains it.

        Earlier evidence is first scaled by `retention`.
        """
        bases = math.log(throughput) - np.log(self._curves[:, degree - 1])
        if self._bases is None:
            self._bases = bases
            return False
        surprises = bases - self._bases
        # Errors follow Student's t with four degrees of freedom, so one outlier decides nothing.
        misfits = 2.5 * np.log1p(surprises**2 / (4 * self._variance))
        self._weigh(retention * self._evidence - misfits)
        error = float(self._weights @ surprises**2)
        if changed := error > _REGIME_CHANGE * self._variance:
            self._weigh(self._evidence / 4)
        self._bases = bases if changed else self._bases + _TRACKING * surprises
        self._variance = 0.9 * self._variance + 0.1 * min(error, 9 * self._variance)
        self._variance = max(self._variance, _LEAST_NOISE**2)
        return changed

    def mean(self) -> Floats:
        """Returns the weighted mean of the candidate curves."""
        curve: Floats = self._weights @ self._curves
        return curve

    def sample(self, rng: np.random.Generator, count: int) -> Floats:
        """Returns the mean of `count` curves, each drawn at random by its weight."""
        totals = self._weights.cumsum()
        curve: Floats = self._curves[totals.searchsorted(rng.random(count) * totals[-1])].mean(0)
        return curve

    def _weigh(self, evidence: Floats) -> None:
        self._evidence = evidence
        weights = self._prior * np.exp(evidence - evidence.max())
        self._weights = weights / weights.sum()


class Adaptive:
    """A controller that learns the target's scaling curve, and picks the best point on it."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.epoch_s = _SHORTEST_EPOCH_S
        self._rng = rng
        self._ceiling = 1
        self._by_speed = self._by_cpu = ScalingModel(1)
        self._recent: deque[Epoch] = deque(maxlen=_RECENT_EPOCHS)
        self._epochs = 0

    def speedups(self) -> Floats | None:
        """Returns the estimated speed-up with 1, 2, ... workers, once there is a measurement."""
        return self._lower_curve(ScalingModel.mean) if self._epochs else None

    def begin(self, ceiling: int) -> Decision:
        """Starts with two workers, if two are allowed."""
        if ceiling == 1:
            return Decision(1, "one core is allowed")
        return Decision(2, "starting with two workers, to learn how the target scales")

    def decide(self, epoch: Epoch, ceiling: int) -> Decision:
        """Learns from the epoch, and takes a limited step toward the best number of workers."""
        degree = epoch.degree
        if ceiling == 1:
            return self.begin(ceiling)
        if not epoch.throughput or degree > ceiling:
            return Decision(min(degree, ceiling), "nothing was measured")
        has_changed = self._learn(epoch, ceiling)
        if self._epochs <= _LEAPS and degree < ceiling:
            more = min(ceiling, degree * _LEAP)
            return Decision(more, "trying more workers, as most targets scale")

        curve = self._lower_curve(lambda model: model.sample(self._rng, _DRAWS))
        best = 1 + int(np.argmax(curve - LEAST_GAIN * np.arange(ceiling)))
        step = degree if self._epochs <= _BOLD_EPOCHS else math.ceil(degree / 4)
        choice = max(degree - min(step, max(1, degree // 2)), min(best, degree + step))
        if choice == degree and (probe := self._probe(degree, ceiling)):
            cause = "the speed has changed; " if has_changed else ""
            return Decision(probe.degree, cause + probe.reason)
        return Decision(choice, _explain(curve, degree, choice))

    def _lower_curve(self, curve_of: Callable[[ScalingModel], Floats]) -> Floats:
        curve = curve_of(self._by_speed)
        return np.minimum(curve, curve_of(self._by_cpu)) if self._recent[-1].cpus else curve

    def _observe(self, epoch: Epoch) -> bool:
        """Returns true if the machine or the target has changed."""
        surprised = self._by_speed.observe(epoch.degree, epoch.throughput, _RETENTION)
        if not epoch.cpus:
            return surprised
        return self._by_cpu.observe(epoch.degree, epoch.cpus, _RETENTION)

    def _learn(self, epoch: Epoch, ceiling: int) -> bool:
        if ceiling != self._ceiling:
            self._ceiling, self._epochs = ceiling, 0
            self._by_speed, self._by_cpu = ScalingModel(ceiling), ScalingModel(ceiling, _CPU_NOISE)
            for past in self._recent:
                if past.degree <= ceiling:
                    self._observe(past)
        self._epochs += 1
        if has_changed := self._observe(epoch):
            self._recent.clear()
        self._recent.append(epoch)
        if self._epochs > 2 * _BOLD_EPOCHS:
            self.epoch_s *= _EPOCH_STEP ** (1 if self._by_speed.noise > _WANTED_NOISE else -1)
            self.epoch_s = min(max(self.epoch_s, _SHORTEST_EPOCH_S), _LONGEST_EPOCH_S)
        return has_changed

    def _probe(self, degree: int, ceiling: int) -> Decision | None:
        is_busy = self._recent[-1].cpus >= _BUSY * degree
        if len(self._recent) < (_EPOCHS_IF_BUSY if is_busy else _EPOCHS_IF_WAITING):
            return None
        tried = [past.degree for past in self._recent]
        step = math.ceil(degree / 4)
        tries = 1 if is_busy else _TRIES_IF_WAITING
        if degree > 1 and sum(past < degree for past in tried) < tries:
            return Decision(degree - step, "checking whether fewer workers would do as well")
        if degree < ceiling and max(tried) <= degree:
            return Decision(min(ceiling, degree + step), "checking whether more workers would help")
        return None


def _explain(curve: Floats, degree: int, choice: int) -> str:
    now, then = curve[degree - 1], curve[choice - 1]
    if choice == degree:
        return f"{degree} is the best number, at about {now:.1f}x the speed of one worker"
    speeds = f"{choice} should run at {then:.1f}x the speed of one, and {degree} at {now:.1f}x"
    return f"{'more workers help' if choice > degree else 'the last workers add little'}: {speeds}"
