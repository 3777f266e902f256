"""Keeps one ticket in a tracker for each of Kraken's bugs, from a webhook's messages.

    pip install standardwebhooks
    KRAKEN_URL=... KRAKEN_TOKEN=... WEBHOOK_SECRET=... TRACKER_URL=... python tickets.py PORT

The token needs the role triager. To use your own tracker, change the two functions below.
"""

import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
from standardwebhooks import Webhook, WebhookVerificationError

from kraken_server.client import ApiError, Client
from kraken_server.models import Bug, BugEdit, BugStatus

TRACKER = os.environ["TRACKER_URL"]


def find_or_create_ticket(bug: Bug) -> str:
    """Returns the id of a bug's ticket. It looks first, since an earlier try may have made one."""
    found = httpx.get(f"{TRACKER}/tickets", params={"key": bug.id}).raise_for_status().json()
    fields = {"key": bug.id, "title": bug.title, "severity": bug.severity}
    ticket = (
        found[0]
        if found
        else httpx.post(f"{TRACKER}/tickets", json=fields).raise_for_status().json()
    )
    return str(ticket["id"])


def set_ticket_state(ticket: str, is_open: bool) -> None:
    """Opens or closes a ticket."""
    httpx.patch(f"{TRACKER}/tickets/{ticket}", json={"open": is_open}).raise_for_status()


def sync(bug_id: str) -> None:
    """Goes by the bug as it is now, since a message may come late, or twice."""
    with Client() as kraken:
        bug = kraken.get(Bug, f"/bugs/{bug_id}")
        is_open, ticket = bug.status is BugStatus.OPEN, bug.external_ref
        # A linked bug is one that another campaign has found first, and that one has the ticket.
        if is_open and not ticket and not bug.linked_to:
            ticket = find_or_create_ticket(bug)
            kraken.edit_bug(bug, BugEdit(external_ref=ticket))
        if ticket:
            set_ticket_state(ticket, is_open)


class Handler(BaseHTTPRequestHandler):
    """Takes one message at a time."""

    def do_POST(self) -> None:
        """Answers with an error if the work is not done, so that Kraken sends the message again."""
        body, status = self.rfile.read(int(self.headers.get("content-length", 0))), 204
        try:
            event = Webhook(os.environ["WEBHOOK_SECRET"]).verify(body, dict(self.headers))
            if event["type"].startswith("bug."):
                sync(event["data"]["id"])
        except WebhookVerificationError:
            status = 401
        except (ApiError, httpx.HTTPError) as error:
            self.log_error("%s", error)
            is_deleted = isinstance(error, ApiError) and error.status == 404
            status = 204 if is_deleted else 503
        self.send_response(status)
        self.end_headers()


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
