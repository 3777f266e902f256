"""Finds the files of the build that a campaign has measured, even after a rebuild. It blocks."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kraken_server.coverage.elf import open_module
from kraken_server.coverage.report import MeasuredBuild
from kraken_server.coverage.sources import SourceTree
from kraken_server.errors import KrakenError, NotFoundError
from kraken_server.ipc.coverage_map import ModuleMap, extend_modules
from kraken_server.ipc.records import Module, Sandbox, Target
from kraken_server.models import BugStatus, Build, Frame, Summary
from kraken_server.settings import Settings
from kraken_server.store.campaign_reader import SAVED_BUILDS, CampaignReader
from kraken_server.target.oss_fuzz import with_oss_fuzz_files
from kraken_server.target.preflight import target_of
from kraken_server.target.saved_builds import SOURCE, files_of

PREVIOUS = "previous"

# This returns the sandbox for a campaign's target, or raises if that must not be run.
SandboxPolicy = Callable[[Settings], Sandbox]


class FuzzedBuild(NamedTuple):
    """One build of a campaign, with its coverage and all else that a report needs."""

    folder: Path
    summary: Summary
    settings: Settings
    build: Build
    measured: MeasuredBuild
    is_rebuilt: bool  # The target has changed since, so its saved copy is used.
    crash_frames: list[Frame]
    dismissed: set[str]

    @property
    def module_map(self) -> ModuleMap:
        """Where the modules lie in an engine's coverage map."""
        modules = [
            Module(m.id, 0, len(m.edges) // 4, 0, len(m.regions), m.has_regions, m.path)
            for m in self.measured.modules
        ]
        return extend_modules([], modules)

    def target(self, policy: SandboxPolicy) -> Target:
        """Returns the build's fast variant, to be run as the campaign ran it."""
        sandbox, variant = policy(self.settings), self.build.variants[0]
        settings = with_oss_fuzz_files(self.settings)[0].model_copy(update={"sanitized": []})
        command = variant.command
        if self.is_rebuilt:
            copy = self.folder.absolute() / SAVED_BUILDS / self.build.id / "0"
            command = [str(copy / os.path.basename(command[0])), *command[1:]]
            sandbox = replace(sandbox, readable=[*sandbox.readable, str(copy)])
        target = target_of(settings, variant.library_path, sandbox)
        return replace(target, command=command, repeatable=False)


def load_fuzzed(reader: CampaignReader, which: str | None = None) -> FuzzedBuild:
    """Returns the build that a campaign measured last, or the one that `which` names.

    That is a revision, the start of a build's id, or PREVIOUS.
    """
    summary, settings, measured_ids = reader.summary(), reader.settings(), reader.measured_builds()
    if not summary or not settings:
        raise KrakenError(
            f"{reader.folder} holds no coverage yet.", "Run the campaign for a moment."
        )
    builds = {build.id: build for build in reader.builds()}
    history = [builds[each] for each in measured_ids if each in builds]
    if which == PREVIOUS:
        history = history[:-1]
    elif which is not None:
        history = [
            b for b in history if b.id.startswith(which) or which in (b.revision, *b.revisions)
        ]
    if which is not None and not history:
        kept = ", ".join(builds[each].revision or each for each in measured_ids if each in builds)
        raise NotFoundError(f"coverage of the build {which} in {summary.name}, which has {kept}")
    build = history[-1] if history else reader.build() or Build(id="", variants=[])

    modules = reader.coverage(build.id if which else None)
    copies = {}
    if is_rebuilt := any(m.path and _id_of(m.path) not in (m.id, None) for m in modules):
        with suppress(KrakenError):  # Reading the changed module then gives the error.
            files = files_of(reader.folder, build)
            copies = {_id_of(bytes(p)): bytes(p) for name, p in files.items() if name[:2] == "0/"}
    modules = [module._replace(path=copies.get(module.id, module.path)) for module in modules]
    bugs = (b for b in reader.bugs() if b.last_seen_in == build.id and b.status != BugStatus.FIXED)
    return FuzzedBuild(
        folder=reader.folder,
        summary=summary,
        settings=settings,
        build=build,
        measured=MeasuredBuild(summary.name, modules, _sources_of(reader.folder, build)),
        is_rebuilt=is_rebuilt,
        crash_frames=[frame for bug in bugs for frame in bug.frames],
        dismissed=reader.dismissed(),
    )


def _id_of(path: bytes) -> bytes | None:
    """Returns a module's build id, None if it has none, or no bytes if it cannot be read."""
    with suppress(KrakenError), open_module(path) as elf:
        return elf.build_id()
    return b""


def _sources_of(folder: Path, build: Build) -> SourceTree:
    saved = folder / SAVED_BUILDS / os.path.basename(build.id) / SOURCE
    if not saved.is_dir():
        return SourceTree(build.source_root)
    if not os.path.isdir(build.source_root or ""):  # The campaign has come from another machine.
        return SourceTree(str(saved), is_copy=True)
    return SourceTree(build.source_root, saved=saved)
