"""Routes for access tokens and the audit trail."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from kraken_server.api.access import (
    GuardedRoute,
    TheDaemon,
    TheScope,
    TheToken,
    bearer_of,
    by_project,
    needs,
    set_location,
)
from kraken_server.api.paging import Paging
from kraken_server.errors import NotFoundError
from kraken_server.models import Page
from kraken_server.resources import AccessToken, AuditEntry, IssuedToken, NewToken, Role
from kraken_server.util.threads import in_thread

router = APIRouter(tags=["access"], route_class=GuardedRoute)


@router.get("/whoami")
@by_project
async def get_own_token(token: TheToken) -> AccessToken:
    """Describes the token that this request was sent with."""
    return token


@router.delete("/session", status_code=204)
@needs(Role.READER)
@by_project
async def sign_out(daemon: TheDaemon, request: Request) -> None:
    """Ends the session of single sign-on that this request was sent with. Other tokens stay."""
    daemon.tokens.close_session(bearer_of(request))
    daemon.feed.notify()


@router.post("/tokens", status_code=201)
async def create_token(
    daemon: TheDaemon, new: NewToken, request: Request, response: Response
) -> IssuedToken:
    """Creates a token. Its secret is shown only in this response.

    A reader may read, a triager may also edit bugs, and an operator may do anything. With
    `projects`, it sees nothing of the others, and cannot manage the daemon itself.
    """
    async with daemon.tokens.changing:
        issued = await in_thread(daemon.tokens.issue, new)
    set_location(request, response, f"/tokens/{issued.name}")
    return issued


@router.get("/tokens")
@needs(Role.OPERATOR)
async def list_tokens(daemon: TheDaemon) -> Page[AccessToken]:
    """Lists all tokens, without their secrets."""
    return Page(items=daemon.tokens.all())


@router.get("/tokens/{name}")
@needs(Role.OPERATOR)
async def get_token(daemon: TheDaemon, name: str) -> AccessToken:
    """Describes one token, without its secret."""
    if token := next((token for token in daemon.tokens.all() if token.name == name), None):
        return token
    raise NotFoundError(f"token {name}")


@router.delete("/tokens/{name}", status_code=204)
async def revoke_token(daemon: TheDaemon, name: str) -> None:
    """Revokes a token at once, and closes the WebSockets that were opened with it."""
    async with daemon.tokens.changing:
        await in_thread(daemon.tokens.revoke, name)
    daemon.feed.notify()


@router.get("/audit")
@needs(Role.OPERATOR)
@by_project
def list_changes(
    daemon: TheDaemon,
    scope: TheScope,
    paging: Paging,
    latest: Annotated[bool, Query(description="Skip all but the last `limit` entries.")] = False,
) -> Page[AuditEntry]:
    """Lists the last 100,000 requests that changed something, oldest first."""
    count = paging.limit if latest else paging.limit + 1
    return paging.page(daemon.audit.table.select(paging.after, count, scope, latest).items())
