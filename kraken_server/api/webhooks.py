"""Routes for webhooks. A URL may hold a secret, so only an operator sees them."""

from fastapi import APIRouter, Request, Response

from kraken_server.api.access import GuardedRoute, TheDaemon, needs, set_location
from kraken_server.api.paging import TheWindow
from kraken_server.models import Page
from kraken_server.resources import Delivery, IssuedWebhook, NewWebhook, Role, Webhook

router = APIRouter(prefix="/webhooks", tags=["webhooks"], route_class=GuardedRoute)


@router.post("", status_code=201)
async def create_webhook(
    daemon: TheDaemon, new: NewWebhook, request: Request, response: Response
) -> IssuedWebhook:
    """It gets the events from now on. Its host must be one of the daemon's `--webhook-host`."""
    hook = await daemon.webhooks.add(new)
    set_location(request, response, f"/webhooks/{hook.id}")
    return hook


@router.get("")
@needs(Role.OPERATOR)
async def list_webhooks(daemon: TheDaemon) -> Page[Webhook]:
    return Page(items=[Webhook(**dict(hook)) for hook in daemon.webhooks.all()])


@router.get("/{webhook_id}")
@needs(Role.OPERATOR)
async def get_webhook(daemon: TheDaemon, webhook_id: str) -> Webhook:
    return Webhook(**dict(daemon.webhooks.get(webhook_id)))


@router.delete("/{webhook_id}", status_code=204)
async def delete_webhook(daemon: TheDaemon, webhook_id: str) -> None:
    await daemon.webhooks.remove(webhook_id)


@router.get("/{webhook_id}/deliveries")
@needs(Role.OPERATOR)
def list_deliveries(daemon: TheDaemon, webhook_id: str, window: TheWindow) -> Page[Delivery]:
    """Those that are pending, and the last 1,000 others, oldest first."""
    hook = daemon.webhooks.get(webhook_id)
    found = daemon.webhooks.table.deliveries(hook.id, window.after, window.limit + 1)
    return window.page(found.items())
