"""Delivers events to webhooks, as Standard Webhooks describes."""

import asyncio
import base64
import hmac
import logging
import random
import secrets
import ssl
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import httpx

from kraken_server.daemon.events import EventFeed
from kraken_server.daemon.supervisor import Supervisor
from kraken_server.errors import ConflictError, ForbiddenError, KrakenError, NotFoundError
from kraken_server.models import now
from kraken_server.resources import IssuedWebhook, NewWebhook
from kraken_server.store.daemon.webhooks import Parcel, WebhookTable

log = logging.getLogger(__name__)

_WAITS_S = (5, 30, 300, 1800, *(hours * 3600 for hours in (2, 5, 10, 14, 20, 24)))
_ANSWER_LIMIT_S = 15
_LOOK_S = 1.0
_MOST_WEBHOOKS = 100
_SECRET_PREFIX = "whsec_"


class Webhooks:
    def __init__(
        self, table: WebhookTable, feed: EventFeed, supervisor: Supervisor, hosts: Sequence[str]
    ) -> None:
        """Each of the `hosts` is a name or an address, with a port or for any."""
        self.table = table
        self._feed = feed
        self._hosts = {_parse_host(host) for host in hosts}
        self._hooks = {hook.id: hook for hook in table.load()}
        self._supervisor = supervisor

    def all(self) -> list[IssuedWebhook]:
        return list(self._hooks.values())

    def get(self, webhook: str) -> IssuedWebhook:
        if webhook not in self._hooks:
            raise NotFoundError(f"webhook {webhook}")
        return self._hooks[webhook]

    async def add(self, new: NewWebhook) -> IssuedWebhook:
        self._check(new.url)
        if len(self._hooks) >= _MOST_WEBHOOKS:
            raise ConflictError(f"A daemon can have {_MOST_WEBHOOKS} webhooks.", "Delete one.")
        secret = _SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
        hook = IssuedWebhook(
            **dict(new), id=secrets.token_hex(6), secret=secret, enabled=True, created_at=now()
        )
        await asyncio.to_thread(self.table.add, hook)
        self._hooks[hook.id] = hook
        self._start_sender(hook)
        return hook

    async def remove(self, webhook: str) -> None:
        await asyncio.to_thread(self.table.remove, self.get(webhook).id)
        self._hooks.pop(webhook, None)
        self._supervisor.cancel(f"webhook {webhook}")

    def start(self) -> None:
        for hook in self.all():
            self._start_sender(hook)

    def _start_sender(self, hook: IssuedWebhook) -> None:
        self._supervisor.start(f"webhook {hook.id}", lambda: self._carry(hook))

    def _check(self, text: str) -> httpx.URL:
        try:
            url = httpx.URL(text)
            if url.scheme not in ("http", "https") or not url.host or url.userinfo:
                raise ValueError
            if not 0 < (port := url.port or (443 if url.scheme == "https" else 80)) < 65536:
                raise ValueError
        except (httpx.InvalidURL, ValueError):
            remedy = "Give an http or https URL, with no user name."
            raise KrakenError("That is not a URL for a webhook.", remedy) from None
        if not self._hosts & {(url.host, None), (url.host, port)}:
            remedy = "Have the daemon started with --webhook-host."
            raise ForbiddenError(f"This daemon may not call {url.host}, port {port}.", remedy)
        return url

    async def _carry(self, hook: IssuedWebhook) -> None:
        """Each has its own, so that a slow receiver delays no other."""
        while self._hooks[hook.id].enabled:
            seen = self._feed.last
            parcel = await asyncio.to_thread(self.table.next_parcel, hook.id)
            if parcel and parcel.due <= time.time():
                try:
                    await self._deliver(hook, parcel)
                except KrakenError:  # the outcome cannot be stored
                    await asyncio.sleep(_WAITS_S[1])
            else:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._feed.wait(seen), _LOOK_S)

    async def _deliver(self, hook: IssuedWebhook, parcel: Parcel) -> None:
        status, least_wait_s = 0, 0
        try:
            status, least_wait_s = await _post(self._check(hook.url), hook.secret, parcel)
            outcome = f"HTTP {status}"
        except KrakenError as error:
            outcome = error.cause
        except Exception as error:  # whatever a receiver does, it is one failed attempt
            outcome = f"{type(error).__name__}: {error}".rstrip(": ")
        state, due = "delivered" if 200 <= status < 300 else "failed", None
        if state == "failed" and parcel.attempts < len(_WAITS_S):
            wait_s = _WAITS_S[parcel.attempts] * random.uniform(0.9, 1.1)
            state, due = "pending", time.time() + max(wait_s, min(least_wait_s, _WAITS_S[-1]))
        log.info(f"webhook.{state}", extra={"delivery": parcel.id, "outcome": outcome})
        await asyncio.to_thread(self.table.settle, parcel, state, outcome, due)
        if status == httpx.codes.GONE:
            await asyncio.to_thread(self.table.disable, hook.id)
            self._hooks[hook.id] = hook.model_copy(update={"enabled": False})


def _parse_host(host: str) -> tuple[str, int | None]:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(f"//[{host}]" if host.count(":") > 1 and "[" not in host else f"//{host}")
        if url.host and url.path == "/" and "/" not in host:
            return url.host, url.port
    raise KrakenError(f"--webhook-host {host} is not a host.", "Give HOST or HOST:PORT.")


_trust = cache(ssl.create_default_context)  # the system's authorities, or $SSL_CERT_FILE


async def _post(url: httpx.URL, secret: str, parcel: Parcel) -> tuple[int, int]:
    """The status, and how long the receiver asks to be left alone. No redirect is followed."""
    timestamp = str(int(time.time()))
    key = base64.b64decode(secret.removeprefix(_SECRET_PREFIX))
    digest = hmac.digest(key, f"{parcel.id}.{timestamp}.{parcel.body}".encode(), "sha256")
    headers = {
        "content-type": "application/json",
        "user-agent": "kraken",
        "webhook-id": parcel.id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
    }
    # A client would parse a redirect's address even to leave it alone, and a transport does not.
    transport = httpx.AsyncHTTPTransport(verify=await asyncio.to_thread(_trust), trust_env=False)
    request = httpx.Request("POST", url, content=parcel.body, headers=headers)
    async with asyncio.timeout(_ANSWER_LIMIT_S), transport:
        response = await transport.handle_async_request(request)
        await response.aclose()
    wait = response.headers.get("retry-after", "")
    return response.status_code, int(wait[:9]) if wait.isdecimal() else 0
