"""The pages through which a browser signs in at a provider. They need no token."""

import logging
import secrets
from urllib.parse import parse_qsl, quote, unquote, urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from kraken_server.api.access import TheDaemon
from kraken_server.errors import KrakenError, NotFoundError, UnauthorizedError

log = logging.getLogger(__name__)

router = APIRouter(prefix="/sign-on", include_in_schema=False)

# This cookie ties a provider's answer to the browser that has asked for it. It opens nothing.
_COOKIE = "kraken-sign-on"
_COOKIE_S = 600
_PROBLEM_COOKIE = "kraken-sign-on-problem"  # In a link, anyone could put words in Kraken's mouth.
_LONGEST_TEXT = 500


@router.get("")
async def describe(daemon: TheDaemon) -> dict[str, str | None]:
    """Names the provider at which people can sign in, if there is one."""
    provider = daemon.sign_on and daemon.sign_on.for_people
    return {"issuer": provider.settings.issuer if provider else None}


@router.get("/start")
async def start(daemon: TheDaemon, request: Request, view: str = "/") -> Response:
    """Sends the browser to the provider. It is to come back to this view of the dashboard."""
    if not (provider := daemon.sign_on and daemon.sign_on.for_people):
        raise NotFoundError("provider to sign in at")
    redirect_url = provider.settings.redirect_url or str(request.url_for("finish"))
    try:
        url, kept = await provider.begin(redirect_url)
    except KrakenError as error:
        return _failure(request, error, view)
    response = RedirectResponse(url, 303)
    response.set_cookie(
        _COOKIE,
        quote(urlencode(kept | {"view": view[:_LONGEST_TEXT]})),
        max_age=_COOKIE_S,
        path=f"{request.scope['root_path']}{router.prefix}",
        secure=redirect_url.startswith("https:"),
        httponly=True,
    )
    return response


@router.get("/callback")
async def finish(daemon: TheDaemon, request: Request) -> Response:
    """Takes the provider's answer, and opens the dashboard with a session's token."""
    if not (provider := daemon.sign_on and daemon.sign_on.for_people):
        raise NotFoundError("provider to sign in at")
    query, kept = request.query_params, dict(parse_qsl(unquote(request.cookies.get(_COOKIE, ""))))
    view = kept.get("view", "/")
    try:
        state = kept.get("state", "").encode()
        if not state or not secrets.compare_digest(state, query.get("state", "").encode()):
            cause = "That sign-in was begun too long ago, or in another browser."
            raise UnauthorizedError(cause, "Try again.")
        if "code" not in query:
            said = query.get("error_description") or query.get("error", "no reason")
            raise UnauthorizedError(f"The provider has refused the sign-in: {said}.", "")
        redirect_url = provider.settings.redirect_url or str(request.url_for("finish"))
        person = await provider.finish(redirect_url, query["code"], kept)
    except KrakenError as error:
        return _failure(request, error, view)
    log.info("sign_on.done", extra={"token": person.name})
    token = daemon.tokens.open_session(person)
    response = RedirectResponse(f"{_url_of(request, view)}#token={token}", 303)
    response.delete_cookie(_COOKIE, f"{request.scope['root_path']}{router.prefix}")
    response.headers["Cache-Control"] = "no-store"
    return response


def _url_of(request: Request, view: str) -> str:
    return f"{request.scope['root_path']}/#{quote(view[:_LONGEST_TEXT], safe='/?=&%+')}"


def _failure(request: Request, error: KrakenError, view: str) -> Response:
    """Returns to the dashboard, which shows the error beside its sign-in button."""
    response, top = RedirectResponse(_url_of(request, view), 303), f"{request.scope['root_path']}/"
    response.set_cookie(_PROBLEM_COOKIE, quote(str(error)[:_LONGEST_TEXT], safe=""), 60, path=top)
    return response
