"""Reads the bodies of requests, within limits."""

import asyncio
import re
from collections.abc import AsyncIterator
from itertools import accumulate, islice

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect
from starlette.types import Message

from kraken_server.errors import TooLargeError

LARGEST_JSON = 1 << 20
DEEPEST_JSON = 32
# No route takes more than a few, and parsing makes each forty times as large as its text.
MOST_CONTAINERS = 1000
_SILENCE_S = 30

_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|([\[\]{}])', re.DOTALL)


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
    found = (match[1] for match in _STRING_OR_BRACKET.finditer(body) if match[1])
    brackets = list(islice(found, 2 * MOST_CONTAINERS + 1))
    depths = accumulate(1 if bracket in b"[{" else -1 for bracket in brackets)
    if any(depth > DEEPEST_JSON for depth in depths):
        raise HTTPException(422, f"The body is nested more than {DEEPEST_JSON} deep.")
    if len(brackets) > 2 * MOST_CONTAINERS:
        raise HTTPException(422, f"The body has more than {MOST_CONTAINERS:,} lists and objects.")

    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    return Request(request.scope, receive), body
