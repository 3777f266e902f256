import pytest

from kraken_server.util.text import parse_duration, parse_size


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90", 90),
        ("250ms", 0.25),
        ("10 min", 600),
        ("1h30m", 5400),
        ("1:30:00", 5400),
        ("1 week, 1 Day", 691200),
    ],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    ("text", "size"), [("512M", 512 << 20), ("1.5 GiB", 3 << 29), ("7", 7), ("2 kilobytes", 2048)]
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("parse", [parse_duration, parse_size])
@pytest.mark.parametrize("text", ["", "-1", "5 parsecs", "nan", "1,5m"])
def test_nonsense_is_refused(parse, text):
    with pytest.raises(ValueError, match="write it like"):
        parse(text)
