"""The tokens that open the API. Only their digests are stored."""

import hashlib
import secrets

from kraken_server.store.daemon_store import DaemonStore


class Tokens:
    def __init__(self, store: DaemonStore, given: str | None) -> None:
        """A given token is the only valid one. Otherwise one is generated, on the first start."""
        self._digests = [_digest(given)] if given else store.token_digests()
        self.generated = None if self._digests else secrets.token_urlsafe(32)
        if self.generated:
            self._digests = [_digest(self.generated)]
            store.add_token(self._digests[0], "first")

    def accepts(self, token: str) -> bool:
        digest = _digest(token)
        return any(secrets.compare_digest(digest, known) for known in self._digests)


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
