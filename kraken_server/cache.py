"""The folder for what Kraken can make or fetch again."""

import os

from kraken_server.errors import KrakenError


def cache_folder() -> str:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    temporary = os.environ.get("TMPDIR") or "/tmp"
    for folder in (f"{home}/kraken", f"{temporary}/kraken-cache-{os.getuid()}"):
        try:
            os.makedirs(folder, mode=0o700, exist_ok=True)
        except OSError:
            continue
        # What is in here gets run, so it must be nobody else's.
        if os.stat(folder).st_uid == os.getuid() and os.access(folder, os.W_OK):
            return folder
    raise KrakenError("There is no folder for Kraken's cache.", "Set XDG_CACHE_HOME.")
