"""What all models share."""

from datetime import UTC, datetime
from typing import Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field

T = TypeVar("T")


def now() -> datetime:
    return datetime.now(UTC)


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, json_schema_serialization_defaults_required=True)


class Page(Model, Generic[T]):
    items: list[T]
    next: str | None = Field(None, description="Pass this as `after` to get the next page.")
