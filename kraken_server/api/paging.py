"""Lists that come a page at a time. A cursor is the number of the last item that was given."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, TypeVar

from fastapi import Depends, Query

from kraken_server.models import Page

T = TypeVar("T")

Limit = Annotated[int, Query(ge=1, le=1000, description="The most items to give.")]
_Cursor = Annotated[str, Query(pattern=r"^[0-9]{1,18}$", description="The last page's `next`.")]


@dataclass(frozen=True)
class PageParams:
    after: int
    limit: int

    def page(self, numbered: Iterable[tuple[int, T]]) -> Page[T]:
        """The numbers rise. One item past the limit shows that there is another page."""
        found = list(islice((pair for pair in numbered if pair[0] > self.after), self.limit + 1))
        cursor = str(found[self.limit - 1][0]) if len(found) > self.limit else None
        return Page(items=[item for _, item in found[: self.limit]], next=cursor)


async def _window(after: _Cursor = "0", limit: Limit = 100) -> PageParams:
    return PageParams(int(after), limit)


TheWindow = Annotated[PageParams, Depends(_window)]
