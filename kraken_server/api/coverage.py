"""Routes for source coverage and for suggestions, of one campaign or of a whole project."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Path, Query, Response

from kraken_server.analysis.builds import PREVIOUS, FuzzedBuild, load_fuzzed
from kraken_server.analysis.trials import list_inputs, try_inputs
from kraken_server.analysis.view import CoverageView, ranked_options
from kraken_server.api.access import GuardedRoute, TheCampaign, TheDaemon, TheUploads, needs
from kraken_server.api.bodies import Text
from kraken_server.api.paging import Limit
from kraken_server.coverage.compiled import check_modules
from kraken_server.coverage.region_map import map_regions
from kraken_server.errors import DamagedError, KrakenError, NotFoundError, concerning
from kraken_server.models import (
    AnnotatedSource,
    Blocker,
    CoverageComparison,
    FileCoverage,
    FoundOption,
    MappedFile,
    OptionAdvice,
    Page,
    SourceCoverage,
    Suggestions,
    Trials,
)
from kraken_server.resources import Role
from kraken_server.settings import NewTrials
from kraken_server.util.threads import in_thread

router = APIRouter(prefix="/campaigns/{campaign_id}", tags=["insight"], route_class=GuardedRoute)
of_project = APIRouter(
    prefix="/projects/{name:path}/coverage", tags=["insight"], route_class=GuardedRoute
)

# This loads the latest builds, or those that a revision or a build's id names.
_Loader = Callable[[str | None], CoverageView]
_Count = Annotated[int, Query(ge=0, le=1000, description="The most to return of this kind.")]
_Earlier = Annotated[
    str, Query(min_length=1, description=f"A revision, a build's id, or `{PREVIOUS}`.")
]
_Dependencies = Annotated[bool, Query(description="Count the crates that Cargo downloaded too.")]
_Suggestion = Annotated[str, Path(description="The id of a blocker or an entry point.")]


@contextmanager
def _as_conflict() -> Iterator[None]:
    """Turns the error of a target that is gone, or that cannot be reported on, into a 409."""
    try:
        yield
    except (DamagedError, NotFoundError):
        raise
    except KrakenError as error:
        raise HTTPException(409, str(error)) from None


def _fuzzed(daemon: TheDaemon, campaign: str, which: str | None = None) -> FuzzedBuild:
    with daemon.campaign_folders.read(campaign) as reader:
        return load_fuzzed(reader, which)


def _campaign_loader(
    daemon: TheDaemon, campaign: TheCampaign, dependencies: _Dependencies = False
) -> _Loader:
    def load(which: str | None) -> CoverageView:
        with _as_conflict():
            return CoverageView(
                [_fuzzed(daemon, campaign.id, which)], [], daemon.paths.sandbox_to_run, dependencies
            )

    return load


def _project_loader(daemon: TheDaemon, name: str, dependencies: _Dependencies = False) -> _Loader:
    members = daemon.campaign_index.in_project(name)

    def load(which: str | None) -> CoverageView:
        builds, notes, errors = [], [], []
        for campaign in members:
            try:
                check_modules((build := _fuzzed(daemon, campaign.id, which)).measured.modules)
                builds.append(build)
            except KrakenError as error:
                errors.append(error)
                notes.append(f"{campaign.name} is left out. {error.cause} {error.remedy}".strip())
        with _as_conflict():
            if not builds:
                raise errors[0]
            return CoverageView(builds, notes, daemon.paths.sandbox_to_run, dependencies)

    return load


def _add_routes(
    to: APIRouter, summary_path: str, prefix: str, loader: Callable[..., _Loader]
) -> None:
    """Adds the routes that a campaign and a project both have. `prefix` tells their names apart."""
    loads = Depends(loader)

    @to.get(summary_path, name=f"get_{prefix}lines")
    def get_lines(load: _Loader = loads) -> SourceCoverage:
        """Returns the covered lines, edges and regions: in all, by file and by function.

        A project's campaigns are merged by source line.
        """
        return load(None).summary()

    @to.get("/source", name=f"get_{prefix}source")
    def get_source(file: str, load: _Loader = loads) -> AnnotatedSource:
        """Returns a source file with the coverage of each line.

        The file must be under the source root, and be named in a target's debug information.
        """
        view = load(None)
        try:
            return view.source(file)
        except KrakenError as error:
            raise HTTPException(404, str(error)) from None

    @to.get("/lcov", name=f"get_{prefix}lcov", response_class=Text)
    def get_lcov(load: _Loader = loads) -> Response:
        """Returns the coverage as an lcov tracefile."""
        return Text(load(None).lcov())

    @to.get("/comparison", name=f"get_{prefix}comparison")
    def get_comparison(against: _Earlier = PREVIOUS, load: _Loader = loads) -> CoverageComparison:
        """Returns the lines that were gained and lost since an earlier build that is still kept."""
        return load(None).compared_with(load(against))

    @to.get("/suggestions", name=f"get_{prefix}suggestions")
    def get_suggestions(
        blockers: _Count = 10,
        entry_points: _Count = 10,
        dismissed: bool = False,
        load: _Loader = loads,
    ) -> Suggestions:
        """Ranks the blockers, and the public functions that no target calls.

        With `dismissed`, it also lists those that have been dismissed.
        """
        return load(None).suggestions(blockers, entry_points, dismissed)

    @to.put("/dismissed/{suggestion}", name=f"dismiss_{prefix}suggestion", status_code=204)
    @needs(Role.TRIAGER)
    async def dismiss(daemon: TheDaemon, suggestion: _Suggestion, load: _Loader = loads) -> None:
        """Hides a suggestion, in later builds too."""
        await _set_dismissed(daemon, await in_thread(load, None), suggestion, is_dismissed=True)

    @to.delete("/dismissed/{suggestion}", name=f"restore_{prefix}suggestion", status_code=204)
    @needs(Role.TRIAGER)
    async def restore(daemon: TheDaemon, suggestion: _Suggestion, load: _Loader = loads) -> None:
        """Shows a dismissed suggestion again."""
        await _set_dismissed(daemon, await in_thread(load, None), suggestion, is_dismissed=False)


async def _set_dismissed(
    daemon: TheDaemon, view: CoverageView, suggestion: str, is_dismissed: bool
) -> None:
    await in_thread(view.check_id, suggestion, is_dismissed)
    for build in view.builds:
        async with daemon.campaign_folders.opened(build.summary.id) as opened:
            await opened.set_dismissed(suggestion, is_dismissed)


_add_routes(router, "/lines", "", _campaign_loader)
_add_routes(of_project, "", "project_", _project_loader)

TheLoader = Annotated[_Loader, Depends(_campaign_loader)]


@router.get("/regions")
def list_regions(load: TheLoader) -> Page[FileCoverage]:
    """Lists the files of `/lines`, without the totals."""
    return Page(items=load(None).report.files())


@router.get("/map")
def get_map(daemon: TheDaemon, campaign: TheCampaign) -> Page[MappedFile]:
    """Lists only the regions of each file in the target, which is quicker than `/lines`."""
    with _as_conflict():
        return Page(items=map_regions(_fuzzed(daemon, campaign.id).measured))


@router.get("/blockers")
def list_blockers(load: TheLoader, limit: Limit = 20) -> Page[Blocker]:
    """Lists the blockers of `/suggestions`."""
    return Page(items=load(None).suggestions(limit, 0).blockers)


@router.post("/trials")
async def run_trials(
    daemon: TheDaemon, campaign: TheCampaign, load: TheLoader, uploads: TheUploads, new: NewTrials
) -> Trials:
    """Runs inputs now, and says what each reaches that the corpus does not.

    With a `line`, it says where each turned away from that. With `add`, the useful inputs become
    seeds of the campaign.
    """
    view = await in_thread(load, None)
    with concerning("inputs"):
        paths = await in_thread(lambda: daemon.paths.seeds(uploads.references(new.inputs)))
        files, notes = await in_thread(list_inputs, paths, view.builds[0].settings.socket)
    trials = await in_thread(try_inputs, view, files, new.line, notes)
    if new.add:
        async with daemon.campaign_folders.opened(campaign.id) as opened:
            useful = [
                file for file, each in zip(files, trials.items, strict=True) if each.is_useful
            ]
            await opened.add_seed_files(useful)
    items = [
        each.model_copy(
            update={"name": daemon.uploads.shorten(each.name), "added": new.add and each.is_useful}
        )
        for each in trials.items
    ]
    return Trials(items=items, notes=list(map(daemon.uploads.shorten, trials.notes)))


@router.get("/options")
def list_options(daemon: TheDaemon, campaign: TheCampaign) -> Page[FoundOption]:
    """Lists the target's options, those that opened most edges first.

    The list is empty unless the campaign has `fuzz_options`.
    """
    with daemon.campaign_folders.read(campaign.id) as reader:
        return Page(items=ranked_options(reader))


@router.get("/options/advice")
def get_option_advice(load: TheLoader) -> OptionAdvice | None:
    """Estimates how much unreached code lies behind options that are not being fuzzed.

    It gives null if they are being fuzzed, for a harness, and for a program without options.
    """
    return load(None).option_advice()
