"""The settings that a user can give a campaign. `POST /campaigns` takes exactly these."""

import os
import re
from collections.abc import Callable, Container, Mapping, Sequence
from difflib import get_close_matches
from enum import Enum, StrEnum, auto
from itertools import islice
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, FailFast, Field, model_validator

from kraken_server.errors import KrakenError, concerning
from kraken_server.languages.python import script_index
from kraken_server.util.text import is_utf8, printable


class Runner(StrEnum):
    """How the target gets from one run to the next. `auto` chooses for the target."""

    AUTO = "auto"
    HARNESS = "harness"
    REWIND = "rewind"
    FORK = "fork"
    AFL = "afl"


class Parallelism(StrEnum):
    """How the number of workers is chosen."""

    ADAPTIVE = "adaptive"
    ANNEALING = "annealing"
    FIXED = "fixed"


class PathKind(Enum):
    """Marks a field of `Settings` as holding paths, and says what they name."""

    TARGET = auto()  # only the first word of the command
    SCRIPT = auto()  # the script in a command that starts with Python's interpreter
    TWIN = auto()  # a sanitized build
    SEEDS = auto()
    DICTIONARY = auto()
    SOURCE_ROOT = auto()
    WORKING_FOLDER = auto()
    WRITABLE = auto()


def _check_word(word: str) -> str:
    if "\0" in word:
        raise ValueError("must not contain a NUL character")
    if not is_utf8(word):
        raise ValueError("must be valid UTF-8")
    return word


def _check_token(token: str) -> str:
    if len(token.encode()) > LONGEST_TOKEN:
        raise ValueError(f"must be at most {LONGEST_TOKEN} bytes long")
    return token


def _check_socket(text: str) -> str:
    kind, _, place = (part.strip() for part in text.partition(":"))
    kind = kind.lower()
    if kind in ("tcp", "udp") and re.fullmatch(r"[0-9]{1,5}", place) and 0 < int(place) < 1 << 16:
        return f"{kind}:{int(place)}"
    if kind == "unix" and 0 < len(place.encode()) <= _LONGEST_SOCKET_PATH:
        return f"unix:{place}"
    if kind == "auto" and not place:
        return kind
    raise ValueError(
        "must be tcp:PORT, udp:PORT, unix:PATH or auto, with no host. A port is from 1 to 65535, "
        f"and a path has at most {_LONGEST_SOCKET_PATH} bytes"
    )


DEFAULT_PROJECT = "default"  # the project of a pushed build that names none
LONGEST_TOKEN = 255
LONGEST_DIFF = 16 << 20  # characters
MOST_ITEMS = 10_000  # the longest list of paths or tokens
_MOST_UNKNOWN_FIELDS = 20  # the most that one error message names
_LONGEST_SHOWN_NAME = 100
_LONGEST_SOCKET_PATH = 108

T = TypeVar("T")
# Checking stops at the first bad item, since each error takes a thousand times the item's size.
Items = Annotated[list[T], FailFast()]

IS_WORD = AfterValidator(_check_word)
Word = Annotated[str, IS_WORD]
PathName = Annotated[str, Field(min_length=1), IS_WORD]
Label = Annotated[str, Field(min_length=1, max_length=100), IS_WORD]
Token = Annotated[str, Field(min_length=1), AfterValidator(_check_token)]
VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class Request(BaseModel):
    """The base of the models that users send. They are strict, and refuse unknown fields."""

    model_config = ConfigDict(
        defer_build=True, frozen=True, extra="forbid", allow_inf_nan=False, strict=True
    )

    @model_validator(mode="before")
    @classmethod
    def _limit_unknown_fields(cls, data: Any) -> Any:
        """Keeps only a few unknown fields, with short names, so that the refusal is cheap."""
        fields = cls.model_fields
        if not isinstance(data, dict) or data.keys() <= fields.keys():
            return data
        unknown = islice((name for name in data if name not in fields), _MOST_UNKNOWN_FIELDS)
        known = {name: data[name] for name in fields if name in data}
        return known | {str(name)[:_LONGEST_SHOWN_NAME]: None for name in unknown}

    def given(self) -> dict[str, Any]:
        """Returns the fields that were given, and not those left at their defaults."""
        return {name: getattr(self, name) for name in self.model_fields_set}


def example(**fields: Any) -> ConfigDict:
    """Returns the model configuration that shows these fields as an example in the API's docs."""
    return ConfigDict(json_schema_extra={"examples": [fields]})


class Controls(Request):
    """The settings that can be changed while a campaign runs."""

    model_config = example(max_cores=4, labels=["nightly"])

    name: Word | None = Field(
        None, max_length=200, description="The campaign's name. By default, the target's file name."
    )
    labels: Items[Label] = Field([], max_length=50, description="Words to find the campaign by.")
    duration_s: float | None = Field(None, gt=0, description="Stop after this long.")
    max_cores: int | None = Field(
        None, ge=1, le=4096, description="The most workers to run. By default, one per core."
    )
    weight: float = Field(
        1, ge=0.001, le=1000, description="What its coverage is worth when campaigns share cores."
    )
    parallelism: Parallelism = Field(
        Parallelism.ADAPTIVE, strict=False, description="How the number of workers is chosen."
    )
    plateau_s: float | None = Field(
        None, gt=0, description="Stop after fuzzing for this long without reaching a new edge."
    )
    ignore_frames: Items[Word] = Field(
        [],
        description="Functions or files that are never to blame for a bug. * is a wildcard.",
    )
    split_functions: Items[Word] = Field(
        [], description="Functions or files in which each line that fails is a bug of its own."
    )


class Settings(Controls):
    """All the settings of a campaign: its target, its inputs, its limits and its sandbox."""

    model_config = example(command=["/work/fuzz_parser"], seeds=["/work/seeds"], duration_s=3600)

    command: Annotated[Items[Word], PathKind.TARGET] = Field(
        min_length=1,
        description="The target and its arguments. @@ stands for the input file; without it, "
        "a program reads its input from stdin.",
    )
    seeds: Annotated[Items[PathName], PathKind.SEEDS] = Field(
        [], max_length=MOST_ITEMS, description="Files, folders or archives of example inputs."
    )
    dictionaries: Annotated[Items[PathName], PathKind.DICTIONARY] = Field(
        [],
        max_length=MOST_ITEMS,
        description="Dictionary files or folders, in the format of AFL++ and libFuzzer.",
    )
    tokens: Items[Token] = Field([], max_length=MOST_ITEMS, description="Dictionary tokens.")
    sanitized: Annotated[Items[PathName], PathKind.TWIN] = Field(
        [],
        max_length=8,
        description="Builds of the same target with sanitizers. New inputs are replayed on them.",
    )
    source_root: Annotated[PathName | None, PathKind.SOURCE_ROOT] = Field(
        None, description="The folder of the target's source. By default, its repository."
    )
    project: Label | None = Field(
        None,
        description="The campaign's project. In it, names are unique and shared bugs are linked.",
    )
    revision: Annotated[str, Field(max_length=200), IS_WORD] | None = Field(
        None, description="The revision of the source that the target was built from."
    )
    diff: Annotated[str, Field(max_length=LONGEST_DIFF), IS_WORD] | None = Field(
        None,
        description="The text of a patch that leads to this build. Fuzzing is steered toward its "
        "lines, and says which of them were reached.",
    )
    execs: int | None = Field(None, ge=1, lt=2**63, description="Stop after this many runs.")
    until_bug: bool = Field(False, description="Stop at the first open bug that is hit.")
    seed: int | None = Field(
        None,
        ge=0,
        lt=2**64,
        description="The random seed. With a number of runs and one core, results repeat exactly.",
    )
    timeout_s: float | None = Field(
        None,
        ge=0.001,
        le=3600,
        description="A run that takes longer is a hang. By default, slow runs are cut short at a "
        "calibrated limit and a hang is 1 second.",
    )
    memory_bytes: int = Field(
        2 << 30,
        ge=8 << 20,
        lt=2**63,
        description="A run with more resident memory is a bug. By default, 2 GiB.",
    )
    max_len: int | None = Field(
        None, ge=1, le=1 << 20, description="The longest input, in bytes. By default, 1 MiB."
    )
    leaks: bool = Field(True, description="Look for memory leaks, in builds that can detect them.")
    cwd: Annotated[PathName | None, PathKind.WORKING_FOLDER] = Field(
        None, description="The folder to run the target in. By default, its scratch folder."
    )
    extension: str | None = Field(
        None,
        pattern=r"^[A-Za-z0-9_.+-]{0,32}$",
        description="The extension of the input file @@. By default, the one that all seeds have.",
    )
    runner: Runner = Field(
        Runner.AUTO, strict=False, description="How the target is run on inputs."
    )
    pinning: bool = Field(
        True, description="Give every run the same time of day and the same random bytes."
    )
    environment: Annotated[dict[VariableName, Word], FailFast()] = Field(
        {}, max_length=200, description="Environment variables to give the target."
    )
    writable: Annotated[Items[PathName], PathKind.WRITABLE] = Field(
        [], max_length=100, description="Where the target may write, besides its scratch folder."
    )
    network: bool = Field(False, description="Let the target open sockets.")
    confinement: bool = Field(True, description="Sandbox the target, or it has all of your rights.")
    isolated: bool = Field(
        False,
        description="Let the target read only its uploads and the system's files. It is always "
        "set for an operator of only some projects.",
    )
    fuzz_options: bool = Field(
        False, description="Find the target's command-line options, and fuzz them with its input."
    )
    skip_options: Items[Label] = Field(
        [], max_length=1000, description="Options or subcommands that must never be added."
    )
    socket: Annotated[Word, AfterValidator(_check_socket)] | None = Field(
        None,
        description="Fuzz a server through this socket: tcp:PORT, udp:PORT, unix:PATH, or auto if "
        "it has only one. The socket is emulated, and no port is opened.",
        examples=["tcp:8080"],
    )

    def is_like(self, other: "Settings") -> bool:
        """Tells whether the settings are equal, ignoring `revision` and the loss of a `diff`."""
        ignored = {"revision", "diff"} if self.diff is None else {"revision"}
        return self.model_dump(exclude=ignored) == other.model_dump(exclude=ignored)

    @property
    def title(self) -> str:
        """The campaign's name, or else the file name of the target or of its Python script."""
        target = self.command[script_index(self.command) or 0]
        return self.name or printable(os.path.basename(target))

    @property
    def is_repeatable(self) -> bool:
        """Whether the campaign repeats exactly: it has a seed, a number of runs and one core."""
        return self.seed is not None and self.execs is not None and self.max_cores == 1


_PATH_FIELDS = {
    name: mark
    for name, field in Settings.model_fields.items()
    for mark in field.metadata
    if isinstance(mark, PathKind)
}


def map_paths(settings: Settings, change: Callable[[str, PathKind], str]) -> Settings:
    """Returns a copy in which each path is what `change` makes of it and its kind."""
    update: dict[str, Any] = {}
    for name, kind in _PATH_FIELDS.items():
        if not (value := getattr(settings, name)):
            continue  # A field that was not given must not count as given afterwards.
        with concerning(name):
            if isinstance(value, str):
                update[name] = change(value, kind)
            elif kind is PathKind.TARGET:
                update[name] = [change(value[0], kind), *value[1:]]
                if not settings.cwd and (index := script_index(value)):
                    update[name][index] = change(value[index], PathKind.SCRIPT)
            else:
                update[name] = [change(path, kind) for path in value]
    return settings.model_copy(update=update)


def paths_in(settings: Settings, *kinds: PathKind) -> list[str]:
    """Lists the paths of those kinds, or of every kind if none is named."""
    found = []

    def note(path: str, kind: PathKind) -> str:
        if kind in kinds or not kinds:
            found.append(path)
        return path

    map_paths(settings, note)
    return found


def check_skip_options(settings: Settings, given: Container[str]) -> None:
    """Refuses options to skip if none are fuzzed. `given` has the fields that the user gave.

    A list that a campaign has kept is allowed, so that it applies if the flag is turned on again.
    """
    if "skip_options" in given and settings.skip_options and not settings.fuzz_options:
        cause = "There are options to skip, but options are not being fuzzed."
        with concerning("skip_options"):
            raise KrakenError(cause, "Turn on --fuzz-options (fuzz_options), or skip none.")


def absolute(path: str) -> str:
    """Resolves a path against the current folder, and refuses one that settings cannot hold."""
    if not is_utf8(path := os.path.abspath(path)):
        cause = f"The path {printable(path)} is not valid UTF-8."
        raise KrakenError(cause, "Rename the file or the folder.")
    return path


class MoreSeeds(Request):
    """A request to add seeds to a campaign."""

    model_config = example(seeds=["/work/more-seeds"])

    seeds: Items[PathName] = Field(min_length=1, max_length=MOST_ITEMS)


class NewTrials(Request):
    """A request to run some inputs on a campaign's build."""

    model_config = example(inputs=["/work/new-seed"], line="parser.c:120")

    inputs: Items[PathName] = Field(min_length=1, max_length=MOST_ITEMS)
    line: PathName | None = Field(None, description="The line that they should reach, as FILE:N.")
    add: bool = Field(False, description="Whether to keep the useful ones as seeds.")


class MoreTokens(Request):
    """A request to add dictionary tokens to a campaign."""

    model_config = example(tokens=["<!DOCTYPE"])

    tokens: Items[Token] = Field([], max_length=MOST_ITEMS)
    dictionaries: Items[PathName] = Field([], max_length=MOST_ITEMS)


# This says what a value must be, by the type of pydantic's error.
_RULES = {
    "missing": "must be given",
    "string_too_short": "must not be empty",
    "string_too_long": "must have at most {max_length:,} characters",
    "string_pattern_mismatch": "has characters that are not allowed, or too many or too few",
    "too_short": "must not be empty",
    "too_long": "must have at most {max_length:,} items",
    "greater_than": "must be more than {gt:,g}",
    "greater_than_equal": "must be at least {ge:,}",
    "less_than": "must be less than {lt:,}",
    "less_than_equal": "must be at most {le:,}",
    "int_type": "must be a whole number",
    "float_type": "must be a number",
    "string_type": "must be text",
    "bool_type": "must be true or false",
    "list_type": "must be a list",
    "enum": "must be {expected}",
    "value_error": "{error}",
}


def _broken_rule(place: Sequence[int | str], error: Mapping[str, Any]) -> str:
    """Words an error as "labels: Item 2 must not be empty."."""
    names = [str(part)[:_LONGEST_SHOWN_NAME] for part in place if isinstance(part, str)]
    subject = "It"
    if place and isinstance(place[-1], int):
        subject = f"Item {place[-1] + 1}"
    elif names[-1:] == ["[key]"]:
        *names, key, _ = names
        subject = f"The name {key}"
    rule = _RULES.get(error["type"], "").format_map(error.get("ctx", {}))
    sentence = f"{subject} {rule}" if rule.startswith(("must", "has")) else rule or error["msg"]
    return f"{'.'.join(names)}: {sentence}."


def explain(
    place: Sequence[int | str], error: Mapping[str, Any], model: type[BaseModel] | None = Settings
) -> str:
    """Turns one of pydantic's errors into a sentence. `place` names the field of `model`."""
    name = ".".join(str(part)[:_LONGEST_SHOWN_NAME] for part in place)
    if error["type"] == "json_invalid":
        return f"The body is not valid JSON: {error['ctx']['error']}."
    if error["type"] != "extra_forbidden" or not model:
        return _broken_rule(place, error)
    fields = model.model_fields
    if model is Controls and name in Settings.model_fields:
        return f"{name} cannot be changed. These can: {', '.join(fields)}."
    if close := get_close_matches(name, fields, 1):
        return f"There is no field {name}. Did you mean {close[0]}?"
    return f"There is no field {name}. The fields are {', '.join(fields)}."
