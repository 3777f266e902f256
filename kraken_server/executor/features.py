"""Lists of features and regions, and maps that hold one bit per feature."""

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.uint32]
FeatureMap = NDArray[np.uint8]

_BITS = (1 << np.arange(8)).astype(np.uint8)


def numbers(raw: bytes) -> Numbers:
    return np.frombuffer(raw, np.uint32)


def edges_of(features: Numbers) -> NDArray[np.intp]:
    return (features >> 3).astype(np.intp)


def unknown(known: FeatureMap, features: Numbers) -> Numbers:
    missing: Numbers = features[known.take(edges_of(features)) & _BITS.take(features & 7) == 0]
    return missing


def mark(known: FeatureMap, features: Numbers) -> None:
    np.bitwise_or.at(known, edges_of(features), _BITS.take(features & 7))
