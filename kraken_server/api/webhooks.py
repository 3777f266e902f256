"""Routes for webhooks. A URL may hold a secret, so only an operator sees them."""

from fastapi import APIRouter, Request, Response

from kraken_server.api.access import (
    GuardedRoute,
    TheDaemon,
    TheScope,
    by_project,
    choose_project,
    needs,
    set_location,
)
from kraken_server.api.paging import Paging
from kraken_server.models import Page
from kraken_server.resources import Delivery, IssuedWebhook, NewWebhook, Role, Webhook

router = APIRouter(prefix="/webhooks", tags=["webhooks"], route_class=GuardedRoute)


@router.post("", status_code=201)
@by_project
async def create_webhook(
    daemon: TheDaemon, new: NewWebhook, request: Request, response: Response
) -> IssuedWebhook:
    """Creates a webhook, which receives events from now on. Its secret is shown only here.

    The daemon must have been started with the URL's host as a `--webhook-host`.
    """
    project = choose_project(request, new.project)
    hook = await daemon.webhooks.add(new.model_copy(update={"project": project}))
    set_location(request, response, f"/webhooks/{hook.id}")
    return hook


@router.get("")
@needs(Role.OPERATOR)
@by_project
async def list_webhooks(daemon: TheDaemon, scope: TheScope) -> Page[Webhook]:
    """Lists all webhooks, without their secrets."""
    hooks = daemon.webhooks.all()
    visible = (each for each in hooks if scope.is_whole or (each.project and each.project in scope))
    return Page(items=[Webhook(**dict(hook)) for hook in visible])


@router.get("/{webhook_id}")
@needs(Role.OPERATOR)
async def get_webhook(daemon: TheDaemon, webhook_id: str) -> Webhook:
    """Describes one webhook, without its secret."""
    return Webhook(**dict(daemon.webhooks.get(webhook_id)))


@router.delete("/{webhook_id}", status_code=204)
async def delete_webhook(daemon: TheDaemon, webhook_id: str) -> None:
    """Deletes a webhook and its deliveries, including those that are pending."""
    await daemon.webhooks.remove(webhook_id)


@router.get("/{webhook_id}/deliveries")
@needs(Role.OPERATOR)
def list_deliveries(daemon: TheDaemon, webhook_id: str, paging: Paging) -> Page[Delivery]:
    """Lists a webhook's pending deliveries and its last 1,000 finished ones, oldest first."""
    hook = daemon.webhooks.get(webhook_id)
    found = daemon.webhooks.table.deliveries(hook.id, paging.after, paging.limit + 1)
    return paging.page(found.items())
