"""Checks each request's token and role, and gives routes the daemon and their campaign."""

import json
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic_core import from_json
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from kraken_server.api.bodies import read_json_body
from kraken_server.daemon.daemon import Daemon
from kraken_server.errors import ForbiddenError, KrakenError
from kraken_server.ipc.executor import StoppedError
from kraken_server.models import Summary, now
from kraken_server.resources import AccessToken, AuditEntry, Role

PREFIX = "/api/v1"
_LONGEST_RECORDED_VALUE = 2000

F = TypeVar("F", bound=Callable[..., Any])
_ROLES: dict[Callable[..., Any], Role] = {}


def needs(role: Role) -> Callable[[F], F]:
    """Returns a decorator that sets the role that a route needs.

    Without it, a GET needs a reader and any other method needs an operator.
    """

    def mark(endpoint: F) -> F:
        _ROLES[endpoint] = role
        return endpoint

    return mark


def daemon_of(connection: HTTPConnection) -> Daemon:
    """Returns the daemon that serves the connection."""
    daemon: Daemon = connection.app.state.daemon
    return daemon


def bearer_of(connection: HTTPConnection) -> str:
    """Returns the secret in the `Authorization` header, or an empty string if there is none."""
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def identify(connection: HTTPConnection, secret: str) -> AccessToken:
    """Returns the token with that secret and notes it on the connection, or raises a 401."""
    if not (token := daemon_of(connection).tokens.identify(secret)):
        detail = "Send a valid token, as `Authorization: Bearer TOKEN`."
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
    connection.state.token = token
    return token


class GuardedRoute(APIRoute):
    """A route that checks the caller's role, and records changes in the audit trail.

    It checks the token before the body is read, which a FastAPI dependency could not do.
    """

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        is_read = set(options["methods"]) == {"GET"}
        self.role = _ROLES.get(endpoint, Role.READER if is_read else Role.OPERATOR)
        options["openapi_extra"] = (options.get("openapi_extra") or {}) | {"x-role": self.role}
        super().__init__(path, endpoint, **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        """Wraps FastAPI's handler in the role check, the limits on bodies and the audit trail."""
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
            if request.method == "GET":
                return await handle(request)
            audit, entry = daemon_of(request).audit, _audit_entry(request, self.name, body)
            number = await audit.begin(entry)
            # After any other error it is not known what was done, so the entry stays.
            outcome: AuditEntry | None = entry.model_copy(update={"confirmed": False})
            try:
                response = await handle(request)
                created = response.headers.get("location", "").partition(PREFIX)[2]
                outcome = entry.model_copy(update={"resource": created or entry.resource})
            except (KrakenError, HTTPException, RequestValidationError, StoppedError):
                outcome = None
                raise
            finally:
                await audit.end(number, outcome)
            return response

        return guard


def _audit_entry(request: Request, action: str, body: bytes) -> AuditEntry:
    """Describes a request, leaving out what may be secret: variables' values and URLs' paths."""
    path = request.scope["path"].partition(PREFIX)[2]
    entry = AuditEntry(
        time=now(), token=request.state.token.name, action=action, resource=path, changes={}
    )
    try:
        given = from_json(body)
        changes = {name: given[name] for name in request.state.model.model_fields if name in given}
        if "environment" in changes:
            changes["environment"] = sorted(changes["environment"].keys())
        if changes.get("diff"):  # Source code does not belong in the audit trail.
            changes["diff"] = f"{len(changes['diff']):,} characters"
        if "url" in changes:
            changes["url"] = "/".join(changes["url"].split("?")[0].split("/")[:3])
    except (ValueError, TypeError, AttributeError):  # The body is absent, or will be refused.
        return entry
    for name, value in changes.items():
        if len(text := json.dumps(value)) > _LONGEST_RECORDED_VALUE:
            changes[name] = f"{text[:_LONGEST_RECORDED_VALUE]}..."
    return entry.model_copy(update={"changes": changes})


def set_location(request: Request, response: Response, path: str) -> None:
    """Sets the `Location` header to a path within the API."""
    response.headers["Location"] = f"{request.scope['root_path']}{PREFIX}{path}"


async def _daemon(connection: HTTPConnection) -> Daemon:
    return daemon_of(connection)


async def _token(connection: HTTPConnection) -> AccessToken:
    token: AccessToken = connection.state.token
    return token


TheDaemon = Annotated[Daemon, Depends(_daemon)]
TheToken = Annotated[AccessToken, Depends(_token)]


async def _campaign(daemon: TheDaemon, campaign_id: str) -> Summary:
    return daemon.campaign_index[campaign_id]


TheCampaign = Annotated[Summary, Depends(_campaign)]
