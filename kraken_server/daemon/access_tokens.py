"""The tokens that open the API. Only their digests are stored."""

import asyncio
import hashlib
import json
import secrets

from kraken_server.daemon.database import DaemonDatabase
from kraken_server.errors import ConflictError, KrakenError, NotFoundError, concerning
from kraken_server.models import now
from kraken_server.resources import AccessToken, IssuedToken, NewToken, Role

VARIABLE = "KRAKEN_TOKEN"  # The token that this variable gives has the same name.
_MOST_SESSIONS = 20  # for one person


class AccessTokens:
    """The daemon's tokens, in memory and in daemon.db. `given` is the value of $KRAKEN_TOKEN.

    Changes block, and must be made one at a time.
    """

    def __init__(self, database: DaemonDatabase, given: str | None) -> None:
        self.changing = asyncio.Lock()  # Callers hold this while a token is issued or revoked.
        self._database = database
        fields = ("name", "role", "created_at", "expires_at")
        query = f"SELECT digest, projects, {', '.join(fields)} FROM tokens ORDER BY rowid"
        self._known = {
            digest: AccessToken(
                projects=json.loads(projects or "null"), **dict(zip(fields, row, strict=True))
            )
            for digest, projects, *row in database.query(query)
        }
        self._sessions: dict[str, AccessToken] = {}  # These end with the daemon.
        if given:
            token = AccessToken(name=VARIABLE, role=Role.OPERATOR, created_at=now())
            self._known[_digest(given)] = token

    def ensure_operator(self) -> IssuedToken | None:
        """Issues an operator's token if there is none, so that a restart ends any lockout."""
        usable = (each for each in self.all() if each.projects is None and not each.has_expired)
        if any(token.role is Role.OPERATOR for token in usable):
            return None
        name = "first" if not self._known else f"operator-{secrets.token_hex(3)}"
        return self.issue(NewToken(name=name, role=Role.OPERATOR))

    def identify(self, token: str) -> AccessToken | None:
        """Returns the token or the session that has this secret, even if that has expired."""
        digest = _digest(token)  # The timing of a lookup can leak only this.
        return self._known.get(digest) or self._sessions.get(digest)

    def open_session(self, person: AccessToken) -> str:
        """Returns a new secret that stands for someone who has signed in."""
        own = [key for key, each in self._sessions.items() if each.name == person.name]
        dropped = set(own[: 1 - _MOST_SESSIONS])
        self._sessions = {
            key: each
            for key, each in self._sessions.items()
            if not each.has_expired and key not in dropped
        }
        secret = f"kraken_{secrets.token_hex(24)}"
        self._sessions[_digest(secret)] = person
        return secret

    def close_session(self, secret: str) -> None:
        """Ends the session that has this secret, if there is one."""
        self._sessions.pop(_digest(secret), None)

    def all(self) -> list[AccessToken]:
        """Returns every token, without its secret."""
        return list(self._known.values())

    def issue(self, new: NewToken) -> IssuedToken:
        """Creates a token, and returns it with its secret."""
        if new.name in (VARIABLE, *(token.name for token in self.all())):
            raise ConflictError(f"The name {new.name} is taken.", "Choose another.")
        secret = f"kraken_{secrets.token_hex(24)}"
        token = AccessToken(**dict(new), created_at=now())
        if token.has_expired:
            with concerning("expires_at"):
                raise KrakenError("The token would have expired already.", "Give a later time.")
        row = (_digest(secret), token.name, token.created_at.isoformat(), token.role)
        projects = token.projects and json.dumps(token.projects)
        expiry = token.expires_at and token.expires_at.isoformat()
        self._database.query("INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?)", *row, projects, expiry)
        self._known[_digest(secret)] = token
        return IssuedToken(**dict(token), token=secret)

    def revoke(self, name: str) -> None:
        """Deletes a token. The one that comes from the environment cannot be revoked."""
        if name not in (token.name for token in self.all()):
            raise NotFoundError(f"token {name}")
        if name == VARIABLE:
            remedy = f"Start the daemon without {VARIABLE}."
            raise ConflictError("That token comes from the daemon's environment.", remedy)
        self._database.query("DELETE FROM tokens WHERE name = ?", name)
        self._known = {key: token for key, token in self._known.items() if token.name != name}


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
