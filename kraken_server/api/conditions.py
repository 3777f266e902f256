"""Conditional updates: the headers `ETag` and `If-Match`, as RFC 9110 defines them."""

from typing import Annotated, TypeVar

from fastapi import Depends, Header, Response

from kraken_server.models import Bug, Summary

Tagged = TypeVar("Tagged", Bug, Summary)

_IF_MATCH = "The `etag` that you last saw. If it has changed since, the answer is a 412."


async def _expected_tags(
    if_match: Annotated[str | None, Header(description=_IF_MATCH)] = None,
) -> list[str] | None:
    if if_match is None or if_match.strip() == "*":
        return None
    # A proxy that compresses a response marks its tag as weak, and a shell may eat the quotes.
    tags = (tag.strip().removeprefix("W/").strip('"') for tag in if_match.split(","))
    return [f'"{tag}"' for tag in tags]


# These are the tags of which a resource must have one, or None if any will do.
ExpectedTags = Annotated[list[str] | None, Depends(_expected_tags)]


def with_etag(response: Response, resource: Tagged) -> Tagged:
    """Sets the response's `ETag` header, and returns the resource."""
    response.headers["ETag"] = resource.etag
    # The tag covers only what can be edited, so a cache must not go by it.
    response.headers["Cache-Control"] = "no-store"
    return resource
