"""The commands for a daemon that several teams share: `token`, `project` and `report`."""

from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from enum import StrEnum
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from kraken_server.cli.options import TEXT, AsJson, option
from kraken_server.cli.output import paragraphs, show, show_json, tell, warn, write_text
from kraken_server.cli.progress import tabulate
from kraken_server.cli.remote import Url, connect, warn_of_empty_project
from kraken_server.errors import KrakenError
from kraken_server.models import Page, now
from kraken_server.resources import (
    AccessToken,
    NewToken,
    Project,
    ProjectLimits,
    ProjectReport,
    Role,
)
from kraken_server.settings import explain
from kraken_server.util.text import parse_duration, parse_size

_NONE = "none"
_FLAGS = {"name": "NAME", "projects": "--project", "disk_bytes": "--quota"}


class TokenAction(StrEnum):
    """What `kraken token` is to do."""

    CREATE = "create"
    LIST = "list"
    REVOKE = "revoke"


def token(
    action: Annotated[TokenAction, typer.Argument(metavar="create | list | revoke")],
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The token's name.")] = None,
    role: Annotated[Role, typer.Option(help="What a new token may do.")] = Role.READER,
    project: Annotated[
        list[str] | None,
        typer.Option(help="Limit a new token to this project. Repeatable.", **TEXT),
    ] = None,
    expires: Annotated[
        str | None, option("TIME|DATE", "When a new token expires, such as 90d or 2030-01-31.")
    ] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Create, list or revoke a daemon's access tokens.

    A new token's secret is printed once, alone on stdout.
    """
    if (action is TokenAction.LIST) == bool(name):
        raise KrakenError(f"`token {action}` takes {'no' if name else 'a'} name.", "See --help.")
    with connect(url) as client:
        if action is TokenAction.REVOKE:
            client.revoke_token(name or "")
            tell(f"The token {name} is revoked.")
        elif action is TokenAction.CREATE:
            fields = {"name": name, "role": role, "projects": project or None}
            new = _valid(NewToken, fields | {"expires_at": _expiry(expires)})
            for named in set(project or ()) - {each.name for each in client.projects()}:
                if "," in named:
                    raise KrakenError(f"There is no project {named}.", "Give --project for each.")
                warn_of_empty_project(client, named)
            issued = client.create_token(new)
            if as_json:
                return show_json(issued)
            show(issued.token)
            tell(f"That is the secret of {issued.name}. It is shown only this once.")
            _, _, projects, end = _token_row(issued)
            tell(f"Its role: {role}. Its projects: {projects}. It expires: {end}.")
        elif as_json:
            show_json(Page(items=client.tokens()))
        else:
            heading = ["NAME", "ROLE", "PROJECTS", "EXPIRES"]
            show(*tabulate([heading, *map(_token_row, client.tokens())]))
    return None


def project(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The project.")] = None,
    weight: Annotated[float | None, option("N", "Its share of the cores. By default, 1.")] = None,
    max_cores: Annotated[str | None, option("N|none", "The most cores that it may use.")] = None,
    quota: Annotated[str | None, option("SIZE|none", "The most disk space.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List a daemon's projects, or set one's share of the cores and its disk quota."""
    fields: dict[str, object] = {} if weight is None else {"weight": weight}
    for field, text, parse, wanted in (
        ("max_cores", max_cores, int, "a number of cores, such as 4"),
        ("disk_bytes", quota, parse_size, "a size, such as 20G"),
    ):
        try:
            if text is not None:
                fields[field] = None if text.strip().lower() == _NONE else parse(text)
        except ValueError:
            raise KrakenError(f"{text} is not {wanted}.", "Give that, or none.") from None
    if fields and not name:
        raise KrakenError("No project was named.", "Give its name before the options.")
    with connect(url) as client:
        if name and fields:
            found = [client.change_limits(name, _valid(ProjectLimits, fields))]
            warn_of_empty_project(client, name)
        else:
            found = [each for each in client.projects() if name in (None, each.name)]
    if name and not found:
        raise KrakenError(f"There is no project {name}.", "`kraken project` lists them.")
    if as_json:
        show_json(found[0] if name else Page(items=found))
    else:
        heading = ["PROJECT", "CAMPAIGNS", "WORKERS", "BUGS", "WEIGHT", "MAX CORES", "DISK (MiB)"]
        show(*tabulate([heading, *map(_project_row, found)]))


def report(
    name: Annotated[str, typer.Argument(metavar="PROJECT", help="The project.")],
    since: Annotated[str | None, option("DATE", "The first day. By default, 30 days ago.")] = None,
    until: Annotated[str | None, option("DATE", "The last day, by UTC. By default, today.")] = None,
    deadlines: Annotated[
        str, option("H,M,L", "The days after which a high, medium or low bug is overdue.")
    ] = "30,60,90",
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Report on a project's bugs, coverage, health and core-hours over some days."""
    if as_csv and as_json:
        raise KrakenError("Both --csv and --json were given.", "Give one or the other.")
    first, last = _day("--since", since), _day("--until", until)
    try:
        high, medium, low = map(int, deadlines.split(","))
    except ValueError:
        raise KrakenError("--deadlines needs three numbers.", "Write it like 30,60,90.") from None
    with connect(url) as client:
        if as_csv:
            return write_text(client.project_report_csv(name, first, last, (high, medium, low)))
        found = client.project_report(name, first, last, (high, medium, low))
    for note in found.notes:
        warn(note)
    return show_json(found) if as_json else show(*paragraphs(_format_report(found)))


def _valid(model: Any, fields: dict[str, Any]) -> Any:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        flags = ((str(each["loc"][0]), each) for each in error.errors())
        causes = (explain([_FLAGS.get(n, f"--{n.replace('_', '-')}")], each) for n, each in flags)
        raise KrakenError(" ".join(causes), "See --help.") from None


def _expiry(text: str | None) -> datetime | None:
    if text is None:
        return None
    with suppress(ValueError):
        when = datetime.fromisoformat(text.strip())
        return when.replace(tzinfo=when.tzinfo or UTC)
    try:
        return now() + timedelta(seconds=parse_duration(text))
    except (ValueError, OverflowError):
        raise KrakenError(f"{text} is not a time or a date.", "Write 90d or 2030-01-31.") from None


def _token_row(each: AccessToken) -> list[str]:
    end = f"{each.expires_at:%Y-%m-%d %H:%M} UTC" if each.expires_at else "never"
    end += " (expired)" if each.has_expired else ""
    return [each.name, each.role, ", ".join(each.projects or ["(all)"]), end]


def _day(flag: str, text: str | None) -> date | None:
    try:
        return date.fromisoformat(text.strip()) if text else None
    except ValueError:
        raise KrakenError(f"{flag} {text} is not a date.", "Write it like 2030-01-31.") from None


def _project_row(each: Project) -> list[str]:
    disk = "no quota"
    if each.disk_bytes is not None:
        disk = f"{(each.used_bytes or 0) / 2**20:,.2f} of {each.disk_bytes / 2**20:,.2f}"
    counts = (f"{count:,}" for count in (each.campaigns, each.degree, each.bugs))
    return [each.name, *counts, f"{each.weight:g}", str(each.max_cores or _NONE), disk]


def _format_report(found: ProjectReport) -> list[list[str]]:
    bugs = [["SEVERITY", "OPENED", "FIXED", "OPEN", "OVERDUE", "MEDIAN DAYS TO FIX"]]
    for each in found.bugs:
        counts = (f"{n:,}" for n in (each.opened, each.fixed, each.open, each.overdue))
        wait = "-" if each.median_days_to_fix is None else f"{each.median_days_to_fix:.1f}"
        bugs.append([each.severity, *counts, wait])
    overdue = [[b.id, b.severity, f"{b.days_open:,}", b.title] for b in found.overdue]
    builds = [[p.label, f"{p.edges:,}", f"{p.edges_total:,}", f"{p.bugs:,}"] for p in found.builds]
    unhealthy = [f"  {each.name}: {' '.join(each.reasons)}" for each in found.unhealthy]
    parts = [
        [f"{found.project}, {found.since} to {found.until}: {found.core_hours:,.1f} core-hours"],
        tabulate(bugs),
        overdue and tabulate([["OVERDUE", "SEVERITY", "DAYS OPEN", "TITLE"], *overdue]),
        builds and tabulate([["BUILD", "EDGES", "OF", "OPEN BUGS, WITH DUPLICATES"], *builds]),
        ["Unhealthy now:", *unhealthy] if unhealthy else ["No target is unhealthy now."],
    ]
    return [list(map(str, part)) for part in parts if part]
