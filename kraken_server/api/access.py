"""Decides what each request may see and do, and gives routes the daemon and their campaign.

Every route passes through `GuardedRoute`, which keeps projects apart in one of three ways:

- If its path names a project, or a campaign, bug or webhook, the caller needs the role there.
- If it is marked `@by_project`, it limits itself to `TheScope`.
- Any other route is only for callers who have the role on the whole daemon.
"""

import json
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, NamedTuple, TypeVar

from fastapi import Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic_core import from_json
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from kraken_server.api.bodies import read_json_body
from kraken_server.daemon.daemon import Daemon
from kraken_server.daemon.scope import Scope
from kraken_server.daemon.scoped_uploads import ScopedUploads
from kraken_server.errors import (
    ForbiddenError,
    KrakenError,
    NotFoundError,
    UnauthorizedError,
    concerning,
)
from kraken_server.ipc.executor import StoppedError
from kraken_server.models import Summary, now
from kraken_server.resources import AccessToken, AuditEntry, Role
from kraken_server.settings import DEFAULT_PROJECT
from kraken_server.util.threads import in_thread

PREFIX = "/api/v1"
_LONGEST_RECORDED_VALUE = 2000
_DOTS_IN_A_JWT = 2

F = TypeVar("F", bound=Callable[..., Any])
_ROLES: dict[Callable[..., Any], Role] = {}
_BY_PROJECT: set[Callable[..., Any]] = set()
_FOR_MACHINE: set[Callable[..., Any]] = set()


def needs(role: Role) -> Callable[[F], F]:
    """Returns a decorator that sets the role that a route needs.

    Without it, a GET needs a reader and any other method needs an operator.
    """

    def mark(endpoint: F) -> F:
        _ROLES[endpoint] = role
        return endpoint

    return mark


def by_project(endpoint: F) -> F:
    """Opens a route to callers with only some projects. It must keep to `TheScope` by itself."""
    _BY_PROJECT.add(endpoint)
    return endpoint


def for_machine(endpoint: F) -> F:
    """Closes a route to callers with only some projects, although its path names one."""
    _FOR_MACHINE.add(endpoint)
    return endpoint


def daemon_of(connection: HTTPConnection) -> Daemon:
    """Returns the daemon that serves the connection."""
    daemon: Daemon = connection.app.state.daemon
    return daemon


def bearer_of(connection: HTTPConnection) -> str:
    """Returns the secret in the `Authorization` header, or an empty string if there is none."""
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


async def identify(connection: HTTPConnection, secret: str) -> AccessToken:
    """Returns the caller with that secret and notes it on the connection, or raises why not."""
    daemon = daemon_of(connection)
    token = daemon.tokens.identify(secret)
    if not token and daemon.sign_on and secret.count(".") == _DOTS_IN_A_JWT:
        token = await daemon.sign_on.identify(secret)
    if not token:
        raise UnauthorizedError("Send a valid token, as `Authorization: Bearer TOKEN`.", "")
    if token.has_expired:
        what, remedy = (
            ("session", "Sign in again.") if token.issuer else ("token", "Get a new one.")
        )
        raise UnauthorizedError(f"The {what} has expired.", remedy)
    connection.state.token = token
    return token


def check_project(token: AccessToken, role: Role, project: str | None, what: str) -> None:
    """Raises unless a token has a role in a project. One that cannot see `what` is told of none."""
    if not token.may(Role.READER, project):
        raise NotFoundError(what)
    if not token.may(role, project):
        cause = f"The token {token.name} has a lower role in that project."
        raise ForbiddenError(cause, f"This needs the role {role}.")


class GuardedRoute(APIRoute):
    """A route that checks the caller's role and projects, and records changes in the audit trail.

    It checks the token before the body is read, which a FastAPI dependency could not do.
    """

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        is_read = set(options["methods"]) == {"GET"}
        self.role = _ROLES.get(endpoint, Role.READER if is_read else Role.OPERATOR)
        options["openapi_extra"] = (options.get("openapi_extra") or {}) | {"x-role": self.role}
        super().__init__(path, endpoint, **options)

    async def _authorise(self, request: Request, token: AccessToken) -> None:
        """Raises unless the caller may use this route. It notes the scope and the project."""
        request.state.scope = scope = Scope.of(token, self.role)
        sees_all = Scope.of(token, Role.READER).is_whole
        if sees_all and scope.projects == frozenset():
            raise self._lower_role(token)
        subject = None if self.endpoint in _FOR_MACHINE else await _subject_of(request, self.path)
        request.state.project = subject.project if subject else scope.only
        if scope.is_whole:
            return
        if subject and not subject.project:
            raise NotFoundError(subject.what)
        if subject:
            check_project(token, self.role, subject.project, subject.what)
        elif not scope.projects:
            raise self._lower_role(token)
        elif self.endpoint not in _BY_PROJECT:
            cause = f"The token {token.name} has the role {self.role} only in some projects."
            raise ForbiddenError(cause, "This needs that role on the whole daemon.")

    def _lower_role(self, token: AccessToken) -> ForbiddenError:
        cause = f"The token {token.name} has the role {token.role}."
        return ForbiddenError(cause, f"This needs the role {self.role}.")

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        """Wraps FastAPI's handler in the checks, the limits on bodies and the audit trail."""
        handle = super().get_route_handler()

        async def guard(request: Request) -> Response:
            await self._authorise(request, await identify(request, bearer_of(request)))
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
                learnt = {"resource": created or entry.resource, "project": request.state.project}
                outcome = entry.model_copy(update=learnt)
            except (KrakenError, HTTPException, RequestValidationError, StoppedError):
                outcome = None
                raise
            finally:
                await audit.end(number, outcome)
            return response

        return guard


class _Subject(NamedTuple):
    """What a path names, in the words of the error for when there is no such thing."""

    what: str
    project: str | None  # It is None if the thing does not exist, or is the whole daemon's.


async def _subject_of(request: Request, path: str) -> _Subject | None:
    daemon, named = daemon_of(request), request.path_params
    if campaign := named.get("campaign_id"):
        index = daemon.campaign_index
        project = (index[campaign].project or DEFAULT_PROJECT) if campaign in index else None
        return _Subject(f"campaign {campaign}", project)
    if bug_id := named.get("bug_id"):
        bug = await in_thread(daemon.bugs.find, bug_id)
        return _Subject(f"bug {bug_id}", (bug.project or DEFAULT_PROJECT) if bug else None)
    if hook := named.get("webhook_id"):
        projects = (each.project for each in daemon.webhooks.all() if each.id == hook)
        return _Subject(f"webhook {hook}", next(projects, None))
    if path.removeprefix(PREFIX).startswith("/projects/"):
        return _Subject(f"project {named['name']}", named["name"])
    return None


def choose_project(request: Request, project: str | None) -> str | None:
    """Returns the project for something new, after checking that the caller may make it there."""
    scope: Scope = request.state.scope
    if not scope.is_whole:
        with concerning("project"):
            names = ", ".join(sorted(scope.projects or ()))
            if not (project := project or scope.only):
                raise KrakenError("The token has several projects.", f"Choose one of {names}.")
            if project not in scope:
                remedy = f"The token has only {names}. Give --project, or edit kraken.toml."
                raise NotFoundError(f"project {project}", remedy)
            check_project(request.state.token, Role.OPERATOR, project, f"project {project}")
    request.state.project = project
    return project


def _audit_entry(request: Request, action: str, body: bytes) -> AuditEntry:
    """Describes a request, leaving out what may be secret: variables' values and URLs' paths."""
    path = request.scope["path"].partition(PREFIX)[2]
    entry = AuditEntry(
        time=now(),
        token=request.state.token.name,
        issuer=request.state.token.issuer,
        project=request.state.project,
        action=action,
        resource=path,
        changes={},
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


async def _scope(connection: HTTPConnection) -> Scope:
    scope: Scope = connection.state.scope
    return scope


async def _uploads(connection: HTTPConnection) -> ScopedUploads:
    # Uploads belong to the projects that a caller operates, so that it can read what it has sent.
    scope = Scope.of(connection.state.token, Role.OPERATOR)
    own = connection.state.scope if scope.projects == frozenset() else scope
    return ScopedUploads(daemon_of(connection).uploads, own)


TheScope = Annotated[
    Scope, Depends(_scope)
]  # the projects in which the caller has the route's role
TheUploads = Annotated[ScopedUploads, Depends(_uploads)]
TheDaemon = Annotated[Daemon, Depends(_daemon)]
TheToken = Annotated[AccessToken, Depends(_token)]


async def _campaign(daemon: TheDaemon, campaign_id: str) -> Summary:
    return daemon.campaign_index[campaign_id]


TheCampaign = Annotated[Summary, Depends(_campaign)]
