"""Delivers events to webhooks, as Standard Webhooks describes."""

import asyncio
import base64
import hmac
import json
import logging
import random
import secrets
import sqlite3
import ssl
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import httpx

from kraken_server.daemon.database import DaemonDatabase
from kraken_server.daemon.supervisor import Supervisor
from kraken_server.errors import ConflictError, ForbiddenError, KrakenError, NotFoundError
from kraken_server.models import now
from kraken_server.resources import Delivery, IssuedWebhook, NewWebhook
from kraken_server.store.changes import NewEvent

_KEPT_DELIVERIES = 1000  # of each webhook, once they are over

if TYPE_CHECKING:
    from kraken_server.daemon.events import EventFeed

log = logging.getLogger(__name__)

_WAITS_S = (5, 30, 300, 1800, *(hours * 3600 for hours in (2, 5, 10, 14, 20, 24)))
_ANSWER_LIMIT_S = 15
_LOOK_S = 1.0
_MOST_WEBHOOKS = 100
_SECRET_PREFIX = "whsec_"


class PendingDelivery(NamedTuple):
    """Webhooks, and their deliveries. Those are queued in the transaction that adds their event."""

    webhook: str
    event: int
    body: str
    attempts: int
    due: float

    @property
    def id(self) -> str:
        return _delivery_id(self.webhook, self.event)


def _delivery_id(webhook: str, event: int) -> str:
    return f"msg_{webhook}_{event}"


def queue_deliveries(db: sqlite3.Connection, number: int, campaign: str, event: NewEvent) -> None:
    query = "SELECT webhooks.id FROM webhooks, json_each(types) WHERE enabled AND value = ?"
    if webhooks := set(db.execute(query, (event.type,))):
        head = {"type": event.type, "timestamp": event.time.isoformat()}
        body = json.dumps(head | {"campaign": campaign, "cursor": str(number), "data": event.data})
        db.executemany(
            "INSERT INTO deliveries VALUES (?, ?, ?, ?, 'pending', 0, ?, NULL)",
            [(webhook, number, event.type, body, time.time()) for (webhook,) in webhooks],
        )


class WebhookTable:
    def __init__(self, database: DaemonDatabase) -> None:
        self._database = database

    def load(self) -> list[IssuedWebhook]:
        return [
            IssuedWebhook(
                id=name, url=url, types=json.loads(types), secret=secret, enabled=on, created_at=at
            )
            for name, url, types, secret, on, at in self._database.query("SELECT * FROM webhooks")
        ]

    def add(self, hook: IssuedWebhook) -> None:
        row = (hook.id, hook.url, json.dumps(hook.types), hook.secret, hook.created_at.isoformat())
        self._database.query("INSERT INTO webhooks VALUES (?, ?, ?, ?, true, ?)", *row)

    def remove(self, webhook: str) -> None:
        with self._database.transaction() as db:
            db.execute("DELETE FROM webhooks WHERE id = ?", (webhook,))
            db.execute("DELETE FROM deliveries WHERE webhook = ?", (webhook,))

    def disable(self, webhook: str) -> None:
        with self._database.transaction() as db:
            db.execute("UPDATE webhooks SET enabled = false WHERE id = ?", (webhook,))
            db.execute(
                "UPDATE deliveries SET state = 'failed', due = NULL "
                "WHERE webhook = ? AND due IS NOT NULL",
                (webhook,),
            )

    def next_delivery(self, webhook: str) -> PendingDelivery | None:
        rows = self._database.query(
            "SELECT webhook, event, body, attempts, due FROM deliveries "
            "WHERE webhook = ? AND due IS NOT NULL ORDER BY due, event LIMIT 1",
            webhook,
        )
        return PendingDelivery(*rows[0]) if rows else None

    def settle(self, parcel: PendingDelivery, state: str, outcome: str, due: float | None) -> None:
        self._database.query(
            "UPDATE deliveries SET attempts = attempts + 1, state = ?, outcome = ?, due = ? "
            "WHERE webhook = ? AND event = ?",
            *(state, outcome, due, parcel.webhook, parcel.event),
        )

    def deliveries(self, webhook: str, after: int, limit: int) -> dict[int, Delivery]:
        rows = self._database.query(
            "SELECT event, type, state, attempts, due, outcome FROM deliveries "
            "WHERE webhook = ? AND event > ? ORDER BY event LIMIT ?",
            *(webhook, after, limit),
        )
        return {
            event: Delivery(
                id=_delivery_id(webhook, event),
                type=kind,
                state=state,
                attempts=attempts,
                next_attempt_at=due and datetime.fromtimestamp(due, UTC),
                outcome=outcome,
            )
            for event, kind, state, attempts, due, outcome in rows
        }

    def prune(self) -> None:
        for hook in self.load():
            self._database.query(
                "DELETE FROM deliveries WHERE webhook = ? AND due IS NULL AND event <= (SELECT "
                "event FROM deliveries WHERE webhook = ? ORDER BY event DESC LIMIT 1 OFFSET ?)",
                *(hook.id, hook.id, _KEPT_DELIVERIES),
            )


class Webhooks:
    def __init__(
        self, table: WebhookTable, feed: "EventFeed", supervisor: Supervisor, hosts: Sequence[str]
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
        self._supervisor.start(f"webhook {hook.id}", lambda: self._send_loop(hook))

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

    async def _send_loop(self, hook: IssuedWebhook) -> None:
        """Each has its own, so that a slow receiver delays no other."""
        while self._hooks[hook.id].enabled:
            seen = self._feed.last
            delivery = await asyncio.to_thread(self.table.next_delivery, hook.id)
            if delivery and delivery.due <= time.time():
                try:
                    await self._deliver(hook, delivery)
                except KrakenError:  # the outcome cannot be stored
                    await asyncio.sleep(_WAITS_S[1])
            else:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._feed.wait(seen), _LOOK_S)

    async def _deliver(self, hook: IssuedWebhook, delivery: PendingDelivery) -> None:
        status, least_wait_s = 0, 0
        try:
            status, least_wait_s = await _post(self._check(hook.url), hook.secret, delivery)
            outcome = f"HTTP {status}"
        except KrakenError as error:
            outcome = error.cause
        except Exception as error:  # whatever a receiver does, it is one failed attempt
            outcome = f"{type(error).__name__}: {error}".rstrip(": ")
        state, due = "delivered" if 200 <= status < 300 else "failed", None
        if state == "failed" and delivery.attempts < len(_WAITS_S):
            wait_s = _WAITS_S[delivery.attempts] * random.uniform(0.9, 1.1)
            state, due = "pending", time.time() + max(wait_s, min(least_wait_s, _WAITS_S[-1]))
        log.info(f"webhook.{state}", extra={"delivery": delivery.id, "outcome": outcome})
        await asyncio.to_thread(self.table.settle, delivery, state, outcome, due)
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


async def _post(url: httpx.URL, secret: str, delivery: PendingDelivery) -> tuple[int, int]:
    """The status, and how long the receiver asks to be left alone. No redirect is followed."""
    timestamp = str(int(time.time()))
    key = base64.b64decode(secret.removeprefix(_SECRET_PREFIX))
    digest = hmac.digest(key, f"{delivery.id}.{timestamp}.{delivery.body}".encode(), "sha256")
    headers = {
        "content-type": "application/json",
        "user-agent": "kraken",
        "webhook-id": delivery.id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
    }
    # A client would parse a redirect's address even to leave it alone, and a transport does not.
    transport = httpx.AsyncHTTPTransport(verify=await asyncio.to_thread(_trust), trust_env=False)
    request = httpx.Request("POST", url, content=delivery.body, headers=headers)
    async with asyncio.timeout(_ANSWER_LIMIT_S), transport:
        response = await transport.handle_async_request(request)
        await response.aclose()
    wait = response.headers.get("retry-after", "")
    return response.status_code, int(wait[:9]) if wait.isdecimal() else 0
