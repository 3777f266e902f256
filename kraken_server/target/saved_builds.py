"""Keeps runnable copies of a campaign's builds, so that an input can be replayed on an older one.

A build that was uploaded to a daemon is kept as its uploads. Any other is copied to
`saved-builds/ID/` in the campaign's folder, where `N/` has the program of variant N with its
libraries, and `source/` has its sources. All of this blocks.
"""

import os
import re
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from pathlib import Path

from kraken_server.errors import DiskFullError, KrakenError
from kraken_server.ipc.binary_info import binary_info_of
from kraken_server.models import Build
from kraken_server.store.campaign_reader import SAVED_BUILDS
from kraken_server.store.files import has_room, scratch_folder, writing_to
from kraken_server.store.uploads import ID
from kraken_server.target.files import (
    FileSet,
    find_sources,
    is_system_library,
    program_file_set,
    read_portably,
)

SOURCE = "source"
MOST_BUILDS = 100  # This many are kept at most, besides those that are needed.

_IN_UPLOAD = re.compile(rf".*/uploads/{ID.pattern}/content(?=/|$)")
_BUILD_ID = re.compile(r"[0-9a-f]{12}")


def save_build(folder: Path, build: Build, has_changed: Callable[[], bool]) -> None:
    """Copies a build into a campaign's folder, unless it is kept already or is a script."""
    place = folder / SAVED_BUILDS / build.id
    if place.exists() or _is_uploaded(build):
        return
    if not all(binary_info_of(each.command[0]).is_instrumented for each in build.variants):
        return
    files = _gather(build, lambda path: not is_system_library(str(path)))
    with writing_to(folder):
        if not has_room(folder, 2 * sum(path.stat().st_size for path in files.values())):
            raise DiskFullError(folder)
        with scratch_folder(place.parent) as scratch:
            copy_files(files, scratch / build.id)
            if not has_changed():
                (scratch / build.id).rename(place)


def files_of(folder: Path, build: Build) -> FileSet:
    """Returns a kept build's files, by their paths in a saved build. It raises if it has none."""
    if _BUILD_ID.fullmatch(build.id) and (place := folder / SAVED_BUILDS / build.id).is_dir():
        return {str(path.relative_to(place)): path for path in place.rglob("*") if path.is_file()}
    if _is_uploaded(build) and all(os.path.isfile(each.command[0]) for each in build.variants):
        # A program may name any library, so only those in the build's own uploads are taken.
        paths = [p for each in build.variants for p in (each.command[0], *each.library_path)]
        matches = map(_IN_UPLOAD.match, [*paths, build.source_root or ""])
        own = tuple(f"{os.path.realpath(match[0])}/" for match in matches if match)
        return _gather(build, lambda path: os.path.realpath(path).startswith(own))
    raise KrakenError(
        f"No copy of build {build.revision or build.id} is kept.",
        "Run its campaign once with this version of Kraken, on a program and not a script.",
    )


def copy_files(files: FileSet, destination: Path) -> None:
    """Copies a build's files into a folder, so that its programs use the libraries beside them."""
    for name, path in files.items():
        (destination / name).parent.mkdir(parents=True, exist_ok=True)
        (destination / name).write_bytes(read_portably(path))
        if not name.startswith(f"{SOURCE}/"):
            (destination / name).chmod(0o755)


def remove_other_builds(folder: Path, kept: Collection[str]) -> None:
    """Deletes the saved builds that are not among those kept."""
    for place in (folder / SAVED_BUILDS).glob("*"):
        if _BUILD_ID.fullmatch(place.name) and place.name not in kept:
            with writing_to(folder), scratch_folder(place.parent) as scratch:
                place.rename(scratch / place.name)  # Nobody may see a part of it.


def thin_history(
    folder: Path, history: Sequence[Build], needed: Collection[str], budget_bytes: int
) -> list[Build]:
    """Returns the builds to keep, of a history that is given oldest first.

    Those that are `needed` stay. Of the others, the one whose loss leaves the smallest gap for its
    age goes first, until they fit the budget. So recent builds stay dense, and old ones thin out.
    """
    sizes = {
        place: _size_of(folder, build)
        for place, build in enumerate(history)
        if not build.pruned and build.id not in needed
    }
    sizes = {place: size for place, size in sizes.items() if size}
    kept = [i for i, b in enumerate(history) if i in sizes or (b.id in needed and not b.pruned)]
    while sum(sizes.values()) > budget_bytes or len(sizes) > MOST_BUILDS:
        # The oldest build is given a large gap before it, since it limits how far bisection sees.
        ends = [-len(history), *kept, len(history)]
        gaps = {place: ends[i + 2] - ends[i] for i, place in enumerate(kept) if place in sizes}
        dropped = min(gaps, key=lambda place: gaps[place] / (len(history) - place))
        kept.remove(dropped)
        del sizes[dropped]
    return [history[place] for place in kept]


def _is_uploaded(build: Build) -> bool:
    return all(_IN_UPLOAD.match(variant.command[0]) for variant in build.variants)


def _gather(build: Build, is_wanted: Callable[[Path], bool]) -> FileSet:
    files: FileSet = {}
    for number, variant in enumerate(build.variants):
        (name, program), *libraries = program_file_set(
            variant.command[0], variant.library_path
        ).items()
        files[f"{number}/{name}"] = program
        files |= {f"{number}/{name}": path for name, path in libraries if is_wanted(path)}
    modules = [path for name, path in files.items() if name.startswith("0/")]
    _, sources = find_sources(build.variants[0].command[0], modules, build.source_root)
    return files | {f"{SOURCE}/{name}": path for name, path in sources.items() if is_wanted(path)}


def _size_of(folder: Path, build: Build) -> int:
    """Returns the bytes that a build keeps. A file that two builds share counts for both."""
    if not _is_uploaded(build):
        place = folder / SAVED_BUILDS / build.id
        return _size_of_folder(str(place)) if place.is_dir() else 0
    paths = [build.source_root or "", *(variant.command[0] for variant in build.variants)]
    return sum(map(_size_of_folder, {m[0] for m in map(_IN_UPLOAD.match, paths) if m}))


@lru_cache(maxsize=10_000)  # Neither an upload nor a saved build ever changes.
def _size_of_folder(folder: str) -> int:
    return sum(path.lstat().st_size for path in Path(folder).rglob("*") if not path.is_dir())
