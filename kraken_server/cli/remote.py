"""`kraken start`, `list`, `watch` and `stop`, which talk to a daemon."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kraken_server.cli.flags import ALL, Given, validate, with_settings
from kraken_server.cli.fuzz import OPEN_BUGS
from kraken_server.cli.options import AsJson, split_at_dashes
from kraken_server.cli.progress import open_view, tabulate_campaigns
from kraken_server.errors import KrakenError
from kraken_server.models import Page, State, Summary
from kraken_server.project import FILE, load_project
from kraken_server.settings import Settings
from kraken_server.text import printable

if TYPE_CHECKING:
    from kraken_server.client import Client

Url = Annotated[
    str | None,
    typer.Option(
        "--url", metavar="URL", help="The daemon: by default $KRAKEN_URL, or this machine's."
    ),
]
Which = Annotated[str, typer.Argument(metavar="CAMPAIGN", help="Its name, or the start of its id.")]


def _connect(url: str | None) -> "Client":
    from kraken_server.client import Client

    return Client(url)


@with_settings(*ALL)
def start(
    given: Given,
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]... | -- TARGET [ARG | @@]...", show_default=False),
    ] = None,
    file: Annotated[Path, typer.Option("-f", "--file", help="The project's file.")] = Path(FILE),
    upload: Annotated[bool, typer.Option(help="Without it, paths are the daemon's.")] = True,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Start campaigns on a daemon: one for the target, or those of kraken.toml.

    The token is $KRAKEN_TOKEN.
    """
    from kraken_server.campaign.folders import is_folder_of_targets, settings_by_target

    names, command = split_at_dashes(words or [])
    if command and names:
        raise KrakenError("Both names and a target were given.", "Give one or the other.")
    if command:
        wanted = [validate(given | {"command": command})]
    else:
        project = load_project(file)
        if unknown := [name for name in names if name not in project]:
            remedy = f"It has {', '.join(project)}. A target's command goes after `--`."
            raise KrakenError(f"{file} has no campaign {unknown[0]}.", remedy)
        wanted = [validate(project[name].given() | given) for name in names or project]
    is_many = not command or is_folder_of_targets(wanted[0])
    wanted = [
        each
        for settings in wanted
        for each in (
            settings_by_target(settings).values() if is_folder_of_targets(settings) else [settings]
        )
    ]
    started = []
    with _connect(url) as client:
        for settings in wanted:
            started.append(client.create(_send_files(client, settings, upload)))
            if not as_json:
                print(printable(f"{started[-1].id}  {started[-1].name}"), flush=True)
    if as_json:
        print((Page(items=started) if is_many else started[0]).model_dump_json(indent=2))


def _send_files(client: "Client", settings: Settings, upload: bool) -> Settings:
    from kraken_server.campaign.companions import with_companions
    from kraken_server.campaign.dictionary import without_level
    from kraken_server.campaign.seeds import is_seed_archive

    def send(path: str, unpack: bool = True) -> str:
        if not upload:
            return os.path.abspath(path)
        sent = client.upload(path, unpack)
        # By its own name, an archive of seeds is read as it would be here.
        return f"{sent.id}/{sent.name}" if not unpack and is_seed_archive(path) else sent.id

    program = settings.command[0]
    settings = with_companions(settings)[0] if upload else settings
    update: dict[str, Any] = {
        "name": settings.name or printable(os.path.basename(program)),
        "command": [send(program), *settings.command[1:]],
        "sanitized": list(map(send, settings.sanitized)),
        "seeds": [send(path, unpack=False) for path in settings.seeds],
        "dictionaries": [send(without_level(path)) for path in settings.dictionaries],
        "cwd": settings.cwd and send(settings.cwd),
        "source_root": settings.source_root and send(settings.source_root),
    }
    return settings.model_copy(update=update)


def list_campaigns(
    state: Annotated[list[State] | None, typer.Option(help="Only those in this state.")] = None,
    label: Annotated[list[str] | None, typer.Option(help="Only those with this label.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List a daemon's campaigns."""
    with _connect(url) as client:
        found = list(client.campaigns(state or [], label or []))
    print(Page(items=found).model_dump_json(indent=2) if as_json else tabulate_campaigns(found))


def watch(which: Which, url: Url = None, as_json: AsJson = False) -> None:
    """Follow a campaign until it ends or is paused. Exits as `kraken fuzz` does."""
    with _connect(url) as client, open_view() as view:
        cursor = client.cursor()
        summary = _find(client, which)
        view.show_campaign(summary)
        events = client.events(summary.id, cursor)
        while summary.wants_to_run:
            event = next(events)
            view.show_event(event.type, event.data)
            if event.type == "stats":
                view.show_campaign(summary := Summary.model_validate(event.data))
    print(summary.model_dump_json(indent=2) if as_json else tabulate_campaigns([summary]))
    if summary.state is State.FAILED:
        raise KrakenError("The campaign failed.", summary.error or "")
    sys.exit(OPEN_BUGS if summary.bugs else 0)


def stop(which: Which, url: Url = None, as_json: AsJson = False) -> None:
    """Stop a campaign on a daemon."""
    with _connect(url) as client:
        summary = client.stop(_find(client, which).id)
    print(summary.model_dump_json(indent=2) if as_json else tabulate_campaigns([summary]))


def _find(client: "Client", which: str) -> Summary:
    campaigns = list(client.campaigns())
    found = [each for each in campaigns if each.name == which]
    found = [each for each in found if each.wants_to_run] or found
    found = found or [each for each in campaigns if which and each.id.startswith(which)]
    if len(found) != 1:
        count = "several campaigns" if found else "no campaign"
        raise KrakenError(f"The daemon has {count} {which}.", "See `kraken list`, and give an id.")
    return found[0]
