"""Webhooks, and their deliveries. Those are queued in the transaction that adds their event."""

import json
import sqlite3
import time
from datetime import UTC, datetime
from typing import NamedTuple

from kraken_server.resources import Delivery, IssuedWebhook
from kraken_server.store.changes import NewEvent
from kraken_server.store.daemon.database import DaemonDatabase

_KEPT_DELIVERIES = 1000  # of each webhook, once they are over


class Parcel(NamedTuple):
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

    def next_parcel(self, webhook: str) -> Parcel | None:
        rows = self._database.query(
            "SELECT webhook, event, body, attempts, due FROM deliveries "
            "WHERE webhook = ? AND due IS NOT NULL ORDER BY due, event LIMIT 1",
            webhook,
        )
        return Parcel(*rows[0]) if rows else None

    def settle(self, parcel: Parcel, state: str, outcome: str, due: float | None) -> None:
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
