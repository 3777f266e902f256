"""Bodies that are not our JSON."""

from fastapi import Response


class Bytes(Response):
    media_type = "application/octet-stream"


class Text(Response):
    media_type = "text/plain"
