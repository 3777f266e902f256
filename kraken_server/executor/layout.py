"""Where each module's edges and regions lie in a campaign's maps. A layout only ever grows."""

from msgspec.structs import replace

from kraken_server.executor import wire
from kraken_server.executor.records import Module

Layout = list[Module]

_PAGE = 4096


def extent(layout: Layout) -> tuple[int, int]:
    """One past the last edge, and one past the last region."""
    if not layout:
        return 0, 0
    last = layout[-1]
    return last.first_edge + last.edge_count, last.first_region + last.region_count


def extend(layout: Layout, modules: list[Module]) -> Layout:
    """Appends the modules that are not there yet, at the places that an engine would choose."""
    result = list(layout)
    for module in modules:
        if all(module.identity != other.identity for other in result):
            first_edge, first_region = (-(-end // _PAGE) * _PAGE for end in extent(result))
            result.append(replace(module, first_edge=first_edge, first_region=first_region))
    return result


def fits(layout: Layout) -> bool:
    edges, regions = extent(layout)
    return edges <= wire.MAX_EDGES and regions <= wire.MAX_REGIONS


def starts_with(layout: Layout, prefix: Layout) -> bool:
    return [m.identity for m in layout[: len(prefix)]] == [m.identity for m in prefix]
