"""Reads the bodies of requests, within limits."""

import asyncio
import re
from collections.abc import AsyncIterator
from itertools import accumulate

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect
from starlette.types import Message

from kraken_server.errors import TooLargeError

LARGEST_JSON = 1 << 20
DEEPEST_JSON = 32
_SILENCE_S = 30

_NOT_BRACKETS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++', re.DOTALL)


async def stream_body(request: Request, limit: int) -> AsyncIterator[bytes]:
    refusal = TooLargeError(f"The body is larger than {limit >> 20:,} MiB.", "Send less at once.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal
    chunks, size = request.stream(), 0
    while True:
        try:
            async with asyncio.timeout(_SILENCE_S):
                chunk = await anext(chunks, None)
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, "The body stopped coming.") from None
        if chunk is None:
            return
        if (size := size + len(chunk)) > limit:
            raise refusal
        yield chunk


async def read_json_body(request: Request) -> tuple[Request, bytes]:
    """Also returns a request that has its body still to give."""
    body = b"".join([chunk async for chunk in stream_body(request, LARGEST_JSON)])
    if body and "json" not in request.headers.get("content-type", ""):
        raise HTTPException(415, "Send JSON, with `Content-Type: application/json`.")
    depths = accumulate(1 if byte in b"[{" else -1 for byte in _NOT_BRACKETS.sub(b"", body))
    if any(depth > DEEPEST_JSON for depth in depths):
        raise HTTPException(422, f"The body is nested more than {DEEPEST_JSON} deep.")

    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    return Request(request.scope, receive), body
