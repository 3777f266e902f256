"""What a daemon keeps besides campaigns, as its API shows and takes them."""

import hashlib
import json
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import FailFast, Field

from kraken_server.models import Model, Page, Summary
from kraken_server.settings import IS_WORD, Items, PathName, Request, example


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
    confirmed: bool = Field(
        True, description="False if the request was cut off, so it may not have taken effect."
    )


class CoreChange(Model):
    time: datetime
    campaign: str
    degree: int


class CoreUse(Model):
    cores: int
    changes: list[CoreChange]


class NodeState(StrEnum):
    WAITING = "waiting"  # for Ray to have a CPU free there
    JOINING = "joining"
    READY = "ready"
    REFUSED = "refused"


class Node(Model):
    name: str = Field(description="`local` is the daemon's own machine.")
    address: str | None = None
    state: NodeState = NodeState.READY
    error: str | None = None
    cores: int
    degree: int = Field(0, description="How many workers are fuzzing on it.")
    bytes_sent: int = Field(0, description="To it, since it joined.")
    bytes_received: int = 0


class ClusterState(Model):
    address: str
    connected: bool
    error: str | None


class NodeList(Page[Node]):
    cluster: ClusterState | None = Field(description="If the daemon was started with --ray.")


class Upload(Model):
    id: str = Field(description="Stands for it in a campaign; ID/PATH for a file in an archive.")
    name: str
    size: int
    is_archive: bool
    file_count: int
    files: list[str] = Field(description="The first hundred.")
    created_at: datetime


_Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class NewBundle(Request):
    model_config = example(files={"fuzz_parser": "0" * 64})

    files: Annotated[dict[PathName, _Digest], FailFast()] = Field(
        min_length=1, description="Each file's SHA-256, by its path in the bundle."
    )

    @property
    def upload_id(self) -> str:
        text = json.dumps(self.files, sort_keys=True)
        return f"sha256-{hashlib.sha256(b'bundle' + text.encode()).hexdigest()}"


class Bundling(Model):
    upload: Upload | None = Field(description="It is used like an archive.")
    missing: list[str] = Field(description="Upload these files, not unpacked, and ask again.")


class Push(Model):
    outcome: Literal["created", "updated", "unchanged"]
    campaign: Summary


class NewImport(Request):
    model_config = example(upload=f"sha256-{'0' * 64}")

    upload: Annotated[str, IS_WORD] = Field(description="An export, uploaded with `unpack=false`.")


EventType = Literal[
    "campaign.state",
    "campaign.deleted",
    "bug.found",
    "bug.updated",
    "bug.fixed",
    "bug.reopened",
    "bug.linked",
    "build.pushed",
    "build.failed",
    "region.covered",
    "parallelism.changed",
    "worker.restarted",
]


class NewWebhook(Request):
    model_config = example(url="https://tracker.example/kraken", types=["bug.found"])

    url: Annotated[str, Field(max_length=2000), IS_WORD]
    types: Items[EventType] = Field(
        [
            *("campaign.state", "campaign.deleted", "build.failed"),
            *("bug.found", "bug.updated", "bug.fixed", "bug.reopened"),
        ],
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
