"""The command `kraken cover`."""

import os
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from kraken_server.cli.campaign_folders import Skipped, read_campaign
from kraken_server.cli.coverage_text import (
    format_comparison,
    format_coverage,
    format_options,
    format_source,
    format_suggestions,
)
from kraken_server.cli.options import TEXT, AsJson, option
from kraken_server.cli.output import show, show_json, warn
from kraken_server.cli.urls import is_link, parse_link
from kraken_server.errors import KrakenError
from kraken_server.models import CorpusInput, FoundOption, OptionAdvice

if TYPE_CHECKING:
    from collections.abc import Callable

    from kraken_server.cli.coverage_places import LocalCoverage
    from kraken_server.client import RemoteCoverage

_TOP_OPTIONS = 10
_USUAL_ENTRY_POINTS = 5
_ALL_ENTRY_POINTS = 30


class _Subject(NamedTuple):
    """The coverage that the command is about, and what else it shows of those campaigns."""

    coverage: "LocalCoverage | RemoteCoverage"
    locate: "Callable[[CorpusInput], str]"
    options: list[FoundOption]  # These are listed only for a single campaign.
    advise: "Callable[[], OptionAdvice | None]"


def cover(
    folder: Annotated[
        str,
        typer.Argument(
            metavar="DIR | URL", help="A campaign's folder, a folder of them, or a link."
        ),
    ],
    file: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[DIR...] [FILE]", help="More campaigns, and a source file to show."
        ),
    ] = None,
    functions: Annotated[bool, typer.Option("--functions", help="List each function too.")] = False,
    blockers: Annotated[int, option("N", "How many blockers to list.", min=0)] = 10,
    entry_points: Annotated[
        bool, typer.Option("--entry-points", help="List only public functions that are not called.")
    ] = False,
    all_options: Annotated[
        bool, typer.Option("--options", help="List all the target's options that were found.")
    ] = False,
    against: Annotated[
        str | None,
        option(
            "DIR|BUILD", "Compare with other campaigns, a revision, a build's id or `previous`."
        ),
    ] = None,
    lcov: Annotated[bool, typer.Option("--lcov", help="Print an lcov tracefile.")] = False,
    dismiss: Annotated[list[str] | None, option("ID", "Hide a suggestion from now on.")] = None,
    restore: Annotated[list[str] | None, option("ID", "Show a dismissed suggestion again.")] = None,
    dismissed: Annotated[
        bool, typer.Option("--dismissed", help="List dismissed suggestions too.")
    ] = False,
    project: Annotated[
        str | None, typer.Option(help="Merge this project's campaigns.", **TEXT)
    ] = None,
    dependencies: Annotated[
        bool, typer.Option("--dependencies", help="Count a Rust project's dependencies too.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show which lines are covered, and how to reach more.

    Several campaigns are merged by source line. The suggestions are entry points, which are public
    functions that no target calls, and blockers, which are conditions that no input gets past.
    """
    places = [folder, *(file or [])]
    shown = places.pop() if file and not os.path.isdir(file[-1]) else None
    views = {"--options": all_options, "--entry-points": entry_points, "--against": against}
    views |= {"--dismiss or --restore": bool(dismiss or restore), "--lcov": lcov}
    # Release 1.0 ignored a file beside --lcov.
    chosen = [name for name, value in (views | {"a file": not lcov and shown}).items() if value]
    if chosen[1:]:
        raise KrakenError(f"{chosen[0]} cannot be used with {chosen[1]}.", "Give one of them.")
    skipped = Skipped()
    with ExitStack() as stack:
        subject = _open(places, project, dependencies, skipped, stack)
        coverage = subject.coverage
        if dismiss or restore:
            _change(coverage, dismiss or [], restore or [])
        elif lcov:
            _show_lcov(coverage.lcov())
        elif shown:
            _show(source := coverage.source(shown), as_json, lambda: format_source(source))
        elif against:
            _show(found := coverage.comparison(against), as_json, lambda: format_comparison(found))
        elif entry_points:
            points = coverage.suggestions(0, _ALL_ENTRY_POINTS, dismissed)
            _show(points, as_json, lambda: format_suggestions(points, subject.locate))
        elif all_options and not as_json:
            _show_options(subject)
        else:
            _show_report(subject, blockers, dismissed, functions=functions, as_json=as_json)
    skipped.raise_if_any()


def _open(
    places: list[str], project: str | None, dependencies: bool, skipped: Skipped, stack: ExitStack
) -> _Subject:
    if any(map(is_link, places)):
        return _open_link(places, project, dependencies, stack)
    from kraken_server.analysis.view import ranked_options
    from kraken_server.cli.coverage_places import LocalCoverage

    local, options = LocalCoverage(places, project, skipped, dependencies), []
    if len(local.folders) == 1:
        with read_campaign(local.folders[0]) as reader:
            options = ranked_options(reader)
    return _Subject(local, local.locate, options, lambda: local.view.option_advice())


def _open_link(
    places: list[str], project: str | None, dependencies: bool, stack: ExitStack
) -> _Subject:
    from kraken_server.client import Client

    address = parse_link(places[0])
    if places[1:] or bool(address.campaign) == bool(project):
        remedy = "Give one campaign's link, or else the daemon's link and --project."
        raise KrakenError("It is not clear which campaigns to show.", remedy)
    client = stack.enter_context(Client(address.daemon))

    def locate(found: CorpusInput) -> str:
        return f"{client.url}/api/v1/campaigns/{found.campaign}/corpus/{found.name}"

    if not (campaign := address.campaign):
        return _Subject(
            client.project_coverage(project or "", dependencies), locate, [], lambda: None
        )
    coverage = client.source_coverage(campaign, dependencies)
    return _Subject(
        coverage, locate, client.options(campaign), lambda: client.option_advice(campaign)
    )


def _show(model: object, as_json: bool, as_text: "Callable[[], list[str]]") -> None:
    if as_json:
        show_json(model)
    else:
        show(*as_text())


def _change(
    coverage: "LocalCoverage | RemoteCoverage", dismiss: list[str], restore: list[str]
) -> None:
    for suggestion in dismiss:
        coverage.dismiss(suggestion)
        show(f"Dismissed {suggestion}. --restore {suggestion} brings it back.")
    for suggestion in restore:
        coverage.restore(suggestion)
        show(f"Restored {suggestion}.")


def _show_lcov(tracefile: str) -> None:
    from kraken_server.coverage.lcov import renamed_files

    show(*tracefile.splitlines())
    for name in renamed_files(tracefile):
        cause = f"the tracefile escapes the name of {name}, so genhtml will not find that file."
        warn(f"{cause} Rename it, and build the target again.")


def _show_options(subject: _Subject) -> None:
    if subject.options:
        show(*format_options(subject.options, len(subject.options)))
    else:
        reason = "They are listed for one campaign at a time, if it has run with --fuzz-options."
        show(f"There are no options to list. {reason}", *_format_advice(subject.advise()))


def _format_advice(advice: OptionAdvice | None) -> list[str]:
    return ["", advice.message, advice.remedy] if advice else []


def _show_report(
    subject: _Subject, blockers: int, dismissed: bool, *, functions: bool, as_json: bool
) -> None:
    summary = subject.coverage.summary()
    found = subject.coverage.suggestions(blockers, min(blockers, _USUAL_ENTRY_POINTS), dismissed)
    if as_json:
        extras = {"options": subject.options, "option_advice": subject.advise()}
        show_json(dict(summary) | dict(found) | extras | {"notes": summary.notes + found.notes})
        return
    show(*format_coverage(summary, functions))
    if subject.options:
        show("", *format_options(subject.options, _TOP_OPTIONS))
    if blockers:
        show("", *format_suggestions(found, subject.locate))
