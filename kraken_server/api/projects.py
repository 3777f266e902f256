"""Routes for projects: their limits, and their reports."""

import re
from datetime import date
from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query, Response
from pydantic import BeforeValidator

from kraken_server.api.access import GuardedRoute, TheDaemon, TheScope, by_project, for_machine
from kraken_server.daemon.reports import as_csv, report_on
from kraken_server.daemon.scope import Scope
from kraken_server.errors import KrakenError, NotFoundError, concerning
from kraken_server.models import Page, Severity, now
from kraken_server.resources import Project, ProjectLimits, ProjectReport

router = APIRouter(prefix="/projects", tags=["projects"], route_class=GuardedRoute)

_USUAL_DAYS = 30
_Deadline = Annotated[
    int, Query(ge=0, le=10_000, description="The days after which such a bug is overdue.")
]


def _check_day(text: str) -> str:
    """Refuses a number, which pydantic would take for the seconds since 1970."""
    if not re.fullmatch(r"\d{4}-\d\d-\d\d", text):
        raise ValueError("It must be a date, such as 2030-01-31.")
    return text


_Day = Annotated[date, BeforeValidator(_check_day)]


@router.get("")
@by_project
async def list_projects(daemon: TheDaemon, scope: TheScope) -> Page[Project]:
    """Lists the projects, with their limits and what they use."""
    return Page(items=daemon.projects.describe(scope))


@router.patch("/{name:path}/limits")
@for_machine
async def change_limits(
    daemon: TheDaemon,
    name: Annotated[str, Path(min_length=1, max_length=100)],
    limits: ProjectLimits,
) -> Project:
    """Changes the given limits of a project, which need have no campaign yet. Null removes one."""
    return await daemon.projects.change(name, limits)


@router.get(
    "/{name:path}/report",
    response_model=ProjectReport,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
)
def get_project_report(
    daemon: TheDaemon,
    name: str,
    since: Annotated[
        _Day | None, Query(description="The first day. By default, 30 are counted.")
    ] = None,
    until: Annotated[
        _Day | None, Query(description="The last day, by UTC. By default, today.")
    ] = None,
    high_days: _Deadline = 30,
    medium_days: _Deadline = 60,
    low_days: _Deadline = 90,
    form: Annotated[Literal["json", "csv"], Query(alias="format")] = "json",
) -> ProjectReport | Response:
    """Reports on a project's bugs, coverage, health and core time over some days."""
    last = min(until or date.max, now().date())
    first = since or date.fromordinal(max(1, last.toordinal() - _USUAL_DAYS + 1))
    if first > last:
        with concerning("since"):
            raise KrakenError(
                f"The period starts on {first}, after its end.", f"It ends on {last}."
            )
    deadlines = {Severity.HIGH: high_days, Severity.MEDIUM: medium_days, Severity.LOW: low_days}
    campaigns = [each.summary for each in daemon.campaign_index.listings(Scope(frozenset([name])))]
    if not campaigns:
        raise NotFoundError(f"project {name} that has a campaign")
    report = report_on(name, campaigns, daemon.campaign_folders.read, (first, last), deadlines)
    # Without the byte-order mark, Excel would not read it as UTF-8.
    return Response(f"\ufeff{as_csv(report)}", media_type="text/csv") if form == "csv" else report
