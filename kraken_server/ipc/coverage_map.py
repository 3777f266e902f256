"""Where each module's edges and regions lie in a campaign's maps. A layout only ever grows."""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from kraken_server.ipc import protocol
from kraken_server.ipc.records import Module

ModuleMap = list[Module]

_PAGE = 4096


def map_size(modules: ModuleMap) -> tuple[int, int]:
    """One past the last edge, and one past the last region."""
    if not modules:
        return 0, 0
    last = modules[-1]
    return last.first_edge + last.edge_count, last.first_region + last.region_count


def extend_modules(modules: ModuleMap, more: list[Module]) -> ModuleMap:
    """Appends the modules that are not there yet, at the places that an engine would choose."""
    result = list(modules)
    for module in more:
        if all(module.identity != other.identity for other in result):
            first_edge, first_region = (-(-end // _PAGE) * _PAGE for end in map_size(result))
            result.append(replace(module, first_edge=first_edge, first_region=first_region))
    return result


def fits_map(modules: ModuleMap) -> bool:
    edges, regions = map_size(modules)
    return edges <= protocol.MAX_EDGES and regions <= protocol.MAX_REGIONS


def starts_with(modules: ModuleMap, prefix: ModuleMap) -> bool:
    return [m.identity for m in modules[: len(prefix)]] == [m.identity for m in prefix]


# Lists of features and regions, and maps that hold one bit per feature.

Numbers = NDArray[np.uint32]
FeatureMap = NDArray[np.uint8]

_BITS = (1 << np.arange(8)).astype(np.uint8)


def numbers(raw: bytes) -> Numbers:
    return np.frombuffer(raw, np.uint32)


def joined(parts: Iterable[bytes]) -> Numbers:
    """Calls into NumPy cost more than their work, so a batch's lists are handled as one."""
    return numbers(b"".join(parts))


def edges_of(features: Numbers) -> NDArray[np.intp]:
    return (features >> 3).astype(np.intp)


def mark_seen(known: FeatureMap, features: Numbers) -> None:
    np.bitwise_or.at(known, edges_of(features), _BITS.take(features & 7))
