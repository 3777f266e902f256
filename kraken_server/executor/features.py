"""Lists of features and regions, and maps that hold one bit per feature."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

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


def mark(known: FeatureMap, features: Numbers) -> None:
    np.bitwise_or.at(known, edges_of(features), _BITS.take(features & 7))
