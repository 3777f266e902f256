"""The command `kraken doctor`."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import typer

from kraken_server.cli.options import RUNNING, Command, Given, validate, with_settings
from kraken_server.cli.output import message_lines, show
from kraken_server.doctor import CheckResult, Level, run_checks
from kraken_server.errors import KrakenError
from kraken_server.health import doubt_about
from kraken_server.models import Bug
from kraken_server.project_file import FILE, Project, read_project
from kraken_server.settings import Settings, check_skip_options

MACHINE_FAULTY = 1
NOTHING_FUZZED = 2
_TRIAL = {"duration_s": 180, "execs": 200_000, "max_cores": 1}
_TRIAL_S = 4  # the core time to fuzz for, not counting the target's start


@with_settings("seeds", "dictionaries", "sanitized", "fuzz_options", "skip_options", *RUNNING)
def doctor(given: Given, command: Command = None) -> None:
    """Check that this machine, and a target, are ready to fuzz.

    Checks the compilers and the sandbox, and fuzzes TARGET, if given, for a few seconds. In a
    folder that `kraken init` has set up, the default is each target there. A harness is also
    checked for signs that it misuses its library.

    Exits 1 if something on this machine does not work, or else 2 if a target cannot be fuzzed, and
    0 if there are at most warnings.
    """
    wanted = {"target": validate(given | {"command": command} | _TRIAL)} if command else {}
    if not command and (project := _project_here()):
        campaigns = project.campaigns
        wanted = {
            name: validate(campaigns[name].given() | given | _TRIAL) for name in project.recipes
        }
    for settings in wanted.values():
        check_skip_options(settings, given)
    with tempfile.TemporaryDirectory(prefix="kraken-doctor-") as folder:
        levels = list(map(_report, run_checks(Path(folder))))
    of_targets = [_report(each) for pair in wanted.items() for each in _check_target(*pair)]
    if Level.ERROR in levels:
        raise typer.Exit(MACHINE_FAULTY)
    raise typer.Exit(NOTHING_FUZZED if Level.ERROR in of_targets else 0)


def _project_here() -> Project | None:
    """Returns the kraken.toml in this folder. One that is faulty does not stop the other checks."""
    try:
        return read_project(Path(FILE)) if Path(FILE).exists() else None
    except KrakenError as error:
        _report(CheckResult(Level.WARNING, "project", str(error)))
        return None


def _report(result: CheckResult) -> Level:
    show(*message_lines(f"{result.level:<8}{result.topic:<11} {result.text}"))
    return result.level


def _check_target(topic: str, settings: Settings) -> Iterator[CheckResult]:
    from kraken_server.cli.short_campaign import fuzz_briefly

    summary, options, corpus, bugs = fuzz_briefly(settings, _TRIAL_S)
    figures = (
        f"the {summary.runner} runner made {summary.execs_per_s:,.0f} runs a second; "
        f"edges {summary.edges:,} of {summary.edges_total:,}, bugs {summary.bugs}"
    )
    doubt = None if summary.bugs else doubt_about(summary)
    problem = summary.error or (doubt and str(doubt))
    yield CheckResult(Level.ERROR if problem else Level.OK, topic, problem or figures)
    if fuzzed := sum(not option.dropped for option in options):
        text = f"found {len(options):,}, of which {fuzzed:,} can be fuzzed"
        yield CheckResult(Level.OK, "options", text)
    for notice in summary.warnings:
        if notice is not doubt:
            yield CheckResult(Level.WARNING, topic, str(notice))
    if not summary.error:
        yield from _check_for_misuse(settings, corpus, bugs)


def _check_for_misuse(
    settings: Settings, corpus: list[bytes], bugs: list[Bug]
) -> Iterator[CheckResult]:
    from msgspec.structs import replace

    from kraken_server.analysis.sampling import Sample
    from kraken_server.corpus.seed_files import list_seeds
    from kraken_server.ipc.binary_info import binary_info_of
    from kraken_server.target.command import library_path
    from kraken_server.target.oss_fuzz import with_oss_fuzz_files
    from kraken_server.target.preflight import make_local, target_of
    from kraken_server.triage.harness_check import check_harness

    settings = with_oss_fuzz_files(make_local(settings))[0]
    if (binary := binary_info_of(settings.command[0])).is_harness and binary.is_ours:
        target = replace(target_of(settings, library_path()), leaks=settings.leaks)
        seeds = [Sample(each.path, each.read_or_fail()) for each in list_seeds(settings.seeds)]
        found = list(check_harness(target, seeds, corpus, bugs))
        yield from (CheckResult(Level.WARNING, "harness", str(each)) for each in found)
        if not found:
            yield CheckResult(Level.OK, "harness", "it shows no sign of misusing its library")
