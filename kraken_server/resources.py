"""What a daemon keeps besides campaigns, as its API shows and takes them."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import Field

from kraken_server.models import Model
from kraken_server.settings import IS_WORD, Request, example


class Role(StrEnum):
    """Each may do all that the one before may."""

    READER = "reader"
    TRIAGER = "triager"  # may edit bugs, but run nothing
    OPERATOR = "operator"

    def covers(self, other: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(other)


class NewToken(Request):
    model_config = example(name="tracker", role="triager")

    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}$")
    role: Role = Field(strict=False)


class AccessToken(Model):
    name: str
    role: Role
    created_at: datetime


class IssuedToken(AccessToken):
    token: str = Field(description="It is shown only this once.")


class AuditEntry(Model):
    time: datetime
    token: str = Field(description="The name of the token that was used.")
    action: str = Field(description="The route's operation id.")
    resource: str
    changes: dict[str, Any] = Field(description="The request's body, less the secrets in it.")


class CoreChange(Model):
    time: datetime
    campaign: str
    degree: int


class CoreUse(Model):
    cores: int
    changes: list[CoreChange]


class Upload(Model):
    id: str = Field(description="Stands for it in a campaign; ID/PATH for a file in an archive.")
    name: str
    size: int
    is_archive: bool
    file_count: int
    files: list[str] = Field(description="The first hundred.")
    created_at: datetime


EventType = Literal[
    "campaign.state",
    "campaign.deleted",
    "bug.found",
    "bug.updated",
    "bug.reopened",
    "region.covered",
    "parallelism.changed",
    "worker.restarted",
]


class NewWebhook(Request):
    model_config = example(url="https://tracker.example/kraken", types=["bug.found"])

    url: Annotated[str, Field(max_length=2000), IS_WORD]
    types: list[EventType] = Field(
        ["campaign.state", "campaign.deleted", "bug.found", "bug.updated", "bug.reopened"],
        min_length=1,
        max_length=50,
    )


class Webhook(Model):
    id: str
    url: str
    types: list[str]
    enabled: bool = Field(description="False once its receiver has answered 410.")
    created_at: datetime


class IssuedWebhook(Webhook):
    secret: str = Field(description="Signs its messages. It is shown only this once.")


class Delivery(Model):
    id: str = Field(description="Its `webhook-id` header.")
    type: str
    state: Literal["pending", "delivered", "failed"]
    attempts: int
    next_attempt_at: datetime | None
    outcome: str | None = Field(description="Of the last attempt.")
