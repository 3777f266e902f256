"""The command `kraken fuzz`: its options, the settings that they make, and its exit status."""

import json
import os
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

import typer

from kraken_server.cli import options
from kraken_server.cli.campaign_folders import Skipped, is_campaign
from kraken_server.cli.options import AsJson, Command, Given, option, validate, with_settings
from kraken_server.cli.output import complain, paragraphs, show, show_json, tell, warn
from kraken_server.cli.progress import View, open_view, tabulate_campaigns
from kraken_server.cli.verdict import Verdict
from kraken_server.errors import KrakenError
from kraken_server.health import doubt_about
from kraken_server.models import ChangeCoverage, Notice, Standing, State, Summary
from kraken_server.project_file import FILE, load_project, read_project
from kraken_server.settings import Settings, check_skip_options
from kraken_server.store.campaign_reader import DATABASE, MARKDOWN, SARIF
from kraken_server.store.campaign_writer import CampaignWriter
from kraken_server.store.files import writing_to
from kraken_server.triage.sarif import write_sarif
from kraken_server.util.system import available_cores

if TYPE_CHECKING:
    from kraken_server.cli.baselines import LoadedBaseline
    from kraken_server.cli.local import LocalCampaign

OPEN_BUGS = 1

# A command that names no target reuses these stored settings, but not the limits on the work.
_CARRIED_OVER = {
    *("command", "name", "project", "dictionaries", "tokens", "sanitized", "source_root"),
    *("revision", "leaks", *options.RUNNING),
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
        option("FILE", f"Write SARIF here. A gate or several targets imply DIR/{SARIF}."),
    ] = None,
    markdown: Annotated[
        Path | None,
        option("FILE", f"Write a summary here. --baseline or --diff implies DIR/{MARKDOWN}."),
    ] = None,
    require_changed: Annotated[
        float | None,
        typer.Option(
            help="Fail if a smaller share of the diff's lines is reached.", **options.PERCENT
        ),
    ] = None,
    allow_collapse: Annotated[
        bool,
        typer.Option("--allow-collapse", help="Pass even with under half the baseline's coverage."),
    ] = False,
    dashboard: Annotated[
        bool | None,
        typer.Option(help="Serve a web dashboard. By default, only when run at a terminal."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Fuzz a target, or resume a campaign.

    With no target, this resumes the campaign in DIR, or else fuzzes all the targets in kraken.toml.
    TARGET may be a folder of targets. A TIME is written like 30s or 1h30m, and a SIZE like 512M.

    Exits 0 if no bug is open, 1 if one is (with a baseline, a new one) or if too little was
    reached, and 2 if a campaign could not run, is damaged, or fuzzed nothing.
    """
    from kraken_server.cli.local import LocalCampaign, LocalScheduler
    from kraken_server.node.spare_worker import spare_worker
    from kraken_server.target.preflight import make_local

    if require_changed is not None and "diff" not in given:
        raise KrakenError("--require-changed needs a diff.", "Give --diff as well.")
    is_project = not command and os.path.exists(FILE) and not is_campaign(folder)
    is_many = is_project or bool(command and os.path.isdir(command[0]))
    skipped = Skipped()
    with ExitStack() as stack:
        stack.enter_context(spare_worker())
        stores, wanted = [], []
        places = _from_project(folder, given) if is_project else None
        for place, own in (places or _settings_by_folder(folder, given, command, is_many)).items():
            with skipped.on_error(place, is_many):
                store = stack.enter_context(CampaignWriter(place))
                wanted.append(make_local(_with_defaults(own, store.settings())))
                stores.append(store)
        pairs: Sequence[tuple[Settings, LoadedBaseline | None]] = [(each, None) for each in wanted]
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
        found, readable, changes = {}, [], {}
        for store in (each.opened.store for each in campaigns):
            with skipped.on_error(store.folder, is_many):
                found[store.folder] = store.bugs()
                store.build()  # This raises if the build, which SARIF needs, is damaged.
                changes[store.folder] = store.changed_lines()
                readable.append(store)
        verdict = Verdict(
            summaries=[each.summary for each in campaigns],
            found=found,
            unread=skipped.names,
            collapses={each.summary.name: c for each in campaigns if (c := _collapse_of(each))},
            allows_collapse=allow_collapse,
            required_percent=require_changed,
        )
        if "diff" in given:
            verdict.changes = ChangeCoverage.merge(list(filter(None, changes.values())))
        is_gate = bool(baseline) or "diff" in given
        if sarif or is_gate or is_many:
            _write(sarif or folder / SARIF, json.dumps(write_sarif(*readable), indent=2))
        if markdown or is_gate:
            _write(markdown or folder / MARKDOWN, verdict.markdown())
    if as_json:
        items = [
            _as_json(each, verdict, changes.get(each.opened.store.folder)) for each in campaigns
        ]
        whole = {"changes": verdict.changes} if verdict.changes else {}
        show_json({"items": items, "next": None} | whole if is_many else items[0])
    else:
        table = [tabulate_campaigns(verdict.summaries)] if is_many else []
        show(*paragraphs(table + verdict.text()))
    _exit_by(verdict, skipped, is_many)


def _write(path: Path, text: str) -> None:
    with writing_to(path.parent):
        path.write_text(text, encoding="utf-8")


def _collapse_of(local: "LocalCampaign") -> Notice | None:
    """Compares a campaign's coverage with its baseline's, if it has one and has run."""
    now, loaded = local.summary, local.baseline
    if not (loaded and loaded.summary) or now.state is State.FAILED:
        return None
    from kraken_server.analysis.builds import load_fuzzed
    from kraken_server.coverage.report import CoverageReport
    from kraken_server.diff.collapse import find_collapse

    def read_report() -> CoverageReport:
        return CoverageReport([load_fuzzed(local.opened.store).measured])

    notice = find_collapse(
        now, loaded.summary, local.opened.settings.diff, read_report, loaded.read_lines, warn
    )
    if notice and not (loaded.has_whole_corpus and local.has_run_corpus):
        cause = f"{now.name} covers far less than its baseline, but has not run all of its corpus."
        warn(f"{cause} Allow more time, to see whether coverage has collapsed.")
        return None
    return notice


def _as_json(local: "LocalCampaign", verdict: Verdict, changes: ChangeCoverage | None) -> object:
    summary = local.summary
    if collapse := verdict.collapses.get(summary.name):
        summary = summary.model_copy(update={"warnings": [*summary.warnings, collapse]})
    own = {"changes": changes or ChangeCoverage()} if verdict.changes else {}
    return summary.model_dump(mode="json") | own


def _exit_by(verdict: Verdict, skipped: Skipped, is_many: bool) -> None:
    """Says why the job fails, if it does, and raises unless the exit status is to be 0."""
    summaries, failed, doubtful = verdict.summaries, verdict.failed, verdict.doubtful
    bugs, failures = verdict.open_bugs, verdict.failures()
    for bug in bugs:
        if not bug.fails_gate and bug.baseline is not Standing.KNOWN:
            warn(f"bug {bug.id} ({bug.title}) is new, but flaky.")
    if uncounted := verdict.uncounted_files():
        warn(
            f"--require-changed counts only C and C++, and not {uncounted[0]}. See `kraken cover`."
        )
    if has_baseline := any(summary.new_bugs is not None for summary in summaries):
        failing = sum(bug.fails_gate for bug in bugs)
        tell(f"Open bugs: {len(bugs)}. Of those, failing the gate: {failing}.")
    if failures and (has_baseline or verdict.changes):
        tell(" ".join(["The job fails.", *failures]))
    elif verdict.has_result and (has_baseline or verdict.changes):
        tell("The job passes.")
    if failed and not is_many:
        raise KrakenError("The campaign failed.", failed[0].error or "")
    if doubtful and not is_many and not failures:
        raise_doubt(doubtful[0])
    if is_many:
        for summary in failed + doubtful:
            complain(f"{summary.name}: {summary.error or doubt_about(summary)}")
    if failures:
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
) -> Sequence[tuple[Settings, "LoadedBaseline"]]:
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
        known, corpus, *_ = loaded = loaded or LoadedBaseline(Baseline(), [])
        update: dict[str, Any] = {"seeds": settings.seeds + corpus, "seed": settings.seed or 0}
        update["extension"] = settings.extension or known.extension
        if "fuzz_options" not in settings.model_fields_set and settings.confinement:
            update["fuzz_options"] = known.fuzz_options and not settings.socket
        for name in ("ignore_frames", "split_functions", "skip_options"):
            update[name] = list(dict.fromkeys(getattr(known, name) + getattr(settings, name)))
        pairs.append((settings.model_copy(update=update), loaded))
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


def _from_project(folder: Path, given: Given) -> dict[Path, Given]:
    """Returns the folder and the settings of each campaign in kraken.toml."""
    project, found = read_project(Path(FILE)), dict[Path, Given]()
    for name, settings in load_project(Path(FILE)).items():
        if name in project.recipes and not os.path.exists(settings.command[0]):
            raise KrakenError(f"{settings.command[0]} has not been built.", "Run `kraken build`.")
        own = settings.given() | given | {"name": settings.name}
        place = folder / quote(name, safe=" +,=@").replace(".", "%2E", name.startswith("."))
        found |= _settings_by_folder(place, own, None, os.path.isdir(settings.command[0]))
    # The campaigns of one command share its time and its cores.
    for field, flag in (("duration_s", "--duration"), ("max_cores", "--max-cores")):
        if len({each.get(field) for each in found.values()}) > 1:
            cause = f"The campaigns in {FILE} differ in {field}, which they must share here."
            raise KrakenError(cause, f"Give {flag}, or set it only under [defaults].")
    return found


def _with_defaults(given: Given, stored: Settings | None) -> Settings:
    defaults: dict[str, Any] = {"max_cores": available_cores()}
    if stored:
        defaults |= stored.model_dump(include=_KEPT)
    if "command" not in given:
        if not stored:
            raise KrakenError(
                "No target was given.", "Put its command after `--`, or run `kraken init`."
            )
        defaults |= stored.model_dump(include=_CARRIED_OVER)
        defaults["dictionaries"] = list(filter(os.path.exists, stored.dictionaries))
    settings = validate(defaults | given)
    check_skip_options(settings, given)
    return settings
