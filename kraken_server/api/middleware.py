"""Checks each request's host and origin before routing, limits the load, and logs requests."""

import asyncio
import ipaddress
import logging
import re
import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from urllib.parse import quote

from fastapi.dependencies.models import Dependant
from starlette.datastructures import Headers, QueryParams
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kraken_server.api.metrics import Metrics
from kraken_server.api.problems import respond

log = logging.getLogger(__name__)

MOST_AT_ONCE = {"http": 256, "websocket": 256}
_MOST_NAMES = 20  # One response names at most this many unknown parameters.
_LONGEST_NAME = 40

_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+?)\.?)(?::\d{1,5})?")
_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"referrer-policy", b"no-referrer")]


class RequestMiddleware:
    """ASGI middleware that refuses, times and logs requests, and adds security headers.

    `hosts` are the names that the operator has given the daemon. `prefix` is the path that a proxy
    serves it under.
    """

    def __init__(self, app: ASGIApp, metrics: Metrics, hosts: Collection[str], prefix: str) -> None:
        self._app = app
        self._metrics = metrics
        self._hosts = {_name_of(host.lower()) for host in hosts} - {None}
        self._prefix = prefix
        self._open = Counter[str]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handles one request or WebSocket."""
        if (kind := scope["type"]) == "lifespan":
            return await self._app(scope, receive, send)
        started, status = time.monotonic(), 500
        # A proxy may or may not have taken the prefix off.
        scope["root_path"] = self._prefix
        if not f"{scope['path']}/".startswith(f"{self._prefix}/"):
            scope["path"] = self._prefix + scope["path"]

        async def watch(message: Message) -> None:
            nonlocal status
            status = 101 if message["type"] == "websocket.accept" else message.get("status", status)
            if message["type"] in ("http.response.start", "websocket.accept"):
                extra = [*_HEADERS, *_name_unknown_parameters(scope)]
                message["headers"] = [*message.get("headers", []), *extra]
            await send(message)

        self._open[kind] += 1
        try:
            app = self._refusal(scope) or self._app
            if scope["path"] == self._prefix:  # The dashboard's links are relative to its folder.
                app = RedirectResponse(f"{self._prefix}/")
            await app(scope, receive, watch)
        except asyncio.CancelledError:  # The server cancels requests that outlast its shutdown.
            if status == 500 and kind == "http":
                await respond(503, "The daemon is shutting down.")(scope, receive, watch)
        finally:
            self._open[kind] -= 1
            self._record(scope, status, time.monotonic() - started)

    def _refusal(self, scope: Scope) -> ASGIApp | None:
        kind, headers = scope["type"], Headers(scope=scope)
        host = headers.get("host", "").lower()
        if not self._is_own_host(_name_of(host)):
            return respond(
                403, "That host name is not allowed. Start the daemon with --allow-host."
            )
        if (origin := headers.get("origin")) is not None:
            authority = origin.lower().partition("://")[2]
            if authority != host and _name_of(authority) not in self._hosts:
                return respond(403, "Pages from another origin may not call the daemon.")
        if self._open[kind] > MOST_AT_ONCE[kind] and scope["path"] != f"{self._prefix}/healthz":
            detail = f"The daemon serves at most {MOST_AT_ONCE[kind]} such requests at once."
            return respond(429, detail, {"Retry-After": "1"})
        return None

    def _is_own_host(self, name: str | None) -> bool:
        """Returns whether the host is an IP address, `localhost` or an allowed name.

        This stops DNS rebinding: a hostile page can point its own name at the daemon, but it cannot
        be served from the daemon's address.
        """
        with suppress(ValueError):
            return bool(ipaddress.ip_address(name or ""))
        return name == "localhost" or name in self._hosts

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        method = scope.get("method", "WEBSOCKET")
        if scope["type"] == "http":
            self._metrics.requests.labels(status).observe(seconds)
        if status >= 400 or method != "GET":
            token = scope.get("state", {}).get("token")
            # The route is logged in place of the URL, where someone may have put a token.
            route = getattr(scope.get("route"), "path", None)
            facts = {"method": method, "route": route, "status": status}
            client = scope["client"] and scope["client"][0]
            log.info("request", extra=facts | {"token": token and token.name, "client": client})


def _name_unknown_parameters(scope: Scope) -> list[tuple[bytes, bytes]]:
    """Logs the query's parameters that its route does not take, and returns a header of them."""
    route = scope.get("route")
    if not scope["query_string"] or not (dependant := getattr(route, "dependant", None)):
        return []
    known, tokens = set(_parameters_of(dependant)), scope["app"].state.daemon.tokens
    names = [
        quote(name[:_LONGEST_NAME], safe="")
        for name in QueryParams(scope["query_string"])
        if name and name not in known and not tokens.identify(name)
    ][:_MOST_NAMES]
    if not names:
        return []
    facts = {"route": getattr(route, "path", None), "parameters": names}
    log.warning("request.unknown_parameters", extra=facts)
    return [(b"kraken-unknown-parameters", ", ".join(names).encode())]


def _parameters_of(dependant: Dependant) -> Iterator[str]:
    yield from (field.alias for field in dependant.query_params)
    for dependency in dependant.dependencies:
        yield from _parameters_of(dependency)


def _name_of(authority: str) -> str | None:
    match = _AUTHORITY.fullmatch(authority)
    return match[1] or match[2] if match else None
