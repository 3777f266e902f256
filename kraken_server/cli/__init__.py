"""The `kraken` command."""

import atexit
import gc
import time

STARTED = time.monotonic()  # before the slow imports, since --duration covers the whole command
gc.set_threshold(50_000)  # at the default, collections take a fifth of the start-up
atexit.register(gc.freeze)  # or Python's last collections would add a tenth of a second
