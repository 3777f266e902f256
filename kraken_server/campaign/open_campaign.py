"""Makes changes to a stored campaign, whether it is running or not."""

import os
from collections.abc import Collection

from kraken_server.corpus.conversations import as_conversations
from kraken_server.corpus.dictionary import load_tokens
from kraken_server.corpus.seed_files import SeedFile, list_seeds
from kraken_server.errors import ChangedMeanwhileError, DiskFullError, KrakenError, concerning
from kraken_server.models import (
    DISK_FULL,
    Bug,
    BugEdit,
    BugEdits,
    BugStatus,
    Build,
    EditedBugs,
    State,
    Summary,
    now,
)
from kraken_server.settings import MOST_ITEMS, Controls, MoreTokens, Settings
from kraken_server.store.campaign_writer import CampaignWriter
from kraken_server.store.files import has_room
from kraken_server.store.recorder import Listener, Recorder
from kraken_server.target.oss_fuzz import with_oss_fuzz_files
from kraken_server.target.saved_builds import thin_history
from kraken_server.triage.baseline import Baseline
from kraken_server.triage.bugs import BugTracker, Linker
from kraken_server.triage.dedup import Rules
from kraken_server.triage.other_build import KeptBuild
from kraken_server.util.text import hide_values, printable
from kraken_server.util.threads import in_thread


class OpenCampaign:
    """A campaign that is open for changes, with its store, settings, recorder and bugs.

    The constructor blocks. Each change is stored before its method returns.
    """

    def __init__(
        self,
        store: CampaignWriter,
        settings: Settings,
        campaign_id: str,
        listener: Listener,
        *,
        baseline: Baseline | None = None,
        baseline_build: KeptBuild | None = None,
        link: Linker = lambda bug, project: None,
    ) -> None:
        self.store = store
        self.baseline_build = baseline_build
        self.settings: Settings = settings
        summary = store.summary() or Summary(id=campaign_id, name="", created_at=now())
        self.recorder = Recorder(store, settings, summary, listener)
        self.tracker = BugTracker(self.recorder, baseline, link)
        self._apply(settings)
        self._new_seeds: list[SeedFile] = []
        self._new_tokens: list[bytes] | None = None

    @property
    def committed(self) -> Summary:
        """The summary as it was last stored."""
        return self.recorder.committed

    def take_new_seeds(self) -> list[SeedFile]:
        """Returns the seeds that were added since the last call."""
        seeds, self._new_seeds = self._new_seeds, []
        return seeds

    def take_new_tokens(self) -> list[bytes] | None:
        """Returns the whole dictionary, if tokens were added since the last call."""
        tokens, self._new_tokens = self._new_tokens, None
        return tokens

    def forget_missing_files(self) -> None:
        """Drops the seeds and dictionaries that are gone. What they added is in the corpus."""
        if self.committed.build:
            kept = {
                name: list(filter(os.path.exists, getattr(self.settings, name)))
                for name in ("seeds", "dictionaries")
            }
            self.settings = self.settings.model_copy(update=kept)

    async def set_state(self, state: State, error: str | None = None) -> None:
        """Stores a new state, and withdraws any warning of a full disk."""
        self.recorder.set_notice(DISK_FULL, False)
        self.recorder.set_state(state, error)
        await self.recorder.commit()

    async def adjust(self, controls: Controls, etags: Collection[str] | None = None) -> None:
        """Changes settings that may change while it runs, if the campaign has one of `etags`."""
        if etags is not None and self.recorder.draft.etag not in etags:
            raise ChangedMeanwhileError(f"campaign {self.committed.id}")
        self._apply(self.settings.model_copy(update=controls.given()))
        await self.recorder.commit()

    async def take_build(self, settings: Settings, build: Build, history_bytes: int) -> None:
        """Switches to a pushed build, and thins the older ones to fit `history_bytes`.

        The campaign must not be running. If it had finished or failed, the same commit queues it.
        """
        await self.earlier_builds(build, history_bytes)
        self._apply(settings)
        spent = {
            "limits_from_s": self.committed.elapsed_s,
            "limits_from_execs": self.committed.execs,
            "plateau_spent_s": 0,
        }
        self.recorder.set_build(build, push_error=None, changed_lines=None, **spent)
        self.recorder.emit("build.pushed", {"build": build.id, "revision": build.revision})
        if self.committed.state in (State.FINISHED, State.FAILED):
            self.recorder.set_state(State.QUEUED)
        await self.recorder.commit()

    async def earlier_builds(self, build: Build, history_bytes: int) -> list[Build]:
        """Returns the other builds that are kept, oldest first. A new build thins them.

        The last one is always kept, and so are those in which an open bug was first or last seen.
        """
        async with self.recorder.committing:
            stored = await in_thread(self.store.builds)
        history = [each for each in stored if each.id != build.id]
        history.sort(key=lambda each: each.last_used_at.timestamp() if each.last_used_at else 0)
        kept = [each for each in history if not each.pruned]
        if build.id == self.recorder.build.id:
            return kept
        needed = {each.id for each in kept[-1:]}
        for bug in self.tracker.all():
            if bug.status is BugStatus.OPEN:
                needed |= {bug.found_in, bug.last_seen_in or bug.found_in}
        thinned = await in_thread(thin_history, self.store.folder, history, needed, history_bytes)
        self.recorder.changes.pruned_builds += (each.id for each in kept if each not in thinned)
        return thinned

    async def note_push(self, pushed: Settings, error: KrakenError | None) -> None:
        """Records a push that leaves the build as it was."""
        cause = error and hide_values(printable(str(error)), pushed.environment)
        self.recorder.update(push_error=cause)
        if cause:
            self.recorder.emit("build.failed", {"revision": pushed.revision, "error": cause})
        await self.recorder.commit()

    async def edit_bug(
        self, bug_id: str, edit: BugEdit, author: str | None, etags: Collection[str] | None = None
    ) -> Bug:
        """Applies a user's edit to a bug that has one of the `etags`, and returns the result."""
        bug = self.tracker.edit(bug_id, edit, author, etags)
        await self.recorder.commit()
        return bug

    async def edit_bugs(
        self, bug_ids: list[str], edits: BugEdits, author: str | None
    ) -> EditedBugs:
        """Applies one edit to some of the campaign's bugs. One refusal does not stop the rest."""
        changed, refused = [], {}
        for bug_id in bug_ids:
            etags = [edits.if_match[bug_id]] if bug_id in edits.if_match else None
            try:
                changed.append(self.tracker.edit(bug_id, edits.edit, author, etags))
            except KrakenError as error:
                refused[bug_id] = str(error)
        await self.recorder.commit()
        return EditedBugs(changed=changed, refused=refused)

    async def add_seeds(self, paths: list[str]) -> None:
        """Copies seeds into the campaign's folder, and keeps them for `take_new_seeds`."""
        files = await in_thread(list_seeds, paths)
        files, notices = await in_thread(as_conversations, files, self.settings.socket, paths)
        for notice in notices:
            self.recorder.set_notice(notice, True)
        await self.add_seed_files(files)

    async def add_seed_files(self, files: list[SeedFile]) -> None:
        """Works as `add_seeds` does, for inputs that have been listed."""
        copies = await in_thread(self._copy_seeds, files)
        self._new_seeds += copies

    async def set_dismissed(self, suggestion: str, is_dismissed: bool) -> None:
        """Hides a blocker or an entry point from coverage reports, or shows it again."""
        self.recorder.changes.dismissals[suggestion] = is_dismissed
        await self.recorder.commit()

    async def add_tokens(self, more: MoreTokens) -> None:
        """Adds tokens and dictionaries to the settings, and loads them for `take_new_tokens`."""
        lists = {name: [*dict.fromkeys(getattr(self.settings, name) + new)] for name, new in more}
        if max(map(len, lists.values())) > MOST_ITEMS:
            cause = f"A campaign can have at most {MOST_ITEMS:,} tokens, and as many dictionaries."
            raise KrakenError(cause, "Put the tokens in a dictionary.")
        settings = self.settings.model_copy(update=lists)
        completed, *_ = await in_thread(with_oss_fuzz_files, settings)
        with concerning("dictionaries"):
            self._new_tokens, notices = await load_tokens(completed)
        for notice in notices:
            self.recorder.set_notice(notice, True)
        self._apply(settings)
        await self.recorder.commit()

    def _apply(self, settings: Settings) -> None:
        self.settings = settings
        self.recorder.set_settings(settings)
        self.tracker.set_project(settings.project)
        self.tracker.set_rules(Rules(settings.ignore_frames, settings.split_functions))

    def _copy_seeds(self, files: list[SeedFile]) -> list[SeedFile]:
        if not has_room(self.store.folder, sum(file.size for file in files)):
            raise DiskFullError(self.store.folder)
        inputs = (data for file in files if (data := file.read()) is not None)
        return [SeedFile.stored_at(self.store.add_seed(data)) for data in inputs]
