"""What routes depend on: a valid token, the daemon, and the campaign that a path names."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request, Response
from fastapi.routing import APIRoute
from starlette.requests import HTTPConnection

from kraken_server.daemon.daemon import Daemon
from kraken_server.daemon.tokens import Tokens
from kraken_server.models import Summary

CURSOR = r"^[0-9]{1,18}$"


def accepts(connection: HTTPConnection, token: str) -> bool:
    tokens: Tokens = connection.app.state.tokens
    return tokens.accepts(token)


def require_token(connection: HTTPConnection) -> None:
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not accepts(connection, token.strip()):
        detail = "Send a valid token, as `Authorization: Bearer TOKEN`."
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


class GuardedRoute(APIRoute):
    """Checks the token before the body is read, which a dependency would not."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guard(request: Request) -> Response:
            require_token(request)
            return await handle(request)

        return guard


async def _daemon(connection: HTTPConnection) -> Daemon:
    daemon: Daemon = connection.app.state.daemon
    return daemon


TheDaemon = Annotated[Daemon, Depends(_daemon)]


def find_campaign(daemon: TheDaemon, campaign_id: str) -> Summary:
    if summary := daemon.store.summary(campaign_id):
        return summary
    raise HTTPException(404, f"There is no campaign {campaign_id}.")


TheCampaign = Annotated[Summary, Depends(find_campaign)]
