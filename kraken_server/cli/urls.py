"""Reads the links that users copy from the dashboard or the API."""

import re
from typing import NamedTuple

from kraken_server.errors import KrakenError

_LINK = re.compile(
    r"(https?://[^#?]+?)(?:/?(?:#|api/v1)(?:/campaigns/(\w+))?(?:/bugs/(\w+))?(?:/[a-z]*)?)?/?(?:\?.*)?"
)


class Address(NamedTuple):
    """The daemon, campaign and bug that a link to the API or to the dashboard names."""

    daemon: str
    campaign: str | None
    bug: str | None


def is_link(word: str) -> bool:
    """Says whether an argument is a URL and not a path."""
    return word.startswith(("http://", "https://"))


def parse_link(link: str) -> Address:
    """Splits a link into its parts, or raises an error if it is not one of Kraken's."""
    match = _LINK.fullmatch(link)
    if not match:
        raise KrakenError(f"{link} is not a link to Kraken.", "Copy it from the dashboard.")
    return Address(*match.groups())
