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
from kraken_server.util.threads import in_thread

if TYPE_CHECKING:
    from kraken_server.daemon.events import EventFeed

log = logging.getLogger(__name__)

_KEPT_DELIVERIES = 1000  # Each webhook keeps this many finished deliveries.
_RETRY_DELAYS_S = (5, 30, 300, 1800, *(hours * 3600 for hours in (2, 5, 10, 14, 20, 24)))
_ANSWER_LIMIT_S = 15
_POLL_S = 1.0
_MOST_WEBHOOKS = 100
_SECRET_PREFIX = "whsec_"


class PendingDelivery(NamedTuple):
    """An event that has yet to be delivered to a webhook."""

    webhook: str
    event: int
    body: str
    attempts: int
    due: float

    @property
    def id(self) -> str:
        """The `webhook-id` header, which is the same for every attempt."""
        return _delivery_id(self.webhook, self.event)


def _delivery_id(webhook: str, event: int) -> str:
    return f"msg_{webhook}_{event}"


def queue_deliveries(
    db: sqlite3.Connection, number: int, campaign: str, project: str | None, event: NewEvent
) -> None:
    """Queues an event for each webhook that wants it, in the transaction that adds the event."""
    query = (
        "SELECT webhooks.id FROM webhooks, json_each(types) "
        "WHERE enabled AND value = ? AND (project IS NULL OR project = ?)"
    )
    if webhooks := set(db.execute(query, (event.type, project))):
        head = {"type": event.type, "timestamp": event.time.isoformat()}
        body = json.dumps(head | {"campaign": campaign, "cursor": str(number), "data": event.data})
        db.executemany(
            "INSERT INTO deliveries VALUES (?, ?, ?, ?, 'pending', 0, ?, NULL)",
            [(webhook, number, event.type, body, time.time()) for (webhook,) in webhooks],
        )


class WebhookTable:
    """The tables of webhooks and their deliveries in daemon.db. Its methods block."""

    def __init__(self, database: DaemonDatabase) -> None:
        self._database = database

    def load(self) -> list[IssuedWebhook]:
        """Returns every webhook, with its secret."""
        fields = ("id", "url", "secret", "enabled", "created_at", "project")
        rows = self._database.query(f"SELECT types, {', '.join(fields)} FROM webhooks")
        return [
            IssuedWebhook(types=json.loads(types), **dict(zip(fields, row, strict=True)))
            for types, *row in rows
        ]

    def add(self, hook: IssuedWebhook) -> None:
        """Stores a new webhook."""
        row = (hook.id, hook.url, json.dumps(hook.types), hook.secret, hook.created_at.isoformat())
        self._database.query(
            "INSERT INTO webhooks VALUES (?, ?, ?, ?, true, ?, ?)", *row, hook.project
        )

    def remove(self, webhook: str) -> None:
        """Deletes a webhook and its deliveries."""
        with self._database.transaction() as db:
            db.execute("DELETE FROM webhooks WHERE id = ?", (webhook,))
            db.execute("DELETE FROM deliveries WHERE webhook = ?", (webhook,))

    def disable(self, webhook: str) -> None:
        """Disables a webhook, and marks its pending deliveries as failed."""
        with self._database.transaction() as db:
            db.execute("UPDATE webhooks SET enabled = false WHERE id = ?", (webhook,))
            db.execute(
                "UPDATE deliveries SET state = 'failed', due = NULL "
                "WHERE webhook = ? AND due IS NOT NULL",
                (webhook,),
            )

    def next_delivery(self, webhook: str) -> PendingDelivery | None:
        """Returns the webhook's pending delivery that is due first, if it has any."""
        rows = self._database.query(
            "SELECT webhook, event, body, attempts, due FROM deliveries "
            "WHERE webhook = ? AND due IS NOT NULL ORDER BY due, event LIMIT 1",
            webhook,
        )
        return PendingDelivery(*rows[0]) if rows else None

    def record_attempt(
        self, sent: PendingDelivery, state: str, outcome: str, due: float | None
    ) -> None:
        """Stores the outcome of an attempt. `due` is the time of the next one, if there is one."""
        self._database.query(
            "UPDATE deliveries SET attempts = attempts + 1, state = ?, outcome = ?, due = ? "
            "WHERE webhook = ? AND event = ?",
            *(state, outcome, due, sent.webhook, sent.event),
        )

    def deliveries(self, webhook: str, after: int, limit: int) -> dict[int, Delivery]:
        """Returns at most `limit` deliveries of events after that number, keyed by event."""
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
        """Deletes each webhook's oldest finished deliveries."""
        for hook in self.load():
            self._database.query(
                "DELETE FROM deliveries WHERE webhook = ? AND due IS NULL AND event <= (SELECT "
                "event FROM deliveries WHERE webhook = ? ORDER BY event DESC LIMIT 1 OFFSET ?)",
                *(hook.id, hook.id, _KEPT_DELIVERIES),
            )


class Webhooks:
    """The daemon's webhooks, each with a task that sends its deliveries.

    Only the `hosts` may be called. Each is a name or an address, and allows any port unless it
    gives one.
    """

    def __init__(
        self, table: WebhookTable, feed: "EventFeed", supervisor: Supervisor, hosts: Sequence[str]
    ) -> None:
        self.table = table
        self._feed = feed
        self._hosts = {_parse_host(host) for host in hosts}
        self._hooks = {hook.id: hook for hook in table.load()}
        self._supervisor = supervisor

    def all(self) -> list[IssuedWebhook]:
        """Returns every webhook, with its secret."""
        return list(self._hooks.values())

    def get(self, webhook: str) -> IssuedWebhook:
        """Returns the webhook with that id, or raises NotFoundError."""
        if webhook not in self._hooks:
            raise NotFoundError(f"webhook {webhook}")
        return self._hooks[webhook]

    async def add(self, new: NewWebhook) -> IssuedWebhook:
        """Creates a webhook with a new secret, and starts sending to it."""
        self._check(new.url)
        if sum(each.project == new.project for each in self.all()) >= _MOST_WEBHOOKS:
            owner = "project" if new.project else "daemon"
            raise ConflictError(f"A {owner} can have {_MOST_WEBHOOKS} webhooks.", "Delete one.")
        secret = _SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
        hook = IssuedWebhook(
            **dict(new), id=secrets.token_hex(6), secret=secret, enabled=True, created_at=now()
        )
        await in_thread(self.table.add, hook)
        self._hooks[hook.id] = hook
        self._start_sender(hook)
        return hook

    async def remove(self, webhook: str) -> None:
        """Deletes a webhook, and stops sending to it."""
        await in_thread(self.table.remove, self.get(webhook).id)
        self._hooks.pop(webhook, None)
        self._supervisor.cancel(f"webhook {webhook}")

    def start(self) -> None:
        """Starts sending to the webhooks that were stored."""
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
            raise KrakenError("That URL cannot be used for a webhook.", remedy) from None
        if not self._hosts & {(url.host, None), (url.host, port)}:
            remedy = "Have the daemon started with --webhook-host."
            raise ForbiddenError(f"This daemon may not call {url.host}, port {port}.", remedy)
        return url

    async def _send_loop(self, hook: IssuedWebhook) -> None:
        """Sends one webhook's deliveries. Each has its own loop, so a slow one delays no other."""
        while self._hooks[hook.id].enabled:
            seen = self._feed.last
            delivery = await in_thread(self.table.next_delivery, hook.id)
            if delivery and delivery.due <= time.time():
                try:
                    await self._deliver(hook, delivery)
                except KrakenError:  # The outcome could not be stored.
                    await asyncio.sleep(_RETRY_DELAYS_S[1])
            else:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._feed.wait(seen), _POLL_S)

    async def _deliver(self, hook: IssuedWebhook, delivery: PendingDelivery) -> None:
        status, least_wait_s = 0, 0
        try:
            status, least_wait_s = await _post(self._check(hook.url), hook.secret, delivery)
            outcome = f"HTTP {status}"
        except KrakenError as error:
            outcome = error.cause
        except Exception as error:  # Whatever a receiver does, it counts as one failed attempt.
            outcome = f"{type(error).__name__}: {error}".rstrip(": ")
        state, due = "delivered" if 200 <= status < 300 else "failed", None
        if state == "failed" and delivery.attempts < len(_RETRY_DELAYS_S):
            wait_s = _RETRY_DELAYS_S[delivery.attempts] * random.uniform(0.9, 1.1)
            wait_s = max(wait_s, min(least_wait_s, _RETRY_DELAYS_S[-1]))
            state, due = "pending", time.time() + wait_s
        log.info(f"webhook.{state}", extra={"delivery": delivery.id, "outcome": outcome})
        await in_thread(self.table.record_attempt, delivery, state, outcome, due)
        if status == httpx.codes.GONE:
            await in_thread(self.table.disable, hook.id)
            self._hooks[hook.id] = hook.model_copy(update={"enabled": False})


def _parse_host(host: str) -> tuple[str, int | None]:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(f"//[{host}]" if host.count(":") > 1 and "[" not in host else f"//{host}")
        if url.host and url.path == "/" and "/" not in host:
            return url.host, url.port
    raise KrakenError(f"--webhook-host {host} is not a host.", "Give HOST or HOST:PORT.")


_tls_context = cache(ssl.create_default_context)  # It trusts the system's CAs, or $SSL_CERT_FILE.


async def _post(url: httpx.URL, secret: str, delivery: PendingDelivery) -> tuple[int, int]:
    """Posts a signed delivery, following no redirect. Returns the status and its Retry-After."""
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
    # An httpx client parses a redirect's URL even if it does not follow it. A transport does not.
    transport = httpx.AsyncHTTPTransport(verify=await in_thread(_tls_context), trust_env=False)
    request = httpx.Request("POST", url, content=delivery.body, headers=headers)
    async with asyncio.timeout(_ANSWER_LIMIT_S), transport:
        response = await transport.handle_async_request(request)
        await response.aclose()
    wait = response.headers.get("retry-after", "")
    return response.status_code, int(wait[:9]) if wait.isdecimal() else 0
