"""Runs one campaign in this process, until it ends or a signal stops it."""

import asyncio
import signal
import time
from contextlib import AsyncExitStack
from importlib import import_module

from kraken_server.campaign.campaign import Campaign, new_id
from kraken_server.campaign.cores import OwnCores
from kraken_server.campaign.dossier import Dossier
from kraken_server.campaign.preflight import anchor
from kraken_server.cli import STARTED
from kraken_server.cli.progress import View, open_view
from kraken_server.errors import KrakenError
from kraken_server.executor.executor import StoppedError
from kraken_server.models import DISK_FULL, State, Summary
from kraken_server.settings import Settings
from kraken_server.store.campaign_writer import CampaignWriter
from kraken_server.threads import in_thread

_CLOSING_S = 0.25  # kept back from the duration, for the last commit and the interpreter's exit


def run_in_foreground(store: CampaignWriter, settings: Settings, dashboard: bool) -> Summary:
    try:
        return asyncio.run(_run(store, anchor(settings), dashboard))
    except StoppedError:
        raise KrakenError("Stopped before the target had started.", "Nothing was stored.") from None


async def _run(store: CampaignWriter, settings: Settings, dashboard: bool) -> Summary:
    # Most of a very short duration would otherwise go on starting up.
    overhead_s = min(time.monotonic() - STARTED + _CLOSING_S, (settings.duration_s or 0) / 4)
    with open_view() as view:
        dossier = Dossier(store, settings, new_id(), view.show)
        campaign = Campaign(
            dossier,
            cores=OwnCores(),
            from_s=dossier.committed.elapsed_s - overhead_s,
            from_execs=dossier.committed.execs,
            on_hold=lambda: view.warn(DISK_FULL),
        )
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                asyncio.get_running_loop().add_signal_handler(number, campaign.stop)
        plan = await campaign.prepare()
        await dossier.set_state(State.STARTING)
        running = asyncio.create_task(campaign.run(plan))
        async with AsyncExitStack() as stack:
            if dashboard:
                await _offer_dashboard(dossier, stack, view)
            return await running


async def _offer_dashboard(dossier: Dossier, stack: AsyncExitStack, view: View) -> None:
    sidecar = await in_thread(
        import_module, "kraken_server.api.sidecar"
    )  # slow: it fuzzes meanwhile
    try:
        view.say(f"dashboard: {await stack.enter_async_context(sidecar.serve_dashboard(dossier))}")
    except (KrakenError, OSError) as error:
        view.say(f"warning: there is no dashboard. {error}")
