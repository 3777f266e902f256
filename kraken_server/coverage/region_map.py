"""Counts the regions that are reached in each function, for the dashboard's live map."""

from collections import defaultdict
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from kraken_server.coverage.cfg import Scope, clean_scope, read_region_owners
from kraken_server.coverage.elf import open_module
from kraken_server.coverage.program_graph import ModuleKey, module_keys
from kraken_server.coverage.report import MeasuredBuild
from kraken_server.coverage.sources import NO_FILE, is_dependency_file, is_system_file
from kraken_server.models import MappedFile, MappedFunction
from kraken_server.store.changes import BY_FIRST_WORKER


def map_regions(build: MeasuredBuild) -> list[MappedFile]:
    """Returns how many regions of each function are reached, and by which worker.

    It is called often, so it reads no lines. Inlined code counts for the function that it was
    inlined into.
    """
    modules, sources = build.modules, build.sources
    scopes, owners = _owners(module_keys(modules))
    marks = np.frombuffer(b"".join(module.regions for module in modules), np.uint8)
    totals, reached = (
        np.bincount(each, minlength=len(scopes) + 1).tolist()
        for each in (owners, owners[marks > 0])
    )
    pairs, counts = np.unique((owners << 8 | marks)[marks > 0], return_counts=True)
    commonest = {pair >> 8: pair & 0xFF for pair in pairs[np.argsort(counts)].tolist()}
    files: dict[str, list[MappedFunction]] = defaultdict(list)
    for number, (name, file, line) in enumerate(scopes):
        worker = commonest.get(number, 0) - BY_FIRST_WORKER
        row = (name, line, reached[number], totals[number], worker if worker >= 0 else None)
        if not is_system_file(file) and not is_dependency_file(file):
            files[sources.show(file) or NO_FILE].append(row)
    return [
        MappedFile(file=file, has_source=sources.has(file), functions=rows)
        for file, rows in sorted(files.items())
    ]


@lru_cache(maxsize=8)
def _owners(modules: tuple[ModuleKey, ...]) -> tuple[list[Scope], NDArray[np.int64]]:
    """Returns the functions, and the index of each region's function (past the end if none)."""
    numbers: dict[Scope, int] = {}
    owners = np.full(sum(module.region_count for module in modules), -1)
    base = 0
    for module in (each for each in modules if each.region_count):
        with open_module(module.path, module.id) as elf:
            for scope, first, count in read_region_owners(elf, module.has_regions):
                number = numbers.setdefault(clean_scope(scope), len(numbers))
                owners[base + first : base + first + count] = number
        base += module.region_count
    owners[owners < 0] = len(numbers)
    return list(numbers), owners
