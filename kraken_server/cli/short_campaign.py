"""Fuzzes a target for a few seconds in a scratch folder, for `kraken doctor` and `kraken init`."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from kraken_server.cli.local import LocalCampaign, LocalScheduler
from kraken_server.cli.progress import View
from kraken_server.corpus.seed_files import list_seeds
from kraken_server.models import Bug, FoundOption, State, Summary
from kraken_server.settings import Settings
from kraken_server.store.campaign_writer import CampaignWriter
from kraken_server.target.preflight import make_local


class ShortCampaign(NamedTuple):
    """What such a campaign has found."""

    summary: Summary
    options: list[FoundOption]
    corpus: list[bytes]  # the smallest first
    bugs: list[Bug]


class _SilentView(View):
    """A view that shows no progress."""

    def say(self, message: str) -> None:
        """Drops the message."""


def fuzz_briefly(settings: Settings, core_seconds: float) -> ShortCampaign:
    """Fuzzes for at most so long, not counting the target's start."""
    with (
        tempfile.TemporaryDirectory(prefix="kraken-trial-") as folder,
        CampaignWriter(Path(folder, "out")) as store,
    ):
        campaign = LocalCampaign(store, make_local(settings), _SilentView(), loaded=None)
        scheduler, is_done = LocalScheduler([campaign]), False

        def stop_when_done(summary: Summary, _: object) -> None:
            nonlocal is_done
            if summary.core_seconds > core_seconds and not scheduler.is_closing:
                is_done = True
                scheduler.stop_all(State.STOPPED)

        campaign.opened.recorder.listeners.append(stop_when_done)
        scheduler.run_to_end(dashboard=False)
        if scheduler.is_closing and not is_done:
            raise KeyboardInterrupt  # The scheduler has taken the signal.
        inputs = list_seeds(map(str, store.folder.glob("corpus")))
        corpus = [each.read() or b"" for each in inputs]
        return ShortCampaign(campaign.summary, store.options(), corpus, store.bugs())
