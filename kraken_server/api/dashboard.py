"""Serves the dashboard that `web/` builds. Its files hold no data, so they need no token."""

import os

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

from kraken_server.util.system import native_path

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
_HEADERS = {"Content-Security-Policy": _POLICY, "Cache-Control": "no-cache"}


class _Files(StaticFiles):
    """Serves static files with the dashboard's security and caching headers."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response


def install(app: FastAPI) -> None:
    """Adds the dashboard's page and its static files to the application."""
    folder = native_path("dashboard")
    app.mount("/dashboard", _Files(directory=folder))

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(os.path.join(folder, "index.html"), headers=_HEADERS)
