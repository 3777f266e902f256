"""Tells the engine what a traced run compares, in the terms of executor/runtime/abi.h.

Only values of the exact built-in types are read, so that none of the target's code runs here.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from itertools import islice
from typing import Any

from .probes import Site, Test

_CONSTANT = 16
_ORDER = {Test.BELOW: 32, Test.ABOVE: 64}
_MEMORY, _STRING, _MEMORY_SEARCH = 0, 1, 2
_TEXTS = frozenset((str, bytes, bytearray))
_CONTAINERS = frozenset((tuple, list, set, frozenset, dict))
_LONGEST = 256  # characters of an operand
_MOST_MEMBERS = 8  # A larger container gives some others each time.
_MOST_SKIPPED = 1000
_MASK = (1 << 64) - 1
_MISSING = object()


class Comparisons:
    """The comparisons of all instrumented modules."""

    def __init__(
        self, context: int, integers: Callable[..., None], buffers: Callable[..., None]
    ) -> None:
        self.sites: dict[int, Site] = {}
        self._context, self._integers, self._buffers = context, integers, buffers
        self._left: dict[int, object] = {}
        self._skipped = 0

    def trace(self, value: object, operand: int) -> None:
        """Takes an operand. Those of site n have the numbers 2n and 2n + 1."""
        number = operand // 2
        try:
            site = self.sites[number]
            if site.constant:
                self._compare(number, site, value, site.constant[0])
            elif operand % 2 == 0:
                self._left[number] = value
            elif (left := self._left.pop(number, _MISSING)) is not _MISSING:
                self._compare(number, site, left, value)
        except Exception:  # The target may be at its limit of recursion, which is not its fault.
            return

    def _compare(self, number: int, site: Site, left: Any, right: Any) -> None:
        if site.test is Test.IN and type(right) in _TEXTS:
            if type(left) in _TEXTS and len(left) > 1:
                part, text = _as_bytes(left), _as_bytes(right)
                self._buffers(
                    self._context, number, text, len(text), part, len(part), _MEMORY_SEARCH
                )
                return
            for index in self._some(range(len(right))):
                member = right[index] if type(left) is int else right[index : index + 1]
                self._pair(number, site, left, member)
        elif type(right) in _CONTAINERS and site.test in (Test.IN, Test.PREFIX, Test.SUFFIX):
            for member in self._some(right):
                self._pair(number, site, left, member)
        else:
            self._pair(number, site, left, right)

    def _some(self, members: Collection[Any]) -> list[Any]:
        spare = min(len(members) - _MOST_MEMBERS, _MOST_SKIPPED)
        self._skipped += _MOST_MEMBERS - 1
        first = self._skipped % (spare + 1) if spare > 0 else 0
        return list(islice(members, first, first + _MOST_MEMBERS))

    def _pair(self, number: int, site: Site, left: Any, right: Any) -> None:
        if type(left) in _TEXTS and type(right) in _TEXTS:
            if site.test is Test.PREFIX:
                left = left[: len(right)]
            elif site.test is Test.SUFFIX:
                left = left[-len(right) :]
            left, right = _as_bytes(left), _as_bytes(right)
            if len(left) != 1 or len(right) != 1:
                kind = _MEMORY if 0 in left or 0 in right else _STRING
                self._buffers(self._context, number, left, len(left), right, len(right), kind)
                return
            left, right = left[0], right[0]
        if type(left) is int and type(right) is int:
            bits = max(left.bit_length(), right.bit_length())
            width = 1 if bits <= 8 else 2 if bits <= 16 else 4 if bits <= 32 else 8
            shape = width | _ORDER.get(site.test, 0) | (_CONSTANT if site.constant else 0)
            mask = _MASK >> (64 - 8 * width)
            self._integers(self._context, number, right & mask, left & mask, shape)


def _as_bytes(text: Any) -> bytes:
    start = text[:_LONGEST]
    return bytes(start.encode(errors="replace") if type(start) is str else start)
