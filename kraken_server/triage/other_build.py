"""Replays a crash's input on another build of the target, to see if that fails in the same way.

All calls block.
"""

import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from msgspec.structs import replace

from kraken_server.coverage.sources import SourceTree
from kraken_server.errors import KrakenError
from kraken_server.ipc.protocol import Outcome
from kraken_server.ipc.records import Target
from kraken_server.models import Build
from kraken_server.store.campaign_reader import SAVED_BUILDS
from kraken_server.store.files import scratch_folder, writing_to
from kraken_server.target.saved_builds import SOURCE, copy_files, files_of
from kraken_server.triage import dedup, kinds
from kraken_server.triage.crash import Crash
from kraken_server.triage.verify import REPLAYS, Replayer


class KeptBuild(NamedTuple):
    """A build other than the one that is being fuzzed, and the way to get its files."""

    build: Build
    fetch: Callable[[Path], None]  # This fills a folder as a saved build, or raises KrakenError.

    @classmethod
    def in_folder(cls, folder: Path, build: Build) -> Self:
        """Describes a build that the campaign in `folder` keeps."""
        return cls(build, partial(_copy_build, folder, build))


def _copy_build(folder: Path, build: Build, destination: Path) -> None:
    copy_files(files_of(folder, build), destination)


class CurrentBuild(NamedTuple):
    """The build that is being fuzzed, whose arguments, limits and sandbox another build borrows."""

    build: Build
    replayer: Replayer
    folder: Path  # the campaign's


class OtherBuild:
    """A copy of a kept build, which is fetched and started when it is first needed."""

    def __init__(self, kept: KeptBuild, current: CurrentBuild) -> None:
        self.build = kept.build
        self._fetch = kept.fetch
        self._current = current
        self._stack = ExitStack()
        self._replayer: Replayer | None = None
        self._folder = Path()
        self._error: KrakenError | None = None

    def close(self) -> None:
        """Ends the copy's processes, and deletes it."""
        self._stack.close()
        self._replayer = None

    def fails_like(self, crash: Crash, rules: dedup.Rules) -> bool:
        """Says whether the crash's input fails here in the same way.

        It raises KrakenError, with the cause, if this build cannot tell.
        """
        variants = self._variants_for(crash)
        replayer = self._start()
        ours = SourceTree(self._current.build.source_root)
        theirs = SourceTree(str(self._folder / SOURCE), is_copy=True)
        # An input that is only just too slow now was nearly so before.
        is_hang = crash.fault.outcome is Outcome.TIMED_OUT
        limit_ms = max(1, replayer.variants[0].hang_limit_ms // 2) if is_hang else None
        for variant in variants * (1 if is_hang else REPLAYS):
            if (seen := replayer.replay(variant, crash.fault.data, limit_ms)) is None:
                raise KrakenError("Its forkserver died in the replay.", "")
            for other in seen:
                self._check_own_code(other)
                if dedup.same_failure(crash, ours, other, theirs, rules):
                    return True
        return False

    def _variants_for(self, crash: Crash) -> list[int]:
        """Returns the variants that could show a crash, starting with those most like its own."""
        own = set(self._current.build.variants[crash.fault.variant].sanitizers)
        others = [set(variant.sanitizers) for variant in self.build.variants]
        if crash.fault.outcome is not Outcome.CRASHED:  # Sanitizers take time and memory.
            found = [0] if others[0] == own else []
        else:
            needed = kinds.sanitizers_needed(crash.kind, own) if crash.by_sanitizer else set()
            found = [number for number, each in enumerate(others) if needed <= each]
        if not found:
            names = " and ".join(sorted(own)) or "none"
            cause = f"It has no variant with the same sanitizers ({names})."
            raise KrakenError(cause, "Build both in the same way.")
        return sorted(found, key=lambda number: others[number] != own)

    def _check_own_code(self, crash: Crash) -> None:
        for frame in crash.fault.frames:
            path = Path(os.path.realpath(os.fsdecode(frame.path or b"")))
            is_foreign = frame.instrumented and not path.is_relative_to(self._folder)
            if is_foreign and not crash.fault.is_guessed:
                cause = f"Its copy runs {path}, which is not part of that copy."
                raise KrakenError(cause, "Link plug-ins into the target.")

    def _start(self) -> Replayer:
        if self._error:
            raise self._error
        if not self._replayer:
            try:
                with writing_to(self._current.folder):
                    place = scratch_folder(self._current.folder / SAVED_BUILDS)
                    self._folder = self._stack.enter_context(place).resolve()
                    self._fetch(self._folder)
                    self._replayer = Replayer(self._target())
            except KrakenError as error:
                self._error = error
                raise
            self._stack.callback(self._replayer.close)
            self._replayer.can_check_leaks = self._current.replayer.can_check_leaks
        return self._replayer

    def _target(self) -> Target:
        """Returns the copy as a target. The data files beside the current program are linked in."""
        target = self._current.replayer.variants[0]
        beside = list(Path(target.command[0]).parent.iterdir())
        programs = []
        for number, variant in enumerate(self.build.variants):
            program = self._folder / str(number) / os.path.basename(variant.command[0])
            # With this folder, the copy's libraries come before any that the environment names.
            Path(f"{program}.libs").mkdir(exist_ok=True)
            for path in beside:
                if not os.path.lexists(link := program.with_name(path.name)):
                    link.symlink_to(path)
            programs.append(str(program))
        sandbox = replace(target.sandbox, readable=[*target.sandbox.readable, str(self._folder)])
        command = [programs[0], *target.command[1:]]
        return replace(target, command=command, twins=programs[1:], sandbox=sandbox)
