"""Finds a module's comparisons, under the numbers that the engine knows them by.

Before each comparison, a target calls a hook. The hook's return address, less the address of the
runtime's `image`, is the comparison's site. All of this blocks.
"""

import re
from collections.abc import Iterator

import numpy as np

from kraken_server.coverage.elf import Elf
from kraken_server.coverage.symbolizer import Symbolizer
from kraken_server.models import Frame

_HOOK = re.compile(rb"(?:__sanitizer_cov_trace_(?:(?:const_)?cmp\d|switch)|__kraken_trace_\w+)\0")
_IMAGE = re.compile(rb"image\0")
_CALL, _CALL_BYTES = 0xE8, 5  # This is the opcode of a direct call, which a 32-bit offset follows.
_MOST_LOOKUPS = 20_000


def sites_in(
    elf: Elf, path: bytes, functions: list[int], symbolizer: Symbolizer
) -> dict[int, list[Frame]]:
    """Returns the place of each site in the functions at these addresses. It needs symbols."""
    calls = _hook_calls(elf, functions)[:_MOST_LOOKUPS]
    bases = list(_addresses_of(elf, _IMAGE))
    known = symbolizer.resolve((path, call) for call in calls)
    return {
        (call + _CALL_BYTES - base) % 2**32: known[path, call] for call in calls for base in bases
    }


def has_call(elf: Elf, name: bytes) -> bool:
    """Says whether any code directly calls a function whose name matches a pattern."""
    address, data = elf.section(".text")
    code = np.frombuffer(data, np.uint8)
    calls = np.flatnonzero(code[:-_CALL_BYTES] == _CALL)
    offsets = code[calls[:, None] + np.arange(1, _CALL_BYTES)].view("<i4").ravel()
    wanted = list(_addresses_of(elf, re.compile(name + b"\0")))
    return bool(np.isin(address + calls + _CALL_BYTES + offsets, wanted).any())


def _addresses_of(elf: Elf, name: re.Pattern[bytes]) -> Iterator[int]:
    symbols, names = elf.symbols(".symtab", ".strtab")
    offsets = [match.start() for match in name.finditer(names)]
    yield from symbols["value"][np.isin(symbols["name"], offsets)].tolist()


def _hook_calls(elf: Elf, starts: list[int]) -> list[int]:
    """Returns the address of each call of a hook, in the functions at these addresses."""
    symbols, _ = elf.symbols(".symtab", ".strtab")
    chosen = symbols[np.isin(symbols["value"], starts)]
    hooks, (address, code) = set(_addresses_of(elf, _HOOK)), elf.section(".text")
    calls = set()
    for start, size in zip(chosen["value"].tolist(), chosen["size"].tolist(), strict=True):
        at, end = start - address - 1, start - address + size
        while (at := code.find(_CALL, at + 1, end)) >= 0:
            offset = int.from_bytes(code[at + 1 : at + _CALL_BYTES], "little", signed=True)
            if address + at + _CALL_BYTES + offset in hooks:
                calls.add(address + at)
    return sorted(calls)
