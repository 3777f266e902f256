"""The API's models for all but campaigns and bugs, such as tokens, uploads and projects."""

import hashlib
import json
from datetime import UTC, date, datetime
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, FailFast, Field

from kraken_server.models import Model, Page, Severity, Summary, TrendPoint, now
from kraken_server.settings import (
    DEFAULT_PROJECT,
    IS_WORD,
    Items,
    Label,
    PathName,
    Request,
    example,
)


class Role(StrEnum):
    """What an access token may do. Each role may do all that the one before it may."""

    READER = "reader"
    TRIAGER = "triager"  # A triager may edit bugs, but may not run anything.
    OPERATOR = "operator"

    def covers(self, other: "Role") -> bool:
        """Tells whether this role may do all that the other may."""
        return list(Role).index(self) >= list(Role).index(other)


def _with_zone(time: datetime) -> datetime:
    return time.replace(tzinfo=time.tzinfo or UTC)


class NewToken(Request):
    """A request for an access token."""

    model_config = example(name="tracker", role="triager")

    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}$")
    role: Role = Field(strict=False)
    projects: Annotated[list[Label] | None, FailFast()] = Field(
        None, min_length=1, max_length=1000, description="It sees only these. By default, all."
    )
    expires_at: Annotated[datetime, AfterValidator(_with_zone)] | None = Field(
        None, strict=False, description="When it stops working. Without a zone, that is by UTC."
    )


class AccessToken(Model):
    """A token that opens the API, without its secret, or a person who has signed in."""

    name: str
    role: Role
    created_at: datetime
    projects: list[str] | None = Field(None, description="Where it has its role. Null is anywhere.")
    project_roles: dict[str, Role] = Field(
        {}, description="The roles that single sign-on has given it in some projects."
    )
    expires_at: datetime | None = None
    issuer: str | None = Field(None, description="The provider that has vouched for it.")

    @property
    def has_expired(self) -> bool:
        """Whether its time is over."""
        return self.expires_at is not None and self.expires_at <= now()

    def may(self, role: Role, project: str | None) -> bool:
        """Says whether it has at least this role in a project."""
        name = project or DEFAULT_PROJECT
        if (self.projects is None or name in self.projects) and self.role.covers(role):
            return True
        return name in self.project_roles and self.project_roles[name].covers(role)


class IssuedToken(AccessToken):
    """A new access token, with its secret."""

    token: str = Field(description="The secret. It is shown only this once.")


class AuditEntry(Model):
    """A record of one request that changed something."""

    time: datetime
    token: str = Field(description="The name of the token that was used, or of the person.")
    issuer: str | None = Field(None, description="With single sign-on, the provider.")
    project: str | None = None
    action: str = Field(description="The route's operation id.")
    resource: str
    changes: dict[str, Any] = Field(description="The request's body, without its secrets.")
    confirmed: bool = Field(
        True, description="False if the request was cut off, so it may not have taken effect."
    )


class CoreChange(Model):
    """A change in the number of workers that one campaign runs."""

    time: datetime
    campaign: str
    degree: int


class CoreUse(Model):
    """How the daemon's cores have been shared between campaigns over time."""

    cores: int
    changes: list[CoreChange]


class NodeState(StrEnum):
    """How far a machine has got in joining the cluster."""

    WAITING = "waiting"  # Ray has no CPU free on the node yet.
    JOINING = "joining"
    READY = "ready"
    REFUSED = "refused"


class Node(Model):
    """A machine that the daemon can fuzz on."""

    name: str = Field(description="The node's name. The daemon's own machine is `local`.")
    address: str | None = None
    state: NodeState = NodeState.READY
    error: str | None = None
    cores: int
    degree: int = Field(0, description="How many workers are fuzzing on it.")
    bytes_sent: int = Field(0, description="The bytes sent to it since it joined.")
    bytes_received: int = 0


class ClusterState(Model):
    """The state of the daemon's connection to its Ray cluster."""

    address: str
    connected: bool
    error: str | None


class NodeList(Page[Node]):
    """A page of nodes, with the state of their cluster."""

    cluster: ClusterState | None = Field(description="Null unless the daemon has --ray.")


class Upload(Model):
    """A file, an archive or a bundle that a client has sent to the daemon."""

    id: str = Field(description="Use this as a path in settings, or ID/PATH for a file in it.")
    name: str
    size: int
    is_archive: bool
    file_count: int
    files: list[str] = Field(description="The paths of its first hundred files.")
    created_at: datetime


_Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class NewBundle(Request):
    """A request to combine several uploaded files into one upload."""

    model_config = example(files={"fuzz_parser": "0" * 64})

    files: Annotated[dict[PathName, _Digest], FailFast()] = Field(
        min_length=1, description="Each file's SHA-256, by its path in the bundle."
    )

    @property
    def upload_id(self) -> str:
        """The id that the bundle will have, which depends only on its paths and digests."""
        text = json.dumps(self.files, sort_keys=True)
        return f"sha256-{hashlib.sha256(b'bundle' + text.encode()).hexdigest()}"


class Bundling(Model):
    """The answer to a request for a bundle: the bundle, or the files that it still lacks."""

    upload: Upload | None = Field(description="The bundle, which is used like an archive.")
    missing: list[str] = Field(description="Upload these files, not unpacked, and ask again.")


class Push(Model):
    """The result of pushing a build to a campaign."""

    outcome: Literal["created", "updated", "unchanged"]
    campaign: Summary


class NewImport(Request):
    """A request to import a campaign that another daemon exported."""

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
    """A request to have events of certain types posted to a URL."""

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
    project: Label | None = Field(None, description="It gets only this project's events.")


class Webhook(Model):
    """A URL to which the daemon posts events."""

    id: str
    url: str
    types: list[str]
    project: str | None = None
    enabled: bool = Field(description="False once its receiver has answered 410.")
    created_at: datetime


class IssuedWebhook(Webhook):
    """A new webhook, with its secret."""

    secret: str = Field(description="The key that signs its messages. It is shown only this once.")


class Delivery(Model):
    """One message to a webhook, and the attempts to send it."""

    id: str = Field(description="Its `webhook-id` header.")
    type: str
    state: Literal["pending", "delivered", "failed"]
    attempts: int
    next_attempt_at: datetime | None
    outcome: str | None = Field(description="How the last attempt ended.")


class ProjectLimits(Request):
    """What a project may use."""

    model_config = example(weight=2, max_cores=8)

    weight: float = Field(
        1, ge=0.001, le=1000, description="Its share of the cores, beside others'."
    )
    max_cores: int | None = Field(None, ge=1, le=4096, description="The most cores to use at once.")
    disk_bytes: int | None = Field(
        None, ge=1, lt=2**63, description="The most room for its campaigns and uploads."
    )


class Project(Model):
    """A project, with its limits and what it uses."""

    name: str
    weight: float
    max_cores: int | None
    disk_bytes: int | None
    used_bytes: int | None = Field(description="It is measured only if there is a quota.")
    campaigns: int
    degree: int = Field(description="How many workers are fuzzing.")
    bugs: int = Field(description="How many bugs are open.")


class SeverityTotals(Model):
    """What became of the bugs of one severity in a period."""

    severity: Severity
    opened: int
    fixed: int
    open: int = Field(description="How many were open at the period's end.")
    overdue: int = Field(description="How many of those were older than the deadline.")
    deadline_days: int
    median_days_to_fix: float | None = Field(description="Of those that were fixed in the period.")


class OverdueBug(Model):
    """A bug that was open for longer than its deadline, at the end of a period."""

    id: str
    title: str
    severity: Severity
    campaign: str
    campaign_name: str
    days_open: int
    external_ref: str | None


class UnhealthyTarget(Model):
    """A campaign that needs attention."""

    campaign: str
    name: str
    reasons: list[str]


class ProjectReport(Model):
    """A project's bugs, coverage and core time over some whole days, by UTC."""

    project: str
    since: date
    until: date
    bugs: list[SeverityTotals]
    overdue: list[OverdueBug]
    builds: list[TrendPoint] = Field(description="The coverage of each build that was current.")
    unhealthy: list[UnhealthyTarget] = Field(description="These are as of now.")
    core_hours: float
    notes: list[str] = Field(description="What the report has had to leave out.")
