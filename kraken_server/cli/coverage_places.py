"""Opens the coverage that a command's arguments name: of campaigns' folders, or on a daemon."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from kraken_server.analysis.builds import FuzzedBuild, load_fuzzed
from kraken_server.analysis.view import CoverageView
from kraken_server.cli.campaign_folders import Skipped, campaigns_in, is_campaign, read_campaign
from kraken_server.coverage.compiled import check_modules
from kraken_server.errors import KrakenError
from kraken_server.models import (
    AnnotatedSource,
    CorpusInput,
    CoverageComparison,
    SourceCoverage,
    Suggestions,
)
from kraken_server.store.campaign_writer import CampaignWriter

if TYPE_CHECKING:
    from kraken_server.campaign.open_campaign import OpenCampaign


class LocalCoverage:
    """The coverage of campaigns in folders. It has the methods of the client's `RemoteCoverage`."""

    def __init__(
        self,
        places: Sequence[str],
        project: str | None,
        skipped: Skipped,
        dependencies: bool = False,
    ) -> None:
        """Each place is a campaign's folder, or a folder of them."""
        found = {each.resolve(): each for place in places for each in _campaigns_at(Path(place))}
        self.folders = list(found.values())
        self._project, self._skipped, self._dependencies = project, skipped, dependencies

    @cached_property
    def view(self) -> CoverageView:
        """The merged view of the latest builds."""
        return self._load(None)

    def summary(self) -> SourceCoverage:
        """Returns the totals, and the coverage of each file and function."""
        return self.view.summary()

    def source(self, file: str) -> AnnotatedSource:
        """Returns a file with the coverage of each line."""
        return self.view.source(file)

    def lcov(self) -> str:
        """Returns an lcov tracefile."""
        return self.view.lcov()

    def comparison(self, against: str) -> CoverageComparison:
        """Compares with the campaigns in another folder, or with an earlier build of these."""
        if Path(against).is_dir():
            return self.view.compared_with(
                LocalCoverage([against], self._project, self._skipped, self._dependencies).view
            )
        return self.view.compared_with(self._load(against))

    def suggestions(self, blockers: int, entry_points: int, dismissed: bool) -> Suggestions:
        """Returns up to so many blockers and entry points."""
        return self.view.suggestions(blockers, entry_points, dismissed)

    def dismiss(self, suggestion: str) -> None:
        """Hides a suggestion in each campaign. None of them may be running."""
        self._set_dismissed(suggestion, is_dismissed=True)

    def restore(self, suggestion: str) -> None:
        """Shows a dismissed suggestion again."""
        self._set_dismissed(suggestion, is_dismissed=False)

    def locate(self, found: CorpusInput) -> str:
        """Returns the path of an input of a corpus."""
        folder = next(each.folder for each in self.view.builds if each.summary.id == found.campaign)
        return str(folder / "corpus" / found.name)

    def _set_dismissed(self, suggestion: str, is_dismissed: bool) -> None:
        self.view.check_id(suggestion, is_dismissed)
        change(self.view.builds, lambda opened: opened.set_dismissed(suggestion, is_dismissed))

    def _load(self, which: str | None) -> CoverageView:
        builds = []
        for folder in self.folders:
            is_one_of_many = len(self.folders) > 1
            with self._skipped.on_error(folder, is_one_of_many), read_campaign(folder) as reader:
                if self._project in (None, (summary := reader.summary()) and summary.project):
                    build = load_fuzzed(reader, which)
                    if not build.measured.modules:
                        cause = f"{folder} holds no coverage yet."
                        raise KrakenError(cause, "Run the campaign for a moment.")
                    check_modules(build.measured.modules)
                    builds.append(build)
        if not builds:
            self._skipped.raise_if_any()
            raise KrakenError(f"No campaign there is in the project {self._project}.", "")
        return CoverageView(builds, dependencies=self._dependencies)


def change(
    builds: Sequence[FuzzedBuild], action: Callable[["OpenCampaign"], Awaitable[None]]
) -> None:
    """Changes each campaign, or none if one of them is running."""
    from kraken_server.campaign.open_campaign import OpenCampaign

    async def run(store: CampaignWriter, build: FuzzedBuild) -> None:
        settings = store.settings() or build.settings
        await action(OpenCampaign(store, settings, build.summary.id, lambda summary, changes: None))

    with ExitStack() as stack:
        stores = [stack.enter_context(CampaignWriter(build.folder)) for build in builds]
        for store, build in zip(stores, builds, strict=True):
            asyncio.run(run(store, build))


def _campaigns_at(top: Path) -> list[Path]:
    """Lists the campaigns in an output folder or a daemon's, or else gives the folder itself."""
    if is_campaign(top):
        return [top]
    return [*campaigns_in(top, "[!.]*"), *campaigns_in(top, "campaigns/[!.]*")] or [top]
