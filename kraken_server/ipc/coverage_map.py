"""Where each module's edges and regions lie in the coverage map, and lists of features in it.

Modules are only ever added, so an edge keeps its number for as long as its build is fuzzed.
"""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from kraken_server.ipc import protocol
from kraken_server.ipc.records import Module

ModuleMap = list[Module]

_PAGE = 4096


def map_size(modules: ModuleMap) -> tuple[int, int]:
    """Returns one past the last edge, and one past the last region."""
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
    """Says whether the coverage map has room for these modules."""
    edges, regions = map_size(modules)
    return edges <= protocol.MAX_EDGES and regions <= protocol.MAX_REGIONS


def starts_with(modules: ModuleMap, prefix: ModuleMap) -> bool:
    """Says whether the first modules are those of `prefix`, in the same order."""
    return [m.identity for m in modules[: len(prefix)]] == [m.identity for m in prefix]


Numbers = NDArray[np.uint32]
FeatureMap = NDArray[np.uint8]

_BITS = (1 << np.arange(8)).astype(np.uint8)


def numbers(raw: bytes) -> Numbers:
    """Reads bytes as a list of features or regions."""
    return np.frombuffer(raw, np.uint32)


def joined(parts: Iterable[bytes]) -> Numbers:
    """Reads several lists as one, since each call into NumPy costs more than its work."""
    return numbers(b"".join(parts))


def edges_of(features: Numbers) -> NDArray[np.intp]:
    """Returns the edge of each feature."""
    return (features >> 3).astype(np.intp)


def mark_seen(known: FeatureMap, features: Numbers) -> None:
    """Sets the features' bits in a map that has one byte for each edge."""
    np.bitwise_or.at(known, edges_of(features), _BITS.take(features & 7))
