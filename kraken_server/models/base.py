"""The base classes of the API's models."""

import hashlib
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field

T = TypeVar("T")


def now() -> datetime:
    """Returns the current time in UTC."""
    return datetime.now(UTC)


class Model(BaseModel):
    """The base of the models that the API returns. They are immutable."""

    # A model's validator is built at its first use, since a command uses only a few of them.
    model_config = ConfigDict(
        defer_build=True, frozen=True, json_schema_serialization_defaults_required=True
    )


def etag_of(model: Model, fields: Iterable[str]) -> str:
    """Returns an entity tag, with its quotes, that changes whenever one of those fields does."""
    values = repr([str(getattr(model, name)) for name in fields])
    return f'"{hashlib.sha256(values.encode()).hexdigest()[:16]}"'


class Page(Model, Generic[T]):
    """One page of a list."""

    items: list[T]
    next: str | None = Field(None, description="Pass this as `after` to get the next page.")
