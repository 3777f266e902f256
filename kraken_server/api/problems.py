"""Turns every error into an RFC 9457 problem document."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.routing import compile_path

from kraken_server import errors
from kraken_server.ipc.executor import StoppedError
from kraken_server.settings import explain
from kraken_server.store.files import CorruptDatabaseError
from kraken_server.util.text import printable

MEDIA_TYPE = "application/problem+json"

_STATUSES = {
    errors.UnauthorizedError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.DamagedError: 409,
    errors.ChangedMeanwhileError: 412,
    errors.TooLargeError: 413,
    CorruptDatabaseError: 503,
    errors.UnavailableError: 503,
    errors.DiskFullError: 507,
    errors.QuotaError: 507,
}
_LONGEST_TEXT = 20_000
_MOST_FIELDS = 20


class Problem(BaseModel):
    """An error, as an RFC 9457 problem document. `detail` says what went wrong."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    remedy: str | None = None
    stderr: str | None = Field(None, description="The end of what the target wrote.")
    fields: dict[str, str] | None = Field(None, description="What is wrong with each field.")


_CONTENT = {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}
RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "The request was refused.", "content": _CONTENT},
    "5XX": {
        "description": "The daemon cannot do its job (503), or its disk is full (507).",
        "content": _CONTENT,
    },
}


def install(app: FastAPI) -> None:
    """Adds the handlers that turn exceptions into problem documents."""

    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        if error.status_code == HTTPStatus.METHOD_NOT_ALLOWED:
            error.headers = _allowed(app, request) or error.headers
        return respond(error.status_code, error.detail, error.headers)

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Response:
        model = getattr(request.state, "model", None)
        places = [(e["loc"][1:] or e["loc"], e) for e in error.errors()[:_MOST_FIELDS]]
        fields = {_plain(str(at[0])): _plain(explain(at, e, model)) for at, e in reversed(places)}
        return respond(422, " ".join(reversed(fields.values())), fields=fields)

    @app.exception_handler(errors.KrakenError)
    async def unusable(request: Request, error: errors.KrakenError) -> Response:
        if isinstance(error, errors.DamagedError):
            await request.app.state.daemon.scheduler.note_damage(error)
        detail = request.app.state.daemon.uploads.shorten(f"{error.cause} {error.remedy}".rstrip())
        return respond(
            _STATUSES.get(type(error), 422),
            detail,
            {"WWW-Authenticate": "Bearer"} if isinstance(error, errors.UnauthorizedError) else None,
            remedy=_plain(error.remedy) or None,
            stderr=_plain(error.stderr) or None,
            fields={error.field: _plain(detail)} if error.field else None,
        )

    @app.exception_handler(StoppedError)
    async def stopping(_: Request, error: StoppedError) -> Response:
        return respond(503, "The daemon is shutting down.")

    @app.exception_handler(Exception)
    async def broken(_: Request, error: Exception) -> Response:
        return respond(500, "Kraken has a bug. The daemon's log has the details.")


def respond(
    status: int, detail: str, headers: Mapping[str, str] | None = None, **extras: Any
) -> Response:
    """Returns a response that holds a problem document. `extras` are further `Problem` fields."""
    title = HTTPStatus(status).phrase
    problem = Problem(title=title, status=status, detail=_plain(detail), **extras)
    return Response(problem.model_dump_json(exclude_none=True), status, headers, MEDIA_TYPE)


def _allowed(app: FastAPI, request: Request) -> dict[str, str]:
    """Returns a full `Allow` header. Starlette's own covers only the first route with the path."""
    path = request.scope["path"].removeprefix(request.scope["root_path"])
    for template, operations in app.openapi()["paths"].items():
        if compile_path(template)[0].match(path):
            return {"Allow": ", ".join(operations).upper()}
    return {}


def _plain(text: str) -> str:
    return printable(text[:_LONGEST_TEXT])
