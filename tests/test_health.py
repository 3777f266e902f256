import pytest

from kraken_server.models import Summary, now
from kraken_server.target.run_warnings import INPUT_IGNORED


@pytest.mark.parametrize(
    ("figures", "health"),
    [
        ({"core_seconds": 20, "barren_s": 20}, "growing"),
        ({"core_seconds": 1000, "barren_s": 200}, "growing"),
        ({"core_seconds": 1000, "barren_s": 300}, "saturated"),
        ({"core_seconds": 1e8, "barren_s": 1e5}, "saturated"),
        ({"edges": 9, "edges_total": 9}, "saturated"),
        ({"warnings": [INPUT_IGNORED]}, "unhealthy"),
        ({"error": "It is gone.\nMore."}, "unhealthy"),
    ],
)
def test_a_campaigns_health_follows_its_figures(figures, health):
    assert Summary(id="a", name="a", created_at=now(), **figures).health == health
