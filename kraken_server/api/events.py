"""Routes for events, which a client can list or follow over a WebSocket."""

import asyncio
from contextlib import suppress
from typing import Annotated
from urllib.parse import unquote

from fastapi import APIRouter, HTTPException, Query, Request, Response
from starlette.websockets import WebSocket, WebSocketDisconnect

from kraken_server.api.access import GuardedRoute, TheDaemon, bearer_of, identify
from kraken_server.api.bodies import wait_for_disconnect
from kraken_server.api.paging import Limit
from kraken_server.daemon.daemon import Daemon
from kraken_server.daemon.events import NO_END, StoredEvent
from kraken_server.errors import NotFoundError
from kraken_server.models import EventPage
from kraken_server.util.threads import in_thread

router = APIRouter(tags=["events"], route_class=GuardedRoute)

SEND_LIMIT_S = 10
_REVOKED = 1008  # This is the WebSocket close code for "policy violation".

_AFTER = "An event's cursor, or `now`. By default, the list starts at the oldest event."
_BEFORE = "An event's cursor. Only the last `limit` events before it are listed."
_WAIT = "How many seconds to wait for an event, if there is none yet."


@router.get("/events", response_model=EventPage)
async def list_events(
    request: Request,
    daemon: TheDaemon,
    campaign: str | None = None,
    after: Annotated[str, Query(description=_AFTER)] = "",
    limit: Limit = 100,
    latest: Annotated[bool, Query(description="Skip all but the last `limit` events.")] = False,
    before: Annotated[str | None, Query(pattern=r"^[0-9]{1,18}$", description=_BEFORE)] = None,
    wait_s: Annotated[float, Query(ge=0, le=30, description=_WAIT)] = 0,
) -> Response:
    """Lists events, oldest first. The same path also serves them as a WebSocket.

    A cursor gives a 410 if the events that follow it are no longer kept.
    """
    position = await _starting_point(daemon, campaign, after)
    if latest or before:
        end = int(before) if before else NO_END
        events, position = await daemon.feed.latest(position, campaign or None, limit, end)
    else:
        events, position = await daemon.feed.read(position, campaign or None, limit)
    if wait_s and not (events or before):
        waiting = asyncio.create_task(_wait_for_events(daemon, position, campaign or None, limit))
        gone = asyncio.create_task(wait_for_disconnect(request.receive))
        try:
            await asyncio.wait([waiting, gone], timeout=wait_s, return_when=asyncio.FIRST_COMPLETED)
            if waiting.done():
                events, position = waiting.result()
        finally:
            waiting.cancel()
            gone.cancel()
    items = ", ".join(event.json for event in events)
    more = f'"{position}"' if len(events) == limit else "null"
    body = f'{{"items": [{items}], "next": {more}, "cursor": "{position}"}}'
    return Response(body, media_type="application/json")


@router.websocket("/events")
async def stream_events(
    socket: WebSocket, daemon: TheDaemon, campaign: str | None = None, after: str = ""
) -> None:
    """Sends events over a WebSocket, until the client leaves or its token is revoked."""
    # Browsers cannot set headers here, so they offer the token as a subprotocol. That cannot hold
    # characters such as "=" and "/", so it may be percent-encoded.
    offered = {
        text: name for name in socket.scope["subprotocols"] for text in (name, unquote(name))
    }
    secret = next(filter(daemon.tokens.identify, offered), None) or bearer_of(socket)
    identify(socket, secret)
    position = await _starting_point(daemon, campaign, after)
    await socket.accept(offered.get(secret))
    async with asyncio.TaskGroup() as tasks:
        listening = tasks.create_task(wait_for_disconnect(socket.receive))
        sending = tasks.create_task(_send(socket, daemon, secret, position, campaign or None))
        listening.add_done_callback(lambda _: sending.cancel())
        sending.add_done_callback(lambda _: listening.cancel())


async def _starting_point(daemon: Daemon, campaign: str | None, after: str) -> int:
    """Checks the query, and returns the number of the event after which to start."""
    if campaign and campaign not in daemon.campaign_index:
        raise NotFoundError(f"campaign {campaign}")
    last = await daemon.feed.catch_up()
    if not after:
        return 0
    if after == "now":
        return last
    if not (after.isascii() and after.isdigit() and len(after) < 19):
        raise HTTPException(422, "`after` must be the cursor of an event, or `now`.")
    if not await in_thread(daemon.feed.table.horizon) <= int(after) <= last:
        detail = "The events after that cursor are gone. List what you need again, and use `now`."
        raise HTTPException(410, detail)
    return int(after)


async def _wait_for_events(
    daemon: Daemon, position: int, campaign: str | None, limit: int
) -> tuple[list[StoredEvent], int]:
    events: list[StoredEvent] = []
    while not events and not daemon.scheduler.is_closing:
        await daemon.feed.wait(position)
        events, position = await daemon.feed.read(position, campaign, limit)
    return events, position


async def _send(
    socket: WebSocket, daemon: Daemon, secret: str, position: int, campaign: str | None
) -> None:
    """Sends events without a queue. A client that stops reading is dropped, and can resume."""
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
