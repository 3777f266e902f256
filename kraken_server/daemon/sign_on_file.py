"""Reads the file of `kraken serve --sign-on`, which says whom to trust and what they may do."""

import ipaddress
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    FailFast,
    Field,
    ValidationError,
    model_validator,
)

from kraken_server.errors import KrakenError
from kraken_server.resources import Role
from kraken_server.settings import Items, Label, PathName, Request, explain
from kraken_server.util.text import parse_duration
from kraken_server.util.toml import read_toml


def check_url(url: str) -> str:
    """Refuses a URL over which keys or codes could be read or changed on their way."""
    parts = urlsplit(url)
    is_local = parts.hostname == "localhost"
    with suppress(ValueError):
        is_local = ipaddress.ip_address(parts.hostname or "").is_loopback
    if not parts.hostname or parts.scheme not in ("https", "http" if is_local else "https"):
        raise ValueError("must start with https://, unless it is on this machine")
    return url


class Grant(Request):
    """A role for those whose token has all of these claims. Without projects, it is daemon-wide."""

    claims: dict[str, str] = Field(min_length=1)  # In a value, * is a wildcard.
    role: Role = Field(strict=False)
    projects: Annotated[list[Label] | None, FailFast()] = Field(None, min_length=1)

    def applies_to(self, claims: Mapping[str, Any]) -> bool:
        """Says whether a token has these claims. In a claim that is a list, any item will do."""

        def matches(value: object, pattern: str) -> bool:
            if isinstance(value, list):
                return any(matches(each, pattern) for each in value)
            text = str(value).lower() if isinstance(value, bool) else value
            literal = pattern.replace("[", "[[]").replace("?", "[?]")
            return isinstance(text, str | int) and fnmatchcase(str(text), literal)

        return all(matches(_claim(claims, name), value) for name, value in self.claims.items())


class ProviderSettings(Request):
    """An OpenID Connect provider."""

    issuer: Annotated[str, AfterValidator(check_url)]
    audience: PathName | None = None  # Its JWTs for this audience are accepted as bearer tokens.
    client_id: PathName | None = None  # With this, people can sign in to the dashboard.
    client_secret: PathName | None = None
    redirect_url: PathName | None = None
    scopes: Items[Label] = Field(["openid", "email", "profile"])
    name_claim: PathName = "email"
    session: Annotated[float, BeforeValidator(lambda v: parse_duration(str(v)))] = Field(
        28800, gt=0
    )
    grants: Items[Grant] = Field(min_length=1)

    @model_validator(mode="after")
    def _check_purpose(self) -> Self:
        if not self.audience and not self.client_id:
            raise ValueError("must have an `audience`, a `client_id`, or both")
        return self


class _File(Request):
    providers: Items[ProviderSettings] = Field(min_length=1)


def read_providers(path: Path) -> list[ProviderSettings]:
    """Returns the providers in a file, or raises an error that names what is wrong with it."""
    try:
        providers = _File.model_validate(read_toml(path, "Check the path.")).providers
    except ValidationError as error:
        models: dict[int, type[Request]] = {1: _File, 3: ProviderSettings, 5: Grant}
        reasons = (
            explain(each["loc"][-1:], each, models.get(len(each["loc"])))
            if each["type"] == "extra_forbidden"
            else explain(each["loc"], each)
            for each in error.errors()
        )
        raise KrakenError(f"{path}:", " ".join(reasons)) from None
    if len({each.issuer for each in providers}) < len(providers):
        raise KrakenError(f"{path} has an issuer twice.", "Put its grants under one provider.")
    if sum(bool(each.client_id) for each in providers) > 1:
        raise KrakenError(f"{path} has several providers with a client_id.", "Keep one.")
    return providers


def _claim(claims: Mapping[str, Any], name: str) -> object:
    """Returns a claim. A name such as `realm_access.roles` may lead into an object."""
    outer, _, inner = name.partition(".")
    if name not in claims and isinstance(claims.get(outer), dict):
        return _claim(claims[outer], inner)
    return claims.get(name)
