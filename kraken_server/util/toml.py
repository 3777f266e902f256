"""Reads a user's TOML file."""

import tomllib
from pathlib import Path
from typing import Any

from kraken_server.errors import KrakenError
from kraken_server.util.text import decode_text


def read_toml(path: Path, remedy: str) -> dict[str, Any]:
    """Returns a file's tables. `remedy` says what to do if it cannot be read."""
    try:
        return tomllib.loads(decode_text(path.read_bytes()))
    except OSError as error:
        raise KrakenError(f"Cannot read {path}: {error.strerror}.", remedy) from None
    except UnicodeDecodeError:
        raise KrakenError(f"{path} is not UTF-8.", "Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise KrakenError(f"{path} is not valid TOML:", f"{error}.") from None
