import pytest

from kraken_server.daemon.cores import split_cores


@pytest.mark.parametrize(
    ("cores", "limits", "shares"),
    [(8, (8, 8), (4, 4)), (8, (8, 1), (7, 1)), (5, (9, 9), (3, 2)), (2, (2, 2, 2), (1, 1, 1))],
)
def test_split(cores, limits, shares):
    names = "abc"[: len(limits)]
    expected = dict(zip(names, shares, strict=True))
    assert split_cores(cores, dict(zip(names, limits, strict=True))) == expected
