"""The WebSocket that streams events."""

import asyncio
import re
from contextlib import suppress

from fastapi import APIRouter, HTTPException, WebSocket, WebSocketDisconnect

from kraken_server.api.access import CURSOR, TheDaemon, accepts, find_campaign, require_token
from kraken_server.daemon.daemon import Daemon

router = APIRouter()


@router.websocket("/events")
async def stream_events(
    socket: WebSocket, daemon: TheDaemon, campaign: str | None = None, after: str = ""
) -> None:
    """Sends the events after a cursor: by default all of them, and with `now` only new ones."""
    # Browsers cannot set headers here, so they offer the token as a subprotocol.
    offered: list[str] = socket.scope["subprotocols"]
    subprotocol = next((name for name in offered if accepts(socket, name)), None)
    if subprotocol is None:
        require_token(socket)
    if campaign:
        await asyncio.to_thread(find_campaign, daemon, campaign)
    if after == "now":
        after = str(await asyncio.to_thread(daemon.store.last_event))
    if after and not re.fullmatch(CURSOR, after):
        raise HTTPException(422, "`after` must be the cursor of an event, or `now`.")

    await socket.accept(subprotocol)
    async with asyncio.TaskGroup() as tasks:
        sending = tasks.create_task(_send(socket, daemon, int(after or 0), campaign))
        while (await socket.receive())["type"] != "websocket.disconnect":
            pass
        sending.cancel()


async def _send(socket: WebSocket, daemon: Daemon, after: int, campaign: str | None) -> None:
    with suppress(WebSocketDisconnect):
        async for event in daemon.feed.follow(after, campaign):
            await socket.send_text(event.model_dump_json())
