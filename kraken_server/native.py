"""Where the compiled parts of the package are."""

import os

import kraken_server
from kraken_server.errors import KrakenError


def native_path(name: str) -> str:
    # In an editable install, the package spans the checkout and site-packages.
    for folder in kraken_server.__path__:
        path = os.path.join(folder, "_native", name)
        if os.path.exists(path):
            return path
    raise KrakenError(f"Kraken's own file {name} is missing.", "Install Kraken again.")
