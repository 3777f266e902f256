"""The commands `kraken list`, `status`, `trend`, `watch` and `stop`, which talk to a daemon."""

import re
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from kraken_server.cli.fuzz import OPEN_BUGS, raise_doubt
from kraken_server.cli.options import TEXT, AsJson
from kraken_server.cli.output import complain, show, show_json, warn
from kraken_server.cli.progress import open_view, tabulate, tabulate_campaigns
from kraken_server.errors import KrakenError
from kraken_server.health import Health
from kraken_server.models import Page, State, Summary, TrendStep
from kraken_server.settings import DEFAULT_PROJECT

if TYPE_CHECKING:
    from kraken_server.client import Client

_DAMAGE = re.compile(r"The campaign in .* is damaged: ")  # This matches a DamagedError.

Url = Annotated[
    str | None,
    typer.Option("--url", metavar="URL", help="The daemon. By default $KRAKEN_URL, or localhost."),
]
CampaignName = Annotated[str, typer.Argument(metavar="CAMPAIGN", help="A name or an id prefix.")]


def connect(url: str | None) -> "Client":
    """Returns a client of the daemon. The HTTP library is slow to import, so it is loaded here."""
    from kraken_server.client import Client

    return Client(url)


def warn_of_empty_project(client: "Client", project: str | None) -> None:
    """Keeps a mistyped project from looking like one that has nothing wrong."""
    if project and not next(client.campaigns(project=project), None):
        warn(f"the project {project} has no campaigns. Unless it is new, check its name.")


def list_campaigns(
    state: Annotated[list[State] | None, typer.Option(help="List only this state.")] = None,
    label: Annotated[list[str] | None, typer.Option(help="List only this label.", **TEXT)] = None,
    project: Annotated[str | None, typer.Option(help="List only this project.", **TEXT)] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List a daemon's campaigns."""
    with connect(url) as client:
        found = list(client.campaigns(state or [], label or [], project))
        warn_of_empty_project(client, project)
    if as_json:
        show_json(Page(items=found))
    else:
        show(*tabulate_campaigns(found))


def status(
    project: Annotated[str | None, typer.Option(help="Show only this project.", **TEXT)] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show the health of a daemon's campaigns.

    Each is unhealthy, saturated or growing, and the reasons are listed. Exits 2 if a campaign is
    damaged.
    """
    with connect(url) as client:
        found = list(client.campaigns(project=project))
        warn_of_empty_project(client, project)
    found.sort(key=lambda campaign: list(Health).index(campaign.health))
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


def trend(
    which: Annotated[
        str | None, typer.Argument(metavar="CAMPAIGN", help="A name or an id prefix.")
    ] = None,
    project: Annotated[str | None, typer.Option(help="Add up this project.", **TEXT)] = None,
    by: Annotated[TrendStep, typer.Option(help="What each row stands for.")] = TrendStep.BUILD,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show how the coverage and open bugs of a campaign or a project have changed."""
    if bool(which) == bool(project):
        raise KrakenError("Name either a campaign or a project.", "See --help.")
    with connect(url) as client:
        if project:
            found = client.project_trend(project, by)
        else:
            found = client.trend(find_campaign(client, which or "").id, by)
    if missing := found.builds_without_totals:
        warn(f"Builds that are left out, because they have no stored totals: {missing:,}.")
    if as_json:
        show_json(found)
    else:
        rows = [
            [p.label, f"{p.edges:,}", f"{p.edges_total:,}", f"{p.bugs:,}"] for p in found.points
        ]
        show(*tabulate([[by.upper(), "EDGES", "OF", "OPEN BUGS"], *rows]))


def watch(which: CampaignName, url: Url = None, as_json: AsJson = False) -> None:
    """Follow a campaign on a daemon until it ends or is paused.

    Exits 0 if no bug is open, 1 if one is, and 2 if the campaign failed or fuzzed nothing.
    """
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
    show_campaign(summary, as_json)
    if summary.changed_lines and not as_json:
        show(str(summary.changed_lines))
    if summary.state is State.FAILED:
        raise KrakenError("The campaign failed.", summary.error or "")
    if not summary.bugs:
        raise_doubt(summary)
    sys.exit(OPEN_BUGS if summary.bugs else 0)


def stop(which: CampaignName, url: Url = None, as_json: AsJson = False) -> None:
    """Stop a campaign on a daemon."""
    with connect(url) as client:
        summary = client.stop(find_campaign(client, which).id)
    show_campaign(summary, as_json)


def show_campaign(summary: Summary, as_json: bool) -> None:
    """Prints a campaign as a row of a table, or as JSON."""
    if as_json:
        show_json(summary)
    else:
        show(*tabulate_campaigns([summary]))


def find_campaign(client: "Client", which: str) -> Summary:
    """Returns the one campaign with that name, PROJECT/NAME or id prefix.

    Of several that have the name, an active one wins.
    """
    campaigns = list(client.campaigns())
    found = [each for each in campaigns if each.name == which]
    found = found or [
        each for each in campaigns if f"{each.project or DEFAULT_PROJECT}/{each.name}" == which
    ]
    found = [each for each in found if each.wants_to_run] or found
    found = found or [each for each in campaigns if which and each.id.startswith(which)]
    if len(found) != 1:
        count = "several campaigns" if found else "no campaign"
        raise KrakenError(f"The daemon has {count} {which}.", "See `kraken list`, and give an id.")
    return found[0]
