"""Finds the comparisons in a diff's lines, for the search to work on. All of this blocks."""

import os
from collections.abc import Iterable
from contextlib import closing, suppress

from kraken_server.coverage.cfg import functions_with_lines
from kraken_server.coverage.elf import open_module
from kraken_server.coverage.program_graph import Counts
from kraken_server.coverage.sites import sites_in
from kraken_server.coverage.sources import SourceTree
from kraken_server.coverage.symbolizer import Symbolizer
from kraken_server.diff.change_map import ChangeMap, SourcePlace
from kraken_server.errors import KrakenError
from kraken_server.ipc.protocol import MAX_SITES


def wanted_places(change_map: ChangeMap, reach: Counts) -> set[SourcePlace]:
    """Returns the changed lines, and the tests just before those that no input reaches."""
    graph = change_map.graph
    places = {place for line in change_map.lines for place in line.places}
    for block in {block for line in change_map.lines for block in line.blocks if not reach[block]}:
        for choice in filter(None, (graph.choices[each] for each in graph.predecessors[block])):
            places.add(SourcePlace(change_map.scope_files[choice[0]], choice[1]))
    return places


def find_sites(places: set[SourcePlace], sources: SourceTree, paths: Iterable[bytes]) -> list[int]:
    """Returns the sites in one variant's modules. A module without symbols has none."""
    files = {os.path.basename(place.file) for place in places}

    def is_wanted(file: str | None, line: int | None) -> bool:
        return (sources.show(file or ""), line) in places

    sites: list[int] = []
    with closing(Symbolizer()) as symbolizer:
        for path in paths:
            with suppress(KrakenError), open_module(path) as elf:
                starts = functions_with_lines(elf, is_wanted, files)
                for site, frames in sites_in(elf, path, starts, symbolizer).items():
                    if any(is_wanted(frame.file, frame.line) for frame in frames):
                        sites.append(site)
    return sites[:MAX_SITES]
