"""Chooses a library's faults by a seeded rule, and plants their markers in a copy of it."""

import hashlib
import random
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from benchmarks.boundaries import markers
from benchmarks.boundaries.survey import BOUNDARIES, Candidate, Survey
from benchmarks.programs import PROGRAMS, Patch, Program
from benchmarks.work import digest, update

# None of these is in the held-out set, since the search is developed against their faults.
LIBRARIES = {
    "libpng": PROGRAMS["libpng"],
    "libjpeg": Program("libjpeg", "libjpeg"),
    "libxml2": PROGRAMS["libxml2"],
    "lua": PROGRAMS["lua"],
    "sqlite": PROGRAMS["sqlite"],
}
_MOST_FAULTS = 100  # This keeps the largest library from deciding the total.


class Planting(NamedTuple):
    program: Program
    faults: list[str]  # Each fault is described at the place that its number gives.


def choose(candidates: Sequence[Candidate], library: str, seed: int) -> list[Candidate]:
    """Draws at most half of the candidates, so that another seed gives many other faults."""
    count = min(_MOST_FAULTS, len(candidates) // 2)
    return sorted(random.Random(f"{library} {seed}").sample(candidates, count))


def plant(library: Program, seed: int) -> Planting:
    """Returns the library as a program that has this seed's faults."""
    survey = Survey(library)
    chosen = choose(survey.candidates, library.name, seed)
    marked = survey.marked_files(chosen)
    folder = BOUNDARIES / f"planting-{seed}" / library.name
    identity = digest([markers.RUNTIME], hashlib.sha256(b"".join(marked.values())).digest())
    faults = [_describe(each, survey.source(each.file)) for each in chosen]

    def write() -> None:
        survey.write_sources(folder, marked)
        markers.compile_runtime(folder)
        lines = (f"{number}: {fault}\n" for number, fault in enumerate(faults))
        (folder / "faults.txt").write_text("".join(lines))

    update(folder / "planted.stamp", identity, f"the faults in {library.name}", write)
    patch = Patch(folder, identity, link_flags=f"-Wl,{folder / 'markers.o'}")
    return Planting(replace(library, patch=patch), faults)


def _describe(candidate: Candidate, source: bytes) -> str:
    file, site = candidate
    check = " ".join(source[site.start : site.end].decode(errors="replace").split())
    boundary = f"left - right == {site.offset}"
    return f"{file}, {site.function}(): `{check}` {site.role}, and goes wrong if {boundary}"
