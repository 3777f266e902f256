"""Events, as a WebSocket and as a list."""

import asyncio
from contextlib import suppress
from typing import Annotated

from fastapi import (
    APIRouter,
    HTTPException,
    Query,
    Request,
    Response,
    WebSocket,
    WebSocketDisconnect,
)
from starlette.types import Receive

from kraken_server.api.access import GuardedRoute, TheDaemon, bearer_of, identify
from kraken_server.api.paging import Limit
from kraken_server.daemon.daemon import Daemon
from kraken_server.daemon.events import StoredEvent
from kraken_server.errors import NotFoundError
from kraken_server.models import EventPage

router = APIRouter(tags=["events"], route_class=GuardedRoute)

SEND_LIMIT_S = 10
_REVOKED = 1008  # "policy violation"

_After = Annotated[
    str, Query(description="An event's cursor, or `now`. By default, from the oldest.")
]


@router.get("/events", response_model=EventPage)
async def list_events(
    request: Request,
    daemon: TheDaemon,
    campaign: str | None = None,
    after: _After = "",
    limit: Limit = 100,
    latest: Annotated[bool, Query(description="Skip all but the last `limit`.")] = False,
    wait_s: Annotated[float, Query(ge=0, le=30, description="For one, if there is none.")] = 0,
) -> Response:
    """The same path is also a WebSocket. A cursor whose successors are gone gives a 410."""
    position = await _starting_point(daemon, campaign, after)
    read = daemon.feed.latest if latest else daemon.feed.read
    events, position = await read(position, campaign or None, limit)
    if wait_s and not events:
        waiting = asyncio.create_task(_await_events(daemon, position, campaign or None, limit))
        leaving = asyncio.create_task(_await_disconnect(request.receive))
        try:
            await asyncio.wait(
                [waiting, leaving], timeout=wait_s, return_when=asyncio.FIRST_COMPLETED
            )
            if waiting.done():
                events, position = waiting.result()
        finally:
            waiting.cancel()
            leaving.cancel()
    items = ", ".join(event.json for event in events)
    more = f'"{position}"' if len(events) == limit else "null"
    body = f'{{"items": [{items}], "next": {more}, "cursor": "{position}"}}'
    return Response(body, media_type="application/json")


@router.websocket("/events")
async def stream_events(
    socket: WebSocket, daemon: TheDaemon, campaign: str | None = None, after: str = ""
) -> None:
    # Browsers cannot set headers here, so they offer the token as a subprotocol.
    offered: list[str] = socket.scope["subprotocols"]
    subprotocol = next((name for name in offered if daemon.tokens.identify(name)), None)
    secret = subprotocol or bearer_of(socket)
    identify(socket, secret)
    position = await _starting_point(daemon, campaign, after)
    await socket.accept(subprotocol)
    async with asyncio.TaskGroup() as tasks:
        listening = tasks.create_task(_await_disconnect(socket.receive))
        sending = tasks.create_task(_send(socket, daemon, secret, position, campaign or None))
        listening.add_done_callback(lambda _: sending.cancel())
        sending.add_done_callback(lambda _: listening.cancel())


async def _starting_point(daemon: Daemon, campaign: str | None, after: str) -> int:
    if campaign and campaign not in daemon.campaign_index:
        raise NotFoundError(f"campaign {campaign}")
    last = await daemon.feed.catch_up()
    if not after:
        return 0
    if after == "now":
        return last
    if not (after.isascii() and after.isdigit() and len(after) < 19):
        raise HTTPException(422, "`after` must be the cursor of an event, or `now`.")
    if not await asyncio.to_thread(daemon.feed.table.horizon) <= int(after) <= last:
        detail = "The events after that cursor are not here. List what you need, and use `now`."
        raise HTTPException(410, detail)
    return int(after)


async def _await_events(
    daemon: Daemon, position: int, campaign: str | None, limit: int
) -> tuple[list[StoredEvent], int]:
    events: list[StoredEvent] = []
    while not events and not daemon.scheduler.is_closing:
        await daemon.feed.wait(position)
        events, position = await daemon.feed.read(position, campaign, limit)
    return events, position


async def _await_disconnect(receive: Receive) -> None:
    while not (await receive())["type"].endswith(".disconnect"):
        pass


async def _send(
    socket: WebSocket, daemon: Daemon, secret: str, position: int, campaign: str | None
) -> None:
    """Nothing is queued for a client: one that does not read is dropped, and can resume."""
    with suppress(WebSocketDisconnect, TimeoutError):
        while daemon.tokens.identify(secret):
            events, position = await daemon.feed.read(position, campaign)
            for event in events:
                async with asyncio.timeout(SEND_LIMIT_S):
                    await socket.send_text(event.json)
            await asyncio.sleep(0)
            await daemon.feed.wait(position)
        async with asyncio.timeout(SEND_LIMIT_S):
            await socket.close(_REVOKED, "The token has been revoked.")
