"""Bodies that are not our JSON. They may hold a target's bytes, so no browser may guess a type."""

from fastapi import Response


class _Raw(Response):
    def __init__(self, content: bytes | str, status_code: int = 200) -> None:
        super().__init__(content, status_code, {"X-Content-Type-Options": "nosniff"})


class Bytes(_Raw):
    media_type = "application/octet-stream"


class Text(_Raw):
    media_type = "text/plain"
