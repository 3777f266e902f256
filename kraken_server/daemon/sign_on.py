"""Single sign-on with OpenID Connect. Authlib runs the flow, and joserfc checks the tokens."""

import asyncio
import json
import logging
import math
import secrets
import ssl
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

import httpx
from authlib.common.errors import AuthlibBaseError
from authlib.oauth2.client import DEFAULT_HEADERS, OAuth2Client
from authlib.oauth2.rfc6749.parameters import prepare_token_request
from joserfc import jws, jwt
from joserfc.errors import ExpiredTokenError, JoseError
from joserfc.jwk import KeySet

from kraken_server.daemon.sign_on_file import ProviderSettings, check_url
from kraken_server.errors import ForbiddenError, UnauthorizedError, UnavailableError
from kraken_server.models import now
from kraken_server.resources import AccessToken, Role
from kraken_server.util.text import one_line

log = logging.getLogger(__name__)

# None of these uses a shared secret, so a public key can never serve to sign.
_ALGORITHMS = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_SKEW_S = 60
_REFRESH_S = 600  # A key that the provider has withdrawn stops working within this time.
_STALE_S = 86400  # While the provider is down, the keys that are known work for this long.
_RETRY_S = 2  # Tokens with unknown keys cause at most one request to the provider in this time.
_ANSWER_S = 5
_LONGEST_NAME = 200
_LATEST_EXPIRY_S = 2**33
_NEW_TOKEN = "Get a new token from the provider."

_tls_context = cache(ssl.create_default_context)


class Provider:
    """One provider, with the keys that it has published."""

    def __init__(self, settings: ProviderSettings) -> None:
        self.settings = settings
        self._metadata: dict[str, Any] = {}
        self._keys: KeySet | None = None
        self._fetched = self._tried = -math.inf
        self._fetching = asyncio.Lock()

    async def identify(self, token: str) -> AccessToken:
        """Returns the caller that a bearer token stands for."""
        if not self.settings.audience:
            cause = f"This daemon takes no tokens from {self.settings.issuer} for its API."
            raise UnauthorizedError(cause, "Have its `audience` set.")
        claims = await self._verify(token, self.settings.audience)
        return self._caller(claims, min(claims["exp"], _LATEST_EXPIRY_S) + _SKEW_S)

    async def begin(self, redirect_url: str) -> tuple[str, dict[str, str]]:
        """Returns the provider's page for signing in, and what `finish` will need."""
        await self._refresh(is_urgent=False)
        if not self._metadata.get("authorization_endpoint"):
            raise self._down()
        kept = {"code_verifier": secrets.token_urlsafe(48), "nonce": secrets.token_urlsafe(24)}
        endpoint = self._metadata["authorization_endpoint"]
        url, state = self._client(redirect_url).create_authorization_url(endpoint, **kept)
        return url, kept | {"state": state}

    async def finish(self, redirect_url: str, code: str, kept: Mapping[str, str]) -> AccessToken:
        """Exchanges the code that the provider has sent, and returns the person."""
        await self._refresh(is_urgent=False)
        client, verifier = self._client(redirect_url), kept.get("code_verifier")
        body = prepare_token_request(
            "authorization_code", redirect_uri=redirect_url, code=code, code_verifier=verifier
        )
        try:
            url, headers, body = client.client_auth(client.token_endpoint_auth_method).prepare(
                "POST", check_url(self._metadata["token_endpoint"]), dict(DEFAULT_HEADERS), body
            )
            async with _http() as http:
                answer = client.parse_response_token(
                    await http.post(url, headers=headers, content=body)
                )
                claims = await self._verify(answer["id_token"], client.client_id, kept["nonce"])
                # Some providers give a person's groups only here.
                if url := self._metadata.get("userinfo_endpoint"):
                    headers = {"Authorization": f"Bearer {answer['access_token']}"}
                    more = (await http.get(url, headers=headers)).raise_for_status().json()
                    claims = more | claims if more.get("sub") == claims["sub"] else claims
        except AuthlibBaseError as error:
            cause = f"The provider has refused the sign-in: {error}"
            raise UnauthorizedError(cause, "Try again.") from None
        except (httpx.HTTPError, ValueError, KeyError) as error:
            log.warning("sign_on.failed", extra={"error": repr(error)})
            raise self._down() from None
        return self._caller(claims, time.time() + self.settings.session)

    def _client(self, redirect_url: str) -> Any:
        """Returns Authlib's client, which only words the requests. Kraken's own sends them."""
        return OAuth2Client(
            None,
            self.settings.client_id,
            self.settings.client_secret,
            scope=" ".join(dict.fromkeys(["openid", *self.settings.scopes])),
            redirect_uri=redirect_url,
            code_challenge_method="S256",
        )

    async def _verify(self, token: str, audience: str, nonce: str | None = None) -> dict[str, Any]:
        key_id = _unverified(token)[0].get("kid")
        known = [key.kid for key in self._keys.keys] if self._keys else []
        is_new_key = not known or (key_id is not None and key_id not in known)
        is_current = await self._refresh(is_urgent=is_new_key)
        if not self._keys or time.monotonic() - self._fetched > _STALE_S:
            raise self._down()
        if not is_current and key_id and all(key.kid != key_id for key in self._keys.keys):
            raise self._down()
        wanted: dict[str, Any] = {"iss": self.settings.issuer, "aud": audience}
        wanted |= {"nonce": nonce} if nonce else {}
        options: dict[str, Any] = {k: {"essential": True, "value": v} for k, v in wanted.items()}
        options |= {"exp": {"essential": True}, "sub": {"essential": True}}
        # Providers put headers of their own in their tokens.
        registry = jws.JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
        try:
            claims = jwt.decode(token, self._keys, registry=registry).claims
            jwt.JWTClaimsRegistry(leeway=_SKEW_S, **options).validate(claims)
        except ExpiredTokenError:
            raise UnauthorizedError("The token has expired.", _NEW_TOKEN) from None
        except (JoseError, ValueError, TypeError) as error:
            cause = f"The token is not valid ({str(error).rstrip(': ')})."
            raise UnauthorizedError(cause, _NEW_TOKEN) from None
        return claims

    async def _refresh(self, is_urgent: bool) -> bool:
        """Fetches the provider's keys if they are due. Returns whether the last try has worked."""
        is_due = is_urgent or time.monotonic() - self._fetched > _REFRESH_S
        # Nobody waits for a provider that is slow, if the keys that are known will do.
        if is_due and (is_urgent or not self._keys or not self._fetching.locked()):
            async with self._fetching:
                if time.monotonic() - self._tried > _RETRY_S:
                    await self._fetch()
        return self._fetched == self._tried

    async def _fetch(self) -> None:
        issuer = self.settings.issuer
        try:
            async with _http() as client:
                url = f"{issuer.rstrip('/')}/.well-known/openid-configuration"
                metadata = (await client.get(url)).raise_for_status().json()
                if metadata["issuer"] != issuer:
                    raise ValueError(f"It calls itself {metadata['issuer']}.")
                keys = (await client.get(check_url(metadata["jwks_uri"]))).raise_for_status().json()
            self._keys, self._metadata = KeySet.import_key_set(keys), metadata
            self._fetched = self._tried = time.monotonic()
        except (httpx.HTTPError, JoseError, ValueError, KeyError, TypeError) as error:
            log.warning("sign_on.unreachable", extra={"issuer": issuer, "error": repr(error)})
            self._tried = time.monotonic()

    def _down(self) -> UnavailableError:
        cause = f"The provider {self.settings.issuer} does not answer properly."
        return UnavailableError(cause, "Try again later. The daemon's log has the details.")

    def _caller(self, claims: Mapping[str, Any], expires: float) -> AccessToken:
        name = one_line(str(claims.get(self.settings.name_claim) or claims["sub"]))[:_LONGEST_NAME]
        grants = [each for each in self.settings.grants if each.applies_to(claims)]
        if not grants:
            cause = f"{name} has no role on this daemon."
            raise ForbiddenError(cause, "Ask its operator to grant one to a group of yours.")
        grants.sort(key=lambda each: list(Role).index(each.role))  # The highest role comes last.
        everywhere = [each.role for each in grants if each.projects is None]
        roles = {project: each.role for each in grants for project in each.projects or ()}
        return AccessToken(
            name=name,
            role=everywhere[-1] if everywhere else min(roles.values(), key=list(Role).index),
            projects=None if everywhere else sorted(roles),
            project_roles=roles,
            issuer=self.settings.issuer,
            created_at=now(),
            expires_at=datetime.fromtimestamp(0, UTC) + timedelta(seconds=expires),
        )


class SignOn:
    """All the providers that a daemon trusts."""

    def __init__(self, providers: Sequence[ProviderSettings]) -> None:
        self._by_issuer = {each.issuer: Provider(each) for each in providers}
        self.for_people = next((p for p in self._by_issuer.values() if p.settings.client_id), None)

    async def identify(self, token: str) -> AccessToken:
        """Returns the caller that a JWT stands for, or raises an error that says why not."""
        issuer = _unverified(token)[1].get("iss")
        if not isinstance(issuer, str) or issuer not in self._by_issuer:
            raise UnauthorizedError("This daemon does not trust the token's issuer.", "")
        return await self._by_issuer[issuer].identify(token)


def _http() -> httpx.AsyncClient:
    return httpx.AsyncClient(timeout=_ANSWER_S, verify=_tls_context())


def _unverified(token: str) -> tuple[Mapping[str, Any], dict[str, Any]]:
    """Returns a token's header and claims, only to choose the key that must have signed it."""
    try:
        parts = jws.extract_compact(token.encode())
        return dict(parts.headers()), dict(json.loads(parts.payload))
    except (JoseError, ValueError, TypeError, RecursionError):
        raise UnauthorizedError("The token is not a JWT.", _NEW_TOKEN) from None
