"""What routes depend on: a token with the right role, the daemon, and a path's campaign."""

import asyncio
import json
import logging
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, TypeVar

from fastapi import Depends, HTTPException, Request, Response
from fastapi.routing import APIRoute
from starlette.requests import HTTPConnection

from kraken_server.api.bodies import read_json_body
from kraken_server.daemon.daemon import Daemon
from kraken_server.errors import DiskFullError, ForbiddenError
from kraken_server.models import Summary, now
from kraken_server.resources import AccessToken, AuditEntry, Role
from kraken_server.store.campaign_reader import CampaignReader

log = logging.getLogger(__name__)

PREFIX = "/api/v1"
_LONGEST_RECORDED_VALUE = 2000

F = TypeVar("F", bound=Callable[..., Any])
_ROLES: dict[Callable[..., Any], Role] = {}


def needs(role: Role) -> Callable[[F], F]:
    """Without this, a GET needs a reader, and anything else an operator."""

    def mark(endpoint: F) -> F:
        _ROLES[endpoint] = role
        return endpoint

    return mark


def daemon_of(connection: HTTPConnection) -> Daemon:
    daemon: Daemon = connection.app.state.daemon
    return daemon


def bearer_of(connection: HTTPConnection) -> str:
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def identify(connection: HTTPConnection, secret: str) -> AccessToken:
    if not (token := daemon_of(connection).tokens.identify(secret)):
        detail = "Send a valid token, as `Authorization: Bearer TOKEN`."
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
    connection.state.token = token
    return token


class GuardedRoute(APIRoute):
    """Checks the token before the body is read, which a dependency would not; records changes."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        is_read = set(options["methods"]) == {"GET"}
        self.role = _ROLES.get(endpoint, Role.READER if is_read else Role.OPERATOR)
        options["openapi_extra"] = (options.get("openapi_extra") or {}) | {"x-role": self.role}
        super().__init__(path, endpoint, **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guard(request: Request) -> Response:
            token = identify(request, bearer_of(request))
            if not token.role.covers(self.role):
                cause = f"The token {token.name} has the role {token.role}."
                raise ForbiddenError(cause, f"This needs the role {self.role}.")
            body = b""
            if self.body_field:
                request.state.model = self.body_field.field_info.annotation
                request, body = await read_json_body(request)
            response = await handle(request)
            if request.method != "GET":
                await _record(request, self.name, body, response)
            return response

        return guard


async def _record(request: Request, action: str, body: bytes, response: Response) -> None:
    changes = json.loads(body or "{}")
    if "environment" in changes:
        changes["environment"] = sorted(changes["environment"])
    if "url" in changes:
        changes["url"] = "/".join(changes["url"].split("?")[0].split("/")[:3])
    for name, value in changes.items():
        if len(text := json.dumps(value)) > _LONGEST_RECORDED_VALUE:
            changes[name] = f"{text[:_LONGEST_RECORDED_VALUE]}..."
    path = response.headers.get("location", request.scope["path"]).partition(PREFIX)[2]
    author = request.state.token.name
    entry = AuditEntry(time=now(), token=author, action=action, resource=path, changes=changes)
    try:
        await asyncio.to_thread(daemon_of(request).audit.add, entry)
    except DiskFullError:
        log.warning("audit.unstored", extra={"entry": entry.model_dump(mode="json")})


def set_location(request: Request, response: Response, path: str) -> None:
    response.headers["Location"] = f"{request.scope['root_path']}{PREFIX}{path}"


async def _daemon(connection: HTTPConnection) -> Daemon:
    return daemon_of(connection)


async def _token(connection: HTTPConnection) -> AccessToken:
    token: AccessToken = connection.state.token
    return token


TheDaemon = Annotated[Daemon, Depends(_daemon)]
TheToken = Annotated[AccessToken, Depends(_token)]


async def _campaign(daemon: TheDaemon, campaign_id: str) -> Summary:
    return daemon.catalog[campaign_id]


TheCampaign = Annotated[Summary, Depends(_campaign)]


def read(daemon: Daemon, campaign: str) -> CampaignReader:
    """Blocks."""
    return CampaignReader(daemon.cabinet.folder_of(campaign))
