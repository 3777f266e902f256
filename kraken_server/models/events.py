"""What has happened, in sequence."""

from datetime import datetime
from typing import Any

from pydantic import Field

from kraken_server.models.base import Model, Page


class Event(Model):
    cursor: str
    time: datetime
    campaign: str
    type: str
    data: dict[str, Any]


class EventPage(Page[Event]):
    cursor: str = Field(description="Where to go on from, even if there were no events.")
