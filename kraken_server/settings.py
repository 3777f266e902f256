"""What a user can set for a campaign. `POST /campaigns` takes exactly this."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from enum import StrEnum
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field


class Runner(StrEnum):
    AUTO = "auto"
    HARNESS = "harness"
    REWIND = "rewind"
    FORK = "fork"


class Parallelism(StrEnum):
    ADAPTIVE = "adaptive"
    ANNEALING = "annealing"
    FIXED = "fixed"


def _check_word(word: str) -> str:
    if "\0" in word:
        raise ValueError("must not contain a NUL character")
    try:
        word.encode()
    except UnicodeEncodeError:
        raise ValueError("must be valid UTF-8") from None
    return word


Word = Annotated[str, AfterValidator(_check_word)]
PathName = Annotated[str, Field(min_length=1), AfterValidator(_check_word)]


class Controls(BaseModel):
    """The settings that can be changed while a campaign runs."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    max_cores: int | None = Field(
        None, ge=1, le=4096, description="The most workers to run. By default, one per core."
    )
    weight: float = Field(
        1, ge=0.001, le=1000, description="What its coverage is worth, beside other campaigns'."
    )
    parallelism: Parallelism = Field(
        Parallelism.ADAPTIVE, description="How the number of workers is chosen."
    )
    plateau_s: float | None = Field(
        None, gt=0, description="Stop after fuzzing for this long without reaching a new edge."
    )
    ignore_frames: list[Word] = Field(
        [],
        description="Functions or files, with * as a wildcard, that are never to blame for a bug.",
    )
    split_functions: list[Word] = Field(
        [], description="Functions or files in which each line that fails is a bug of its own."
    )


class Settings(Controls):
    command: list[Word] = Field(
        min_length=1,
        description="The target and its arguments. @@ stands for the input file; without it, "
        "a program reads its input from stdin.",
    )
    name: Word | None = Field(
        None, max_length=200, description="A label. By default, the target's file name."
    )
    seeds: list[PathName] = Field([], description="Files or folders of example inputs.")
    dictionaries: list[PathName] = Field(
        [], description="Files of tokens, in the format of AFL++ and libFuzzer."
    )
    sanitized: list[PathName] = Field(
        [],
        max_length=8,
        description="Builds of the same target with sanitizers, to replay finds on.",
    )
    source_root: PathName | None = Field(
        None, description="The folder of the target's source. By default, its repository."
    )
    duration_s: float | None = Field(None, gt=0, description="Stop after this long.")
    execs: int | None = Field(None, ge=1, lt=2**63, description="Stop after this many runs.")
    until_bug: bool = Field(False, description="Stop at the first open bug that is hit.")
    seed: int | None = Field(
        None,
        ge=0,
        lt=2**64,
        description="Seed of the search. With a number of runs and one core, it repeats exactly.",
    )
    timeout_s: float | None = Field(
        None,
        ge=0.001,
        le=3600,
        description="A run that takes longer is a hang. By default, slow runs are cut short at a "
        "calibrated limit and a hang is 1 second.",
    )
    memory_bytes: int = Field(
        2 << 30, ge=8 << 20, lt=2**63, description="A run with more resident memory is a bug."
    )
    runner: Runner = Field(Runner.AUTO, description="How inputs are run.")
    pinning: bool = Field(
        True, description="Give every run the same time of day and the same random bytes."
    )

    @property
    def is_repeatable(self) -> bool:
        return self.seed is not None and self.execs is not None and self.max_cores == 1


def explain(place: Sequence[int | str], error: Mapping[str, Any]) -> str:
    """One of pydantic's errors as a sentence. `place` names the field."""
    name = ".".join(map(str, place))
    if error["type"] == "json_invalid":
        return f"The body is not valid JSON: {error['ctx']['error']}."
    if error["type"] != "extra_forbidden":
        return f"{name}: {error['msg'].removeprefix('Value error, ')}."
    if name in Settings.model_fields:
        return f"{name} cannot be changed. These can: {', '.join(Controls.model_fields)}."
    if close := get_close_matches(name, Settings.model_fields, 1):
        return f"There is no field {name}. Did you mean {close[0]}?"
    return f"There is no field {name}. The fields are {', '.join(Settings.model_fields)}."
