"""The commands that change a campaign on a daemon: `pause`, `resume`, `change`, `add`, `delete`."""

import sys
from typing import Annotated

import typer

from kraken_server.cli.options import TEXT, TIME, AsJson, Given, validate, with_settings
from kraken_server.cli.output import show
from kraken_server.cli.remote import CampaignName, Url, connect, find_campaign, show_campaign
from kraken_server.errors import KrakenError
from kraken_server.models import State
from kraken_server.settings import Controls, MoreSeeds, MoreTokens
from kraken_server.util.text import one_line


def pause(which: CampaignName, url: Url = None, as_json: AsJson = False) -> None:
    """Pause a campaign on a daemon."""
    with connect(url) as client:
        show_campaign(client.pause(find_campaign(client, which).id), as_json)


def resume(which: CampaignName, url: Url = None, as_json: AsJson = False) -> None:
    """Resume a campaign on a daemon, even one that has ended."""
    with connect(url) as client:
        show_campaign(client.resume(find_campaign(client, which).id), as_json)


@with_settings(*Controls.model_fields)
def change(
    given: Given,
    which: CampaignName,
    more_time: Annotated[
        float | None,
        typer.Option(help="Add to its duration, and resume it if it has finished.", **TIME),
    ] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Change settings of a campaign on a daemon.

    A list, such as the labels, is replaced whole. An empty value, as in --label '', clears it.
    """
    if not given and more_time is None:
        raise KrakenError("No change was given.", "See `kraken change --help`.")
    if more_time is not None and (not more_time or "duration_s" in given):
        raise KrakenError("--more-time must be more than 0, and cannot go with --duration.", "")
    given |= {name: list(filter(None, v)) for name, v in given.items() if isinstance(v, list)}
    validate(given | {"command": ["-"]})
    with connect(url) as client:
        campaign = find_campaign(client, which)
        if more_time:
            if not campaign.duration_s:
                raise KrakenError(f"{campaign.name} has no time limit.", "Use --duration.")
            spent_s = campaign.elapsed_s - campaign.limits_from_s
            given["duration_s"] = max(campaign.duration_s, spent_s) + more_time
        campaign = client.change(campaign.id, Controls(**given), if_match=campaign.etag)
        if more_time and campaign.state is State.FINISHED:
            campaign = client.resume(campaign.id)
    show_campaign(campaign, as_json)


@with_settings("seeds", "dictionaries")
def add(
    given: Given,
    which: CampaignName,
    token: Annotated[list[str] | None, typer.Option(help="A dictionary token.", **TEXT)] = None,
    url: Url = None,
) -> None:
    """Add seeds, dictionaries or tokens to a campaign on a daemon."""
    from kraken_server.cli.uploader import Uploader
    from kraken_server.corpus.dictionary import without_level
    from kraken_server.store.files import explain_os_errors

    if not given and not token:
        raise KrakenError("There is nothing to add.", "Give --seeds, --dictionary or --token.")
    wanted = validate(given | {"command": ["-"], "tokens": token or []})
    with connect(url) as client:
        campaign, send = find_campaign(client, which), Uploader(client).send
        with explain_os_errors("Check the path."):
            seeds = list(map(send, wanted.seeds))
            dictionaries = [send(without_level(path)) for path in wanted.dictionaries]
        if dictionaries or token:
            more = MoreTokens(tokens=wanted.tokens, dictionaries=dictionaries)
            client.add_tokens(campaign.id, more)
        if seeds:
            client.add_seeds(campaign.id, MoreSeeds(seeds=seeds))
    when = "" if campaign.wants_to_run else " They are used once it is resumed."
    show(f"Added to {campaign.name}.{when}")


def delete(
    which: CampaignName,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    url: Url = None,
) -> None:
    """Delete a campaign from a daemon, with its corpus and bugs."""
    with connect(url) as client:
        campaign = find_campaign(client, which)
        name = one_line(f"{campaign.name} ({campaign.id})")
        question = f"Delete {name}, with its corpus and its bugs?"
        if not (yes or (sys.stdin.isatty() and typer.confirm(question, err=True))):
            raise KrakenError(f"{name} was not deleted.", "Confirm it, or give --yes.")
        client.delete(campaign.id)
    show(f"Deleted {name}.")
