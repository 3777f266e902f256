"""Puts the HTTP application together."""

from fastapi import Depends, FastAPI
from fastapi.security import HTTPBearer

import kraken_server
from kraken_server.api import bugs, campaigns, events, insight, problems
from kraken_server.daemon.daemon import Daemon
from kraken_server.daemon.tokens import Tokens

PREFIX = "/api/v1"


def create_app(daemon: Daemon, tokens: Tokens) -> FastAPI:
    app = FastAPI(
        title="Kraken",
        version=kraken_server.__version__,
        lifespan=lambda _: daemon.running(),
        docs_url=None,  # these pages would load scripts from elsewhere
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.daemon, app.state.tokens = daemon, tokens
    problems.install(app)
    documented = [Depends(HTTPBearer(auto_error=False))]  # the routes' class does the checking
    for router in (campaigns.router, bugs.router, insight.router):
        app.include_router(
            router, prefix=PREFIX, dependencies=documented, responses=problems.RESPONSES
        )
    app.include_router(events.router, prefix=PREFIX)

    @app.get("/healthz", tags=["service"])
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    return app
