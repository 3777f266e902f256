"""Routes for events, which a client can list or follow over a WebSocket."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated
from urllib.parse import unquote

from fastapi import APIRouter, HTTPException, Query, Request, Response
from starlette.websockets import WebSocket, WebSocketDisconnect

from kraken_server.api.access import (
    GuardedRoute,
    TheDaemon,
    TheScope,
    bearer_of,
    by_project,
    identify,
)
from kraken_server.api.bodies import wait_for_disconnect
from kraken_server.api.paging import Limit
from kraken_server.daemon.daemon import Daemon
from kraken_server.daemon.events import NO_END, EventFilter, StoredEvent
from kraken_server.daemon.scope import Scope
from kraken_server.errors import NotFoundError
from kraken_server.models import EventPage
from kraken_server.resources import Role
from kraken_server.util.threads import in_thread

router = APIRouter(tags=["events"], route_class=GuardedRoute)

SEND_LIMIT_S = 10
_RECHECK_S = 1  # A token may expire while there are no events.
_REVOKED = 1008  # This is the WebSocket close code for "policy violation".

_AFTER = "An event's cursor, or `now`. By default, the list starts at the oldest event."
_BEFORE = "An event's cursor. Only the last `limit` events before it are listed."
_WAIT = "How many seconds to wait for an event, if there is none yet."


@router.get("/events", response_model=EventPage)
@by_project
async def list_events(
    request: Request,
    daemon: TheDaemon,
    scope: TheScope,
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
    wanted = EventFilter(scope, campaign or None)
    position = await _starting_point(daemon, wanted, after)
    if latest or before:
        end = int(before) if before else NO_END
        events, position = await daemon.feed.latest(position, wanted, limit, end)
    else:
        events, position = await daemon.feed.read(position, wanted, limit)
    if wait_s and not (events or before):
        waiting = asyncio.create_task(_wait_for_events(daemon, position, wanted, limit))
        gone = asyncio.create_task(wait_for_disconnect(request.receive))
        try:
            await asyncio.wait([waiting, gone], timeout=wait_s, return_when=asyncio.FIRST_COMPLETED)
            if waiting.done():
                events, position = waiting.result()
        finally:
            waiting.cancel()
            gone.cancel()
    if after == "now" and not events and not scope.is_whole:
        # The dashboard takes a cursor that moves, with no event arriving, for a dead connection.
        position = min(position, await in_thread(daemon.feed.table.last_in, scope))
    items = ", ".join(event.json for event in events)
    more = f'"{position}"' if len(events) == limit else "null"
    body = f'{{"items": [{items}], "next": {more}, "cursor": "{position}"}}'
    return Response(body, media_type="application/json")


@router.websocket("/events")
async def stream_events(
    socket: WebSocket, daemon: TheDaemon, campaign: str | None = None, after: str = ""
) -> None:
    """Sends events over a WebSocket, until the client leaves or its token ends."""
    # Browsers cannot set headers here, so they offer the token as a subprotocol. That cannot hold
    # characters such as "=" and "/", so it may be percent-encoded.
    offered = {
        text: name for name in socket.scope["subprotocols"] for text in (name, unquote(name))
    }
    jwts = (text for text in offered if text.startswith("ey"))
    secret = next(filter(daemon.tokens.identify, offered), None) or bearer_of(socket)
    secret = secret or next(jwts, "")
    token = await identify(socket, secret)
    wanted = EventFilter(Scope.of(token, Role.READER), campaign or None)
    position = await _starting_point(daemon, wanted, after)
    is_stored = daemon.tokens.identify(secret) is not None

    def is_valid() -> bool:
        return not token.has_expired and (not is_stored or bool(daemon.tokens.identify(secret)))

    await socket.accept(offered.get(secret))
    async with asyncio.TaskGroup() as tasks:
        listening = tasks.create_task(wait_for_disconnect(socket.receive))
        sending = tasks.create_task(_send(socket, daemon, is_valid, position, wanted))
        listening.add_done_callback(lambda _: sending.cancel())
        sending.add_done_callback(lambda _: listening.cancel())


async def _starting_point(daemon: Daemon, wanted: EventFilter, after: str) -> int:
    """Checks the query, and returns the number of the event after which to start."""
    campaign, index = wanted.campaign, daemon.campaign_index
    if campaign and (campaign not in index or index[campaign].project not in wanted.scope):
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
    daemon: Daemon, position: int, wanted: EventFilter, limit: int
) -> tuple[list[StoredEvent], int]:
    events: list[StoredEvent] = []
    while not events and not daemon.scheduler.is_closing:
        await daemon.feed.wait(position)
        events, position = await daemon.feed.read(position, wanted, limit)
    return events, position


async def _send(
    socket: WebSocket,
    daemon: Daemon,
    is_valid: Callable[[], bool],
    position: int,
    wanted: EventFilter,
) -> None:
    """Sends events without a queue. A client that stops reading is dropped, and can resume."""
    with suppress(WebSocketDisconnect, TimeoutError):
        while is_valid():
            events, position = await daemon.feed.read(position, wanted)
            for event in events:
                async with asyncio.timeout(SEND_LIMIT_S):
                    await socket.send_text(event.json)
            await asyncio.sleep(0)
            with suppress(TimeoutError):
                await asyncio.wait_for(daemon.feed.wait(position), _RECHECK_S)
        async with asyncio.timeout(SEND_LIMIT_S):
            await socket.close(_REVOKED, "The token has been revoked, or has expired.")
