"""`kraken list`, `status`, `watch` and `stop`, which talk to a daemon."""

import re
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from kraken_server.cli.fuzz import OPEN_BUGS, raise_doubt
from kraken_server.cli.options import TEXT, AsJson
from kraken_server.cli.output import complain, show, show_json
from kraken_server.cli.progress import open_view, tabulate_campaigns
from kraken_server.errors import KrakenError
from kraken_server.health import Health
from kraken_server.models import Page, State, Summary

if TYPE_CHECKING:
    from kraken_server.client import Client

_DAMAGE = re.compile(r"The campaign in .* is damaged: ")  # as DamagedError words it

Url = Annotated[
    str | None,
    typer.Option(
        "--url", metavar="URL", help="The daemon: by default $KRAKEN_URL, or this machine's."
    ),
]
Which = Annotated[str, typer.Argument(metavar="CAMPAIGN", help="Its name, or the start of its id.")]


def connect(url: str | None) -> "Client":
    from kraken_server.client import Client

    return Client(url)


def list_campaigns(
    state: Annotated[list[State] | None, typer.Option(help="Only those in this state.")] = None,
    label: Annotated[
        list[str] | None, typer.Option(help="Only those with this label.", **TEXT)
    ] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List a daemon's campaigns."""
    with connect(url) as client:
        found = list(client.campaigns(state or [], label or []))
    if as_json:
        show_json(Page(items=found))
    else:
        show(*tabulate_campaigns(found))


def status(
    project: Annotated[str | None, typer.Option(help="Only its campaigns.", **TEXT)] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Say which campaigns are unhealthy, saturated or growing, and why.

    Exits 2 if a campaign is damaged.
    """
    with connect(url) as client:
        found = sorted(
            client.campaigns(project=project), key=lambda c: list(Health).index(c.health)
        )
    if as_json:
        show_json(Page(items=found))
    elif not found:
        show("There are no campaigns.")
    else:
        show(*(line for each in found for line in _format_health(each)))
    damaged = [each for each in found if _DAMAGE.match(each.error or "")]
    for each in damaged:
        complain(f"{each.name}: {each.error}")
    if damaged:
        raise KrakenError(f"{len(damaged)} of the {len(found)} campaigns cannot be read.", "")


def _format_health(each: Summary) -> list[str]:
    name = f"{each.project}/{each.name}" if each.project else each.name
    facts = f"{each.id}, {each.state}, revision {each.revision or 'unknown'}, bugs {each.bugs}"
    evidence = (f"{'':<11}{line}" for line in each.health_evidence)
    return [f"{each.health:<10} {name} ({facts})", *evidence]


def watch(which: Which, url: Url = None, as_json: AsJson = False) -> None:
    """Follow a campaign until it ends or is paused. Exits as `kraken fuzz` does."""
    with connect(url) as client, open_view() as view:
        cursor = client.cursor()
        summary = find_campaign(client, which)
        view.show_campaign(summary)
        events = client.events(summary.id, cursor)
        while summary.wants_to_run:
            event = next(events)
            view.show_event(event.type, event.data)
            if event.type == "stats":
                view.show_campaign(summary := Summary.model_validate(event.data))
    _show_campaign(summary, as_json)
    if summary.state is State.FAILED:
        raise KrakenError("The campaign failed.", summary.error or "")
    if not summary.bugs:
        raise_doubt(summary)
    sys.exit(OPEN_BUGS if summary.bugs else 0)


def stop(which: Which, url: Url = None, as_json: AsJson = False) -> None:
    """Stop a campaign on a daemon."""
    with connect(url) as client:
        summary = client.stop(find_campaign(client, which).id)
    _show_campaign(summary, as_json)


def _show_campaign(summary: Summary, as_json: bool) -> None:
    if as_json:
        show_json(summary)
    else:
        show(*tabulate_campaigns([summary]))


def find_campaign(client: "Client", which: str) -> Summary:
    campaigns = list(client.campaigns())
    found = [each for each in campaigns if each.name == which]
    found = [each for each in found if each.wants_to_run] or found
    found = found or [each for each in campaigns if which and each.id.startswith(which)]
    if len(found) != 1:
        count = "several campaigns" if found else "no campaign"
        raise KrakenError(f"The daemon has {count} {which}.", "See `kraken list`, and give an id.")
    return found[0]
