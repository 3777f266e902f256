"""Every error is an RFC 9457 problem document."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from kraken_server.errors import KrakenError
from kraken_server.executor.executor import StoppedError
from kraken_server.settings import explain
from kraken_server.text import printable

MEDIA_TYPE = "application/problem+json"


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    remedy: str | None = None
    stderr: str | None = Field(None, description="The end of what the target wrote.")


RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {
        "description": "The request was refused.",
        "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}},
    }
}


def install(app: FastAPI) -> None:
    @app.exception_handler(HTTPException)
    def refused(_: Request, error: HTTPException) -> Response:
        return _respond(error.status_code, error.detail, error.headers)

    @app.exception_handler(RequestValidationError)
    def malformed(_: Request, error: RequestValidationError) -> Response:
        return _respond(422, " ".join(explain(e["loc"][1:] or e["loc"], e) for e in error.errors()))

    @app.exception_handler(KrakenError)
    def unusable(_: Request, error: KrakenError) -> Response:
        detail = f"{error.cause} {error.remedy}"
        return _respond(422, detail, remedy=error.remedy, stderr=error.stderr)

    @app.exception_handler(StoppedError)
    def stopping(_: Request, error: StoppedError) -> Response:
        return _respond(503, "The daemon is shutting down.")

    @app.exception_handler(Exception)
    def broken(_: Request, error: Exception) -> Response:
        return _respond(500, "Kraken has a bug. The daemon's log has the details.")


def _respond(
    status: int, detail: str, headers: Mapping[str, str] | None = None, **extras: str
) -> Response:
    texts = {name: printable(text) for name, text in (extras | {"detail": detail}).items() if text}
    problem = Problem(title=HTTPStatus(status).phrase, status=status, **texts)
    return Response(problem.model_dump_json(exclude_none=True), status, headers, MEDIA_TYPE)
