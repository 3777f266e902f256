"""The `kraken` command."""

import time

STARTED = time.monotonic()  # before the slow imports, since --duration covers the whole command
