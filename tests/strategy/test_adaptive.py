import numpy as np
import pytest

from benchmarks.simulation import experiments
from benchmarks.simulation.world import SCENARIOS, Law
from kraken_server.strategy.adaptive import Adaptive, ScalingModel
from kraken_server.strategy.controller import Epoch


def test_the_model_on_a_known_curve():
    model = ScalingModel(64)
    for degree in (2, 4, 8, 16, 8, 12):
        model.observe(degree, 1000 * Law(0.03, 0.0097)(degree, 0), retention=0.97)
    curve = model.mean()
    assert curve[[3, 7, 15]] == pytest.approx([3.037669, 4.136377, 4.360397], abs=1e-6)
    assert np.argmax(curve - 0.1 * np.arange(64)) + 1 == 9
    assert model.noise == pytest.approx(0.144864, abs=1e-6)


class Drive:
    def __init__(self, ceiling):
        self.controller = Adaptive(np.random.default_rng(1))
        self.ceiling = ceiling
        self._noise = np.random.default_rng(2)
        self._degree = self.controller.begin(ceiling).degree

    def run(self, speedup, epochs=100):
        """The degrees of the second half."""
        degrees = []
        for _ in range(epochs):
            throughput = 1000 * speedup(self._degree) * self._noise.lognormal(0, 0.03)
            decision = self.controller.decide(
                Epoch(self._degree, 0, 1, 0, 1, throughput), self.ceiling
            )
            assert decision.reason
            self._degree = decision.degree
            degrees.append(self._degree)
        return degrees[epochs // 2 :]


@pytest.mark.parametrize(
    ("ceiling", "useful", "wanted"), [(12, 2, {2, 3}), (12, 1, {1}), (2, 1, {1}), (2, 2, {2})]
)
def test_it_settles_where_more_workers_stop_helping(ceiling, useful, wanted):
    degrees = Drive(ceiling).run(lambda degree: min(degree, useful))
    assert np.isin(degrees, list(wanted)).mean() >= 0.9


def test_processor_time_shows_a_limit_that_noisy_speeds_hide():
    controller, noise = Adaptive(np.random.default_rng(1)), np.random.default_rng(2)
    degrees = [controller.begin(12).degree]
    for _ in range(40):
        cpus = min(degrees[-1], 2) * noise.lognormal(0, 0.02)
        epoch = Epoch(degrees[-1], 0, 1, 0, 1, cpus * noise.lognormal(0, 0.4), cpus)
        degrees.append(controller.decide(epoch, 12).degree)
    assert np.isin(degrees[10:], [2, 3]).mean() >= 0.9


def test_it_follows_a_neighbour_that_comes_and_goes():
    drive = Drive(16)
    assert np.median(drive.run(lambda degree: degree)) == 16
    assert np.median(drive.run(lambda degree: min(degree, 4))) in (4, 5)
    assert np.median(drive.run(lambda degree: degree, epochs=300)) == 16


def test_it_follows_a_new_ceiling():
    drive = Drive(4)
    drive.run(lambda degree: degree)
    for drive.ceiling in (32, 3):
        assert max(drive.run(lambda degree: degree)) == drive.ceiling


def test_it_holds_when_nothing_ran():
    assert Adaptive(np.random.default_rng(1)).decide(Epoch(3, 0, 0, 0, 0, 0), 8).degree == 3


def test_simulated_campaigns_ramp_up_quickly_and_find_the_peak():
    assert experiments.ramp(SCENARIOS["linear"], Adaptive, seed=1) < 30
    coverage, cores = experiments.alone(SCENARIOS["peak10"], Adaptive, seed=1)
    assert coverage > 0.95 * experiments.best_fixed(SCENARIOS["peak10"], seed=1)
    assert 5 < cores < 14
