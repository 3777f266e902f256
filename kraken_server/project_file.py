"""Reads kraken.toml, which lists a project's campaigns with the fields of `POST /campaigns`."""

import os
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from kraken_server.errors import KrakenError
from kraken_server.settings import Settings, explain, map_paths
from kraken_server.util.text import decode_text, parse_duration, parse_size

FILE = "kraken.toml"

# These may also be written as their flags take them: duration = "10m".
_FIELDS_WITH_UNITS: dict[str, tuple[str, Callable[[str], float]]] = {
    "duration": ("duration_s", parse_duration),
    "plateau": ("plateau_s", parse_duration),
    "timeout": ("timeout_s", parse_duration),
    "memory": ("memory_bytes", parse_size),
}
_SHAPE_REMEDY = "Write a table [campaigns.NAME] for each campaign. [defaults] is optional."


def load_project(path: Path) -> dict[str, Settings]:
    """Returns each campaign's settings by its name. Relative paths start at the file's folder."""
    document = _read(path)
    defaults, campaigns = document.pop("defaults", {}), document.pop("campaigns", {})
    if document:
        raise KrakenError(f"{path} has {', '.join(document)} at its top.", _SHAPE_REMEDY)
    tables = [defaults, *campaigns.values()] if campaigns and isinstance(campaigns, dict) else [0]
    if not all(isinstance(table, dict) for table in tables):
        raise KrakenError(f"{path} does not list campaigns.", _SHAPE_REMEDY)
    found = {}
    for name, table in campaigns.items():
        try:
            fields = {"name": name} | _parse_units(defaults) | _parse_units(table)
            found[name] = _make_absolute(Settings.model_validate(fields), path.absolute().parent)
        except ValidationError as error:
            reasons = " ".join(explain(each["loc"], each) for each in error.errors())
            raise KrakenError(f"{path}, campaign {name}:", reasons) from None
        except ValueError as error:
            raise KrakenError(f"{path}, campaign {name}:", f"{error}.") from None
    return found


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(decode_text(path.read_bytes()))
    except OSError as error:
        remedy = "Write one, or put a target's command after `--`."
        raise KrakenError(f"Cannot read {path}: {error.strerror}.", remedy) from None
    except UnicodeDecodeError:
        raise KrakenError(f"{path} is not UTF-8.", "Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise KrakenError(f"{path} is not valid TOML:", f"{error}.") from None


def _parse_units(table: dict[str, Any]) -> dict[str, Any]:
    fields = dict(table)
    if isinstance(fields.get("max_len"), str):
        fields["max_len"] = parse_size(fields["max_len"])
    for key, (field, parse) in _FIELDS_WITH_UNITS.items():
        if key in fields:
            fields[field] = parse(str(fields.pop(key)))
    return fields


def _make_absolute(settings: Settings, folder: Path) -> Settings:
    def place(path: str, _: object) -> str:
        # A file that was written on Windows may have backslashes in its paths.
        spelt = path if (folder / path).exists() else path.replace("\\", "/")
        return os.path.normpath(folder / spelt)

    return map_paths(settings, place)
