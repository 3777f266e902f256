import numpy as np
import pytest

from kraken_server.strategy import annealing


@pytest.mark.parametrize(
    ("counts", "updates", "alpha", "mode"),
    [
        ((1000, 4000, 5000), 1, (0.903191, 1.070415, 1.097336), (0.0999896, 0.400004, 0.500006)),
        ((1000, 4000, 5000), 21, (0.881183, 2.171908, 2.570679), (0.0999619, 0.400012, 0.500026)),
        ((3, 999990, 7), 21, (0.081492, 1.464173, 0.088103), (2.08149e-6, 0.999992, 6.08811e-6)),
        ((0, 1000, 0), 21, (1e-6, 1.250190, 1e-6), (0, 1, 0)),
    ],
)
def test_vectors(counts, updates, alpha, mode):
    counts = np.array(counts, float)
    fitted = annealing.fit(np.ones(3), counts, updates)
    assert fitted == pytest.approx(alpha, abs=1e-6)
    assert annealing.posterior_mode(fitted, counts) == pytest.approx(mode, rel=1e-5)


def test_the_papers_example_follows_from_its_alpha():
    alpha, counts = np.array([0.765361, 1.65205, 1.89488]), np.array([1000.0, 4000, 5000])
    expected = (0.0999634, 0.400013, 0.500024)
    assert annealing.posterior_mode(alpha, counts) == pytest.approx(expected, abs=1e-6)
