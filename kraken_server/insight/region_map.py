"""Each function's regions, and who reached them. It is asked for often, so it reads no lines."""

from collections import defaultdict
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from kraken_server.insight.atlas import ModuleKey, module_keys
from kraken_server.insight.elf import open_module
from kraken_server.insight.models import MappedFile, MappedFunction
from kraken_server.insight.outline import Scope, clean_scope, read_region_owners
from kraken_server.insight.sources import SourceTree
from kraken_server.insight.survey import NO_FILE
from kraken_server.store.campaign_reader import CampaignReader
from kraken_server.store.changes import BY_FIRST_WORKER


def map_regions(store: CampaignReader) -> list[MappedFile]:
    """Blocks. What was inlined counts for the function that it was inlined into."""
    modules, build = store.coverage(), store.build()
    scopes, owners = _owners(module_keys(modules))
    marks = np.frombuffer(b"".join(module.regions for module in modules), np.uint8)
    totals, reached = (
        np.bincount(each, minlength=len(scopes) + 1).tolist()
        for each in (owners, owners[marks > 0])
    )
    pairs, counts = np.unique((owners << 8 | marks)[marks > 0], return_counts=True)
    commonest = {pair >> 8: pair & 0xFF for pair in pairs[np.argsort(counts)].tolist()}
    sources = SourceTree(build.source_root if build else None)
    files: dict[str, list[MappedFunction]] = defaultdict(list)
    for number, (name, file, line) in enumerate(scopes):
        worker = commonest.get(number, 0) - BY_FIRST_WORKER
        row = (name, line, reached[number], totals[number], worker if worker >= 0 else None)
        files[sources.show(file) or NO_FILE].append(row)
    return [MappedFile(file=file, functions=rows) for file, rows in sorted(files.items())]


@lru_cache(maxsize=8)
def _owners(modules: tuple[ModuleKey, ...]) -> tuple[list[Scope], NDArray[np.int64]]:
    """The functions, and each region's place among them: past the end if it has none."""
    numbers: dict[Scope, int] = {}
    owners = np.full(sum(module.region_count for module in modules), -1)
    base = 0
    for module in modules:
        with open_module(module.path, module.id) as elf:
            for scope, first, count in read_region_owners(elf, module.path, module.has_regions):
                number = numbers.setdefault(clean_scope(scope), len(numbers))
                owners[base + first : base + first + count] = number
        base += module.region_count
    owners[owners < 0] = len(numbers)
    return list(numbers), owners
