"""Bodies that are not our JSON."""

from typing import Self

from fastapi import Response
from fastapi.responses import StreamingResponse

from kraken_server.store.packing import Filling, stream


class Bytes(Response):
    media_type = "application/octet-stream"


class Text(Response):
    media_type = "text/plain"


class Tarball(StreamingResponse):
    media_type = "application/gzip"

    @classmethod
    def of(cls, name: str, fill: Filling) -> Self:
        headers = {"Content-Disposition": f'attachment; filename="{name}.tar.gz"'}
        return cls(stream(fill), headers=headers)
