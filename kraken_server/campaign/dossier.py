"""A campaign's record, open for changes. It need not be running."""

import asyncio
from collections.abc import Awaitable, Callable

from kraken_server.campaign.companions import with_companions
from kraken_server.campaign.dictionary import load_tokens
from kraken_server.campaign.journal import Journal, Listener
from kraken_server.campaign.seeds import SeedFile, list_seeds
from kraken_server.errors import DiskFullError, KrakenError
from kraken_server.models import (
    DISK_FULL,
    Bug,
    BugEdit,
    BugStatus,
    Build,
    State,
    Summary,
    Worker,
    now,
)
from kraken_server.settings import MOST_ITEMS, Controls, MoreTokens, Settings
from kraken_server.store.campaign_writer import CampaignWriter
from kraken_server.store.space import has_room
from kraken_server.text import hide_values, printable
from kraken_server.threads import in_thread
from kraken_server.triage.ledger import Ledger
from kraken_server.triage.signature import Rules


class Dossier:
    """Making one blocks. Each change is stored before its call returns."""

    def __init__(
        self, store: CampaignWriter, settings: Settings, campaign_id: str, listener: Listener
    ) -> None:
        self.store = store
        self.committed = store.summary() or Summary(id=campaign_id, name="", created_at=now())
        draft = self.committed.model_copy(update={"degree": 0})
        self.journal = Journal(store, settings, draft, listener)
        self.ledger = Ledger(draft.id, store, lambda: self.journal.changes)
        self._apply(settings)
        self.committing = asyncio.Lock()
        # For whoever runs it:
        self.publish: Callable[[], Awaitable[None]] | None = None  # called before each commit
        self.workers: Callable[[], list[Worker]] = list
        self.new_seeds: list[SeedFile] = []
        self.new_tokens: list[bytes] | None = None

    async def commit(self) -> None:
        async with self.committing:
            if self.publish:
                await self.publish()
            ledger = self.ledger
            failing = sum(bug.fails_gate for bug in ledger.all()) if ledger.baseline else None
            self.journal.update(bugs=ledger.open_count, new_bugs=failing)
            self.committed = await self.journal.commit()

    async def set_state(self, state: State, error: str | None = None) -> None:
        self.journal.set_notice(DISK_FULL, False)
        self.journal.set_state(state, error)
        await self.commit()

    async def adjust(self, controls: Controls) -> None:
        self._apply(self.settings.model_copy(update=controls.given()))
        await self.commit()

    async def take_build(self, settings: Settings, build: Build) -> list[Build]:
        """While it is not running. Returns the builds that are still needed.

        A campaign that had finished or failed is queued, in the same commit.
        """
        stored = await in_thread(self.store.builds)
        self._apply(settings)
        self.ledger.build = build
        spent = {
            "limits_from_s": self.committed.elapsed_s,
            "limits_from_execs": self.committed.execs,
            "plateau_spent_s": 0,
        }
        self.journal.set_build(build, push_error=None, **spent)
        self.journal.emit("build.pushed", {"build": build.id, "revision": build.revision})
        if self.committed.state in (State.FINISHED, State.FAILED):
            self.journal.set_state(State.QUEUED)
        older = [each for each in stored if not each.pruned and each.id != build.id]
        previous = [each for each in older if each.id == self.committed.build] or older[-1:]
        needed = {each.id for each in previous}
        for bug in self.ledger.all():
            if bug.status is BugStatus.OPEN:
                needed |= {bug.found_in, bug.last_seen_in or bug.found_in}
        self.journal.changes.pruned_builds += (each.id for each in older if each.id not in needed)
        await self.commit()
        return [build, *(each for each in older if each.id in needed)]

    async def note_push(self, pushed: Settings, error: KrakenError | None) -> None:
        """Records a push that leaves the build as it was."""
        cause = error and hide_values(printable(str(error)), pushed.environment)
        self.journal.update(push_error=cause)
        if cause:
            self.journal.emit("build.failed", {"revision": pushed.revision, "error": cause})
        await self.commit()

    async def edit_bug(self, bug_id: str, edit: BugEdit, author: str) -> Bug:
        bug = self.ledger.edit(bug_id, edit, author)
        await self.commit()
        return bug

    async def add_seeds(self, paths: list[str]) -> None:
        """They are copied into the campaign's folder."""
        copies = await in_thread(self._copy_seeds, paths)
        self.new_seeds = self.new_seeds + copies

    async def add_tokens(self, more: MoreTokens) -> None:
        lists = {name: [*dict.fromkeys(getattr(self.settings, name) + new)] for name, new in more}
        if max(map(len, lists.values())) > MOST_ITEMS:
            cause = f"A campaign can have {MOST_ITEMS:,} tokens, and as many dictionaries."
            raise KrakenError(cause, "Put the tokens in a dictionary.")
        settings = self.settings.model_copy(update=lists)
        completed, *_ = await in_thread(with_companions, settings)
        self.new_tokens, notices = await load_tokens(completed)
        for notice in notices:
            self.journal.set_notice(notice, True)
        self._apply(settings)
        await self.commit()

    def _apply(self, settings: Settings) -> None:
        self.settings = settings
        self.journal.set_settings(settings)
        self.ledger.set_project(settings.project)
        self.ledger.set_rules(Rules(settings.ignore_frames, settings.split_functions))

    def _copy_seeds(self, paths: list[str]) -> list[SeedFile]:
        files = list_seeds(paths)
        if not has_room(self.store.folder, sum(file.size for file in files)):
            raise DiskFullError(self.store.folder)
        inputs = (data for file in files if (data := file.read()) is not None)
        return [SeedFile(len(data), str(self.store.add_seed(data))) for data in inputs]
