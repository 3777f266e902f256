"""Turns the names in tables of functions that no input calls into dictionary tokens.

All of a target's strings are tokens already, but among thousands these would seldom be tried.
"""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress

from kraken_server.coverage.compiled import load_code
from kraken_server.coverage.program_graph import module_keys
from kraken_server.coverage.report import MeasuredBuild
from kraken_server.coverage.sources import SourceTree
from kraken_server.errors import KrakenError
from kraken_server.store.changes import ModuleCoverage
from kraken_server.suggestions.tables import uncalled_names
from kraken_server.util.threads import in_thread

_FIRST_LOOK_S = 5  # A start is not slowed, and the easy rows have been found by then.
_LEAST_REST_S = 30
_REST_FACTOR = 100  # After a look, the next waits this many times as long as that one took.


class TableTokens:
    """Keeps one session's list of these tokens up to date."""

    def __init__(self) -> None:
        self.tokens: list[bytes] = []
        self._due = time.monotonic() + _FIRST_LOOK_S
        self._looking: asyncio.Task[None] | None = None
        self._seen: Sequence[ModuleCoverage] = ()

    async def look(self, coverage: Sequence[ModuleCoverage]) -> None:
        """Works out the tokens for this coverage."""
        started, self._seen = time.monotonic(), coverage
        # An error means that the target is being rebuilt, so this session is about to end.
        with suppress(KrakenError):
            self.tokens = await in_thread(_names_in, list(coverage))
        now = time.monotonic()
        self._due = now + max(_LEAST_REST_S, _REST_FACTOR * (now - started))

    def look_if_due(self, coverage: Sequence[ModuleCoverage]) -> None:
        """Starts a look in the background, if the coverage is new and enough time has passed."""
        if self._looking and self._looking.done():
            done, self._looking = self._looking, None
            done.result()
        is_new = coverage and coverage is not self._seen
        if is_new and not self._looking and time.monotonic() >= self._due:
            self._looking = asyncio.create_task(self.look(coverage))

    async def close(self) -> None:
        """Waits for a look that is under way."""
        if self._looking:
            await self._looking


def _names_in(coverage: list[ModuleCoverage]) -> list[bytes]:
    if not any(module.has_regions for module in coverage):  # Only the pass records tables.
        return []
    graph, (code,) = load_code((module_keys(coverage),))
    if not ((graph.members["name"] >= 0).any() or (graph.uses["name"] >= 0).any()):
        return []
    build = MeasuredBuild("", coverage, SourceTree(None))
    return uncalled_names(graph, code.reach(build.edges, build.regions))
