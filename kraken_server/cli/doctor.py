"""The command `kraken doctor`."""

import tempfile
from pathlib import Path

import typer

from kraken_server.cli.options import RUNNING, Command, Given, validate, with_settings
from kraken_server.cli.output import message_lines, show
from kraken_server.cli.progress import View
from kraken_server.health import doubt_about
from kraken_server.models import FoundOption, State, Summary
from kraken_server.settings import Settings, check_skip_options
from kraken_server.store.campaign_writer import CampaignWriter

MACHINE_FAULTY = 1
NOTHING_FUZZED = 2
_TRIAL = {"duration_s": 180, "execs": 200_000, "max_cores": 1}
_TRIAL_S = 4  # the core time to fuzz for, not counting the target's start


class _SilentView(View):
    """A view that shows no progress."""

    def say(self, message: str) -> None:
        """Drops the message."""


@with_settings("seeds", "dictionaries", "sanitized", "fuzz_options", "skip_options", *RUNNING)
def doctor(given: Given, command: Command = None) -> None:
    """Check that this machine, and a target, are ready to fuzz.

    Checks the compilers and the sandbox, and fuzzes TARGET, if given, for a few seconds. Exits 1 if
    something on this machine does not work, or else 2 if the target cannot be fuzzed, and 0 if
    there are at most warnings.
    """
    from kraken_server.doctor import CheckResult, Level, run_checks

    def report(result: CheckResult) -> Level:
        show(*message_lines(f"{result.level:<8}{result.topic:<12}{result.text}"))
        return result.level

    settings = validate(given | {"command": command} | _TRIAL) if command else None
    if settings:
        check_skip_options(settings, given)
    with tempfile.TemporaryDirectory(prefix="kraken-doctor-") as folder:
        levels = list(map(report, run_checks(Path(folder))))
        if settings:
            summary, options = _try_target(Path(folder, "out"), settings)
            figures = (
                f"the {summary.runner} runner made {summary.execs_per_s:,.0f} runs a second; "
                f"edges {summary.edges:,} of {summary.edges_total:,}, bugs {summary.bugs}"
            )
            doubt = None if summary.bugs else doubt_about(summary)
            problem = summary.error or (doubt and str(doubt))
            report(CheckResult(Level.ERROR if problem else Level.OK, "target", problem or figures))
            if fuzzed := sum(not option.dropped for option in options):
                text = f"found {len(options):,}, of which {fuzzed:,} can be fuzzed"
                report(CheckResult(Level.OK, "options", text))
            for notice in summary.warnings:
                if notice is not doubt:
                    report(CheckResult(Level.WARNING, "target", str(notice)))
            if problem and Level.ERROR not in levels:
                raise typer.Exit(NOTHING_FUZZED)
    raise typer.Exit(MACHINE_FAULTY if Level.ERROR in levels else 0)


def _try_target(folder: Path, settings: Settings) -> tuple[Summary, list[FoundOption]]:
    from kraken_server.cli.local import LocalCampaign, LocalScheduler
    from kraken_server.target.preflight import make_absolute

    with CampaignWriter(folder) as store:
        campaign = LocalCampaign(store, make_absolute(settings), _SilentView(), loaded=None)
        scheduler = LocalScheduler([campaign])

        def stop_when_done(summary: Summary, _: object) -> None:
            if summary.core_seconds > _TRIAL_S:
                scheduler.stop_all(State.STOPPED)

        campaign.opened.recorder.listeners.append(stop_when_done)
        scheduler.run_to_end(dashboard=False)
        return campaign.summary, store.options()
