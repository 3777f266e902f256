"""Splits lists into pages. A cursor is the number of the last item on the previous page."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, TypeVar

from fastapi import Depends, Query

from kraken_server.models import Page

T = TypeVar("T")

Limit = Annotated[int, Query(ge=1, le=1000, description="The most items to return.")]
_Cursor = Annotated[str, Query(pattern=r"^[0-9]{1,18}$", description="The previous page's `next`.")]


@dataclass(frozen=True)
class PageParams:
    """The page that a request asks for: at most `limit` items, numbered above `after`."""

    after: int
    limit: int

    def page(self, numbered: Iterable[tuple[int, T]]) -> Page[T]:
        """Cuts this page out of pairs of a number and an item, which must be in rising order."""
        # One item past the limit shows that there is another page.
        found = list(islice((pair for pair in numbered if pair[0] > self.after), self.limit + 1))
        cursor = str(found[self.limit - 1][0]) if len(found) > self.limit else None
        return Page(items=[item for _, item in found[: self.limit]], next=cursor)


async def _page_params(after: _Cursor = "0", limit: Limit = 100) -> PageParams:
    return PageParams(int(after), limit)


Paging = Annotated[PageParams, Depends(_page_params)]
