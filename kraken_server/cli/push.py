"""The commands `kraken start` and `kraken push`, which send targets to a daemon."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kraken_server.cli.options import ALL, AsJson, Given, split_at_dashes, validate, with_settings
from kraken_server.cli.output import complain, show, show_json, warn
from kraken_server.cli.remote import Url, connect
from kraken_server.errors import KrakenError
from kraken_server.models import Page
from kraken_server.project_file import FILE, load_project
from kraken_server.settings import Settings, absolute, map_paths

if TYPE_CHECKING:
    from kraken_server.client import Client

_LONGEST_SENT_DIFF = 1_000_000  # A request's body may have 1 MiB.

ProjectFile = Annotated[Path, typer.Option("-f", "--file", help="The file of campaigns to read.")]


@with_settings(*ALL)
def start(
    given: Given,
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME... | -- TARGET [ARG | @@]", help="The campaigns to start."),
    ] = None,
    file: ProjectFile = Path(FILE),
    upload: Annotated[bool, typer.Option(help="Send files, or use the daemon's paths.")] = True,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Start campaigns on a daemon.

    Give a target or a folder of targets after `--`, or the names of campaigns in kraken.toml. With
    neither, all the campaigns in kraken.toml start. The access token is read from $KRAKEN_TOKEN.
    """
    from kraken_server.cli.uploader import Uploader

    names, command = split_at_dashes(words or [])
    if command and names:
        raise KrakenError("Both names and a target were given.", "Give one or the other.")
    campaigns = [{"command": command}] if command else _choose(load_project(file), names, file)
    wanted = list(_gather(campaigns, given))
    started = []
    with connect(url) as client:
        _warn_of_new_projects(client, wanted)
        uploader = Uploader(client)
        for settings, is_one_of_many in wanted:
            sent = uploader.upload(settings, is_one_of_many) if upload else _absolute(settings)
            started.append(client.create(sent))
            if not as_json:
                show(f"{started[-1].id}  {started[-1].name}")
    if as_json:
        is_one = command and not wanted[0][1]
        show_json(started[0] if is_one else Page(items=started))


@with_settings(*ALL)
def push(
    given: Given,
    command: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME... | FOLDER | TARGET [-- ARG | @@]", help="The builds to send."
        ),
    ] = None,
    file: ProjectFile = Path(FILE),
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Send new builds to their campaigns on a daemon.

    A target that has no campaign gets one. Give a target, a folder of targets, or the names of
    campaigns in kraken.toml. With none of those, all of that file's are pushed. Only the files
    that the daemon lacks are sent.

    Exits 2 if any build was refused. That campaign goes on with its previous build.
    """
    from kraken_server.cli.uploader import Uploader
    from kraken_server.client import ApiError

    wanted = list(_gather(_named_campaigns(command or [], file), given))
    pushes, refused = [], []
    with connect(url) as client, closing(Uploader(client)) as uploader:
        _warn_of_new_projects(client, wanted)
        uploads = [uploader.upload_later(*each) for each in wanted]
        for (settings, _), upload in zip(wanted, uploads, strict=True):
            try:
                pushes.append(done := client.push(upload.result()))
            except KrakenError as error:
                if isinstance(error, ApiError) and error.status in (0, 401):
                    raise
                refused.append(settings.title)
                complain(f"{settings.title}: {error}")
                continue
            if not as_json:
                show(f"{done.outcome:<10} {done.campaign.id}  {done.campaign.name}")
    if as_json:
        show_json(Page(items=pushes))
    if refused:
        raise KrakenError(f"These were not pushed: {', '.join(refused)}.", "")


def _warn_of_new_projects(client: "Client", wanted: list[tuple[Settings, bool]]) -> None:
    """Points out a project that does not exist yet, since its name may be mistyped."""
    if named := {settings.project for settings, _ in wanted if settings.project}:
        known = [each.name for each in client.projects()]
        for name in sorted(named - set(known)):
            if similar := get_close_matches(name, known, 1):
                warn(f"there is no project {name} yet. Did you mean {similar[0]}?")


def _gather(campaigns: Sequence[Given], given: Given) -> Iterator[tuple[Settings, bool]]:
    """Yields each campaign's settings, and whether its target comes from a folder of targets.

    The options that were given on the command line override each campaign's own.
    """
    from kraken_server.target.discovery import settings_by_target

    if len(json.dumps(given.get("diff"))) > _LONGEST_SENT_DIFF:
        warn("the diff is too large to send, so it will not steer the fuzzing. Give a part of it.")
        given = {name: value for name, value in given.items() if name != "diff"}
    for settings in [validate(each | given) for each in campaigns]:
        if os.path.isdir(settings.command[0]):
            yield from ((each, True) for each in settings_by_target(settings).values())
        else:
            yield settings, False


def _named_campaigns(words: list[str], file: Path) -> list[Given]:
    """Returns the settings of the campaigns that the words stand for.

    The words are a target's command, unless the first is the name of a campaign in the file.
    """
    may_be_names = not words or (file.exists() and not os.path.exists(words[0]))
    project = load_project(file) if may_be_names else {}
    if words and words[0] not in project:
        return [{"command": words}]
    return _choose(project, words, file)


def _choose(project: Mapping[str, Settings], names: list[str], file: Path) -> list[Given]:
    """Returns the settings of the file's campaigns that have these names, or else of them all."""
    if unknown := [name for name in names if name not in project]:
        remedy = f"It has {', '.join(project)}. A target's command goes after `--`."
        raise KrakenError(f"{file} has no campaign {unknown[0]}.", remedy)
    return [project[name].given() for name in names or project]


def _absolute(settings: Settings) -> Settings:
    return map_paths(settings, lambda path, _: absolute(path))
