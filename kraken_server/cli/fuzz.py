"""The command `kraken fuzz`: its options, the settings that they make, and its exit status."""

import json
import os
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kraken_server.cli import options
from kraken_server.cli.bugs import format_bugs
from kraken_server.cli.campaign_folders import Skipped
from kraken_server.cli.options import AsJson, Command, Given, option, validate, with_settings
from kraken_server.cli.output import complain, paragraphs, show, show_json, tell, warn
from kraken_server.cli.progress import View, open_view, tabulate_campaigns
from kraken_server.errors import KrakenError
from kraken_server.health import doubt_about
from kraken_server.models import Bug, BugStatus, Page, Standing, State, Summary
from kraken_server.settings import Settings, check_skip_options
from kraken_server.store.campaign_reader import DATABASE, SARIF
from kraken_server.store.campaign_writer import CampaignWriter
from kraken_server.store.files import writing_to
from kraken_server.triage.sarif import write_sarif
from kraken_server.util.system import available_cores

if TYPE_CHECKING:
    from kraken_server.triage.baseline import Baseline

OPEN_BUGS = 1

# A command that names no target reuses these stored settings, but not the limits on the work.
_CARRIED_OVER = {
    *("command", "name", "dictionaries", "tokens", "sanitized", "source_root", "revision", "leaks"),
    *options.RUNNING,
}
# These are always reused, or leaving out an option or the seeds would change them by accident.
_KEPT = {"ignore_frames", "split_functions", "labels", "extension", "fuzz_options", "skip_options"}


@with_settings(*options.LOCAL)
def fuzz(
    given: Given,
    folder: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="The campaign's folder.")
    ],
    command: Command = None,
    baseline: Annotated[
        str | None, option("DIR|URL", "Start from this campaign, and fail only on new bugs.")
    ] = None,
    sarif: Annotated[
        Path | None,
        option("FILE", f"Write SARIF here. A baseline or several targets imply DIR/{SARIF}."),
    ] = None,
    dashboard: Annotated[
        bool | None,
        typer.Option(help="Serve a web dashboard. By default, only when run at a terminal."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Fuzz a target, or resume a campaign.

    If DIR holds a campaign, it is resumed, and the target may be left out. TARGET may be a folder
    of targets. A TIME is written like 30s or 1h30m, and a SIZE like 512M.

    Exits 0 if no bug is open, 1 if one is (with a baseline, a new one), and 2 if a campaign could
    not run, is damaged, or fuzzed nothing.
    """
    from kraken_server.cli.local import LocalCampaign, LocalScheduler
    from kraken_server.target.preflight import make_absolute

    is_many = bool(command and os.path.isdir(command[0]))
    skipped = Skipped()
    with ExitStack() as stack:
        stores, wanted = [], []
        for place, own in _settings_by_folder(folder, given, command, is_many).items():
            with skipped.on_error(place, is_many):
                store = stack.enter_context(CampaignWriter(place))
                wanted.append(make_absolute(_with_defaults(own, store.settings())))
                stores.append(store)
        pairs: Sequence[tuple[Settings, Baseline | None]] = [(each, None) for each in wanted]
        if baseline and wanted:
            pairs = _with_baselines(baseline, wanted, stack, skipped)
        campaigns = []
        for store, (settings, known) in zip(stores, pairs, strict=True):
            view = View(store.folder.name) if is_many else stack.enter_context(open_view())
            with skipped.on_error(store.folder, is_many):
                campaigns.append(LocalCampaign(store, settings, view, known))
        if not campaigns:
            skipped.raise_if_any()
        wants_dashboard = sys.stderr.isatty() if dashboard is None else dashboard
        LocalScheduler(campaigns).run_to_end(wants_dashboard)
        if campaigns[0].error and not is_many:
            raise campaigns[0].error
        found, readable = {}, []
        for store in (each.opened.store for each in campaigns):
            with skipped.on_error(store.folder, is_many):
                found[store.folder] = store.bugs()
                store.build()  # This raises if the build, which SARIF needs, is damaged.
                readable.append(store)
        if sarif or baseline or is_many:
            with writing_to((sarif := sarif or folder / SARIF).parent):
                sarif.write_text(json.dumps(write_sarif(*readable), indent=2))
    _report_results([each.summary for each in campaigns], found, skipped, is_many, as_json)


def _report_results(
    summaries: list[Summary],
    found: dict[Path, list[Bug]],
    skipped: Skipped,
    is_many: bool,
    as_json: bool,
) -> None:
    """Prints the campaigns' results, and raises unless the exit status is to be 0."""
    bugs = [bug for each in found.values() for bug in each if bug.status is BugStatus.OPEN]
    failing = sum(bug.fails_gate for bug in bugs)
    failed = [summary for summary in summaries if summary.state is State.FAILED]
    doubtful = [each for each in summaries if each not in failed and doubt_about(each)]
    if as_json:
        show_json(Page(items=summaries) if is_many else summaries[0])
    else:
        parts = [tabulate_campaigns(summaries)] if is_many else []
        if any(found.values()) or not (failed or doubtful or skipped.names):
            parts.append(format_bugs(found))
        show(*paragraphs(parts))
    for bug in bugs:
        if not bug.fails_gate and bug.baseline is not Standing.KNOWN:
            warn(f"bug {bug.id} ({bug.title}) is new, but flaky.")
    if any(summary.new_bugs is not None for summary in summaries):
        tell(f"Open bugs: {len(bugs)}. Of those, failing the gate: {failing}.")
    if failed and not is_many:
        raise KrakenError("The campaign failed.", failed[0].error or "")
    if doubtful and not is_many and not failing:
        raise_doubt(doubtful[0])
    if is_many:
        for summary in failed + doubtful:
            complain(f"{summary.name}: {summary.error or doubt_about(summary)}")
    if failing:
        raise typer.Exit(OPEN_BUGS)
    if failed:
        raise KrakenError(f"{len(failed)} of the {len(summaries)} targets could not run.", "")
    if doubtful:
        raise KrakenError(f"{len(doubtful)} of the {len(summaries)} targets have no result.", "")
    skipped.raise_if_any()


def raise_doubt(summary: Summary) -> None:
    """Raises an error if a lack of bugs in this campaign says nothing about its target."""
    if doubt := doubt_about(summary):
        raise KrakenError(doubt.message, doubt.remedy, doubt.stderr)


def _with_baselines(
    source: str, wanted: list[Settings], stack: ExitStack, skipped: Skipped
) -> Sequence[tuple[Settings, "Baseline | None"]]:
    """Pairs each target's settings with its baseline, whose corpus is added to the seeds."""
    from kraken_server.cli.baselines import LoadedBaseline, load_baselines
    from kraken_server.triage.baseline import Baseline

    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kraken-baseline-")))
    pairs = []
    baselines = load_baselines(source, wanted, scratch, skipped)
    for settings, loaded in zip(wanted, baselines, strict=True):
        if not loaded:
            which = "readable campaign" if skipped.names else "campaign"
            warn(f"the baseline has no {which} {settings.title}.")
        known, corpus = loaded or LoadedBaseline(Baseline(), [])
        update: dict[str, Any] = {"seeds": settings.seeds + corpus, "seed": settings.seed or 0}
        update["extension"] = settings.extension or known.extension
        for name in ("ignore_frames", "split_functions"):
            update[name] = list(dict.fromkeys(getattr(known, name) + getattr(settings, name)))
        pairs.append((settings.model_copy(update=update), known))
    return pairs


def _settings_by_folder(
    folder: Path, given: Given, command: list[str] | None, is_many: bool
) -> dict[Path, Given]:
    """Returns each campaign's folder, with the settings that were given for it."""
    from kraken_server.target.discovery import settings_by_target

    given = given | {"command": command} if command else given
    if not is_many:
        return {folder: given}
    if (folder / DATABASE).exists():
        raise KrakenError(f"{folder} holds the campaign of one target.", "Name another folder.")
    by_name = settings_by_target(validate(given))
    return {folder / name: settings.given() for name, settings in by_name.items()}


def _with_defaults(given: Given, stored: Settings | None) -> Settings:
    defaults: dict[str, Any] = {"max_cores": available_cores()}
    if stored:
        defaults |= stored.model_dump(include=_KEPT)
    if "command" not in given:
        if not stored:
            raise KrakenError("No target was given.", "Put its command after `--`.")
        defaults |= stored.model_dump(include=_CARRIED_OVER)
        defaults["dictionaries"] = list(filter(os.path.exists, stored.dictionaries))
    settings = validate(defaults | given)
    check_skip_options(settings, given)
    return settings
