"""Reads kraken.toml, which lists a project's campaigns and may say how to build their targets.

A campaign has the fields of `POST /campaigns`.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import ValidationError

from kraken_server.errors import KrakenError
from kraken_server.settings import PathName, Request, Settings, explain, map_paths
from kraken_server.util.text import parse_duration, parse_size
from kraken_server.util.toml import read_toml

FILE = "kraken.toml"

# These may also be written as their flags take them: duration = "10m".
_FIELDS_WITH_UNITS: dict[str, tuple[str, Callable[[str], float]]] = {
    "duration": ("duration_s", parse_duration),
    "plateau": ("plateau_s", parse_duration),
    "timeout": ("timeout_s", parse_duration),
    "memory": ("memory_bytes", parse_size),
}
_SHAPE_REMEDY = (
    "Write a table [campaigns.NAME] for each campaign. [defaults] and [build] are optional."
)


class BuildRecipe(Request):
    """The table [build], which says how `kraken build` builds the project."""

    system: Literal["cmake", "meson", "autotools", "make"] | None = None
    command: PathName | None = None  # A shell runs this, in place of a build system's commands.


class TargetRecipe(Request):
    """The fields of a campaign that say how `kraken build` makes its target."""

    harness: PathName | None = None  # a source file
    program: PathName | None = None  # a file that the project's build makes


class Project(NamedTuple):
    """All that kraken.toml says."""

    campaigns: dict[str, Settings]
    build: BuildRecipe | None
    recipes: dict[str, TargetRecipe]  # These are for the campaigns that have one.


def load_project(path: Path) -> dict[str, Settings]:
    """Returns each campaign's settings by its name. Relative paths start at the file's folder."""
    if not (campaigns := read_project(path).campaigns):
        raise KrakenError(f"{path} does not list campaigns.", _SHAPE_REMEDY)
    return campaigns


def read_project(path: Path) -> Project:
    """Reads the whole file, which need not list any campaign."""
    document = read_toml(path, "Run `kraken init`, or put a target's command after `--`.")
    defaults, campaigns = document.pop("defaults", {}), document.pop("campaigns", {})
    build = document.pop("build", None)
    if document:
        raise KrakenError(f"{path} has {', '.join(document)} at its top.", _SHAPE_REMEDY)
    tables = [defaults, build or {}, *campaigns.values()] if isinstance(campaigns, dict) else [0]
    if not all(isinstance(table, dict) for table in tables):
        raise KrakenError(f"{path} does not list campaigns.", _SHAPE_REMEDY)
    with _blaming(f"{path}, [build]:", BuildRecipe):
        project = Project({}, None if build is None else BuildRecipe.model_validate(build), {})
        if project.build and project.build.system and project.build.command:
            raise ValueError("Give `system` or `command`, and not both")
    for name, table in campaigns.items():
        with _blaming(f"{path}, campaign {name}:", Settings):
            if recipe := {key: table.pop(key) for key in TargetRecipe.model_fields if key in table}:
                project.recipes[name] = TargetRecipe.model_validate(recipe)
            if len(recipe) > 1:
                raise ValueError("Give `harness` or `program`, and not both")
            fields = {"name": name} | _parse_units(defaults) | _parse_units(table)
            settings = Settings.model_validate(fields)
            project.campaigns[name] = _make_absolute(settings, path.absolute().parent)
    return project


@contextmanager
def _blaming(place: str, model: type[Request]) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        reasons = " ".join(explain(each["loc"], each, model) for each in error.errors())
        raise KrakenError(place, reasons) from None
    except ValueError as error:
        raise KrakenError(place, f"{error}.") from None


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
