"""The models of the daemon's event feed."""

from datetime import datetime
from typing import Any

from pydantic import Field

from kraken_server.models.base import Model, Page


class Event(Model):
    """Something that happened to a campaign, such as a new bug or a change of state."""

    cursor: str
    time: datetime
    campaign: str
    type: str
    data: dict[str, Any]


class EventPage(Page[Event]):
    """A page of events, with the cursor to continue from."""

    cursor: str = Field(description="Pass this as `after` to continue, even after an empty page.")
