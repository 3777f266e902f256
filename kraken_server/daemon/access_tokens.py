"""The tokens that open the API. Only their digests are stored."""

import asyncio
import hashlib
import secrets

from kraken_server.daemon.database import DaemonDatabase
from kraken_server.errors import ConflictError, NotFoundError
from kraken_server.models import now
from kraken_server.resources import AccessToken, IssuedToken, NewToken, Role

VARIABLE = "KRAKEN_TOKEN"  # The token that this variable gives has the same name.


class AccessTokens:
    """The daemon's tokens, in memory and in daemon.db. `given` is the value of $KRAKEN_TOKEN.

    Changes block, and must be made one at a time.
    """

    def __init__(self, database: DaemonDatabase, given: str | None) -> None:
        self.changing = asyncio.Lock()  # Callers hold this while a token is issued or revoked.
        self._database = database
        query = "SELECT digest, name, role, created_at FROM tokens ORDER BY rowid"
        self._known = {
            digest: AccessToken(name=name, role=role, created_at=created_at)
            for digest, name, role, created_at in database.query(query)
        }
        if given:
            token = AccessToken(name=VARIABLE, role=Role.OPERATOR, created_at=now())
            self._known[_digest(given)] = token

    def ensure_operator(self) -> IssuedToken | None:
        """Issues an operator's token if there is none, so that a restart ends any lockout."""
        if any(token.role is Role.OPERATOR for token in self.all()):
            return None
        name = "first" if not self._known else f"operator-{secrets.token_hex(3)}"
        return self.issue(NewToken(name=name, role=Role.OPERATOR))

    def identify(self, token: str) -> AccessToken | None:
        """Returns the token that has this secret, if there is one."""
        return self._known.get(_digest(token))  # Its timing can leak only the digest.

    def all(self) -> list[AccessToken]:
        """Returns every token, without its secret."""
        return list(self._known.values())

    def issue(self, new: NewToken) -> IssuedToken:
        """Creates a token, and returns it with its secret."""
        if new.name in (VARIABLE, *(token.name for token in self.all())):
            raise ConflictError(f"The name {new.name} is taken.", "Choose another.")
        secret = f"kraken_{secrets.token_hex(24)}"
        token = AccessToken(name=new.name, role=new.role, created_at=now())
        row = (_digest(secret), token.name, token.created_at.isoformat(), token.role)
        self._database.query("INSERT INTO tokens VALUES (?, ?, ?, ?)", *row)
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
