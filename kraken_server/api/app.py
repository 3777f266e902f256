"""Builds the ASGI application from the routes, the dashboard and the middleware."""

import warnings
from collections.abc import Collection

from fastapi import Depends, HTTPException
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp

import kraken_server
from kraken_server.api import (
    access_tokens,
    bugs,
    campaigns,
    continuous,
    coverage,
    dashboard,
    events,
    metrics,
    problems,
    progress,
    projects,
    sign_on,
    uploads,
    webhooks,
)
from kraken_server.api.access import PREFIX
from kraken_server.api.middleware import RequestMiddleware
from kraken_server.daemon.daemon import Daemon

_ROUTERS = [
    *(campaigns.router, progress.router, coverage.router, bugs.sarif_router, bugs.of_all),
    *(bugs.router, uploads.router, events.router, webhooks.router, access_tokens.router),
    *(progress.of_all, continuous.router, coverage.of_project, projects.router),
]


def create_app(daemon: Daemon, hosts: Collection[str], prefix: str) -> ASGIApp:
    """Returns the application that serves the daemon's API and dashboard.

    `hosts` are the host names that it answers to. `prefix` is the path that a proxy serves it
    under.
    """
    # FastAPI causes this warning, and hides it only for models that are built at once. Ours are
    # built on first use, so that commands start sooner.
    warnings.filterwarnings("ignore", "The 'alias' attribute with value")
    app = FastAPIOffline(
        title="Kraken",
        summary="A parallel greybox fuzzer. Each operation's `x-role` is the role that it needs.",
        version=kraken_server.__version__,
        lifespan=lambda _: daemon.running(),
        redoc_url=None,
        static_url="/docs/files",
        swagger_ui_parameters={"validatorUrl": None},
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.daemon, app.state.metrics = daemon, metrics.Metrics(daemon)
    problems.install(app)
    dashboard.install(app)
    app.include_router(sign_on.router)
    auth = [Depends(_TokenScheme(scheme_name="token"))]
    for router, place in [*((router, PREFIX) for router in _ROUTERS), (metrics.router, "")]:
        app.include_router(router, prefix=place, dependencies=auth, responses=problems.RESPONSES)

    @app.get("/healthz", tags=["service"], responses={"5XX": problems.RESPONSES["5XX"]})
    async def health() -> dict[str, str]:
        """Checks the daemon's health. A 503 says why it cannot do its job.

        This request needs no token, and is never refused because of load.
        """
        if reasons := daemon.health_problems():
            raise HTTPException(503, " ".join(["The daemon is not healthy.", *reasons]))
        return {"status": "ok"}

    return RequestMiddleware(app, app.state.metrics, hosts, prefix)


class _TokenScheme(HTTPBearer):
    """Declares the bearer token in the OpenAPI document. `GuardedRoute` does the checking."""

    async def __call__(self) -> None:  # type: ignore[override]
        pass
