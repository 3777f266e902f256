"""The `kraken` command."""

import atexit
import gc
import time

from kraken_server.util.system import load_numpy

# This is read before the slow imports, since --duration covers the whole command.
STARTED = time.monotonic()
gc.set_threshold(50_000)  # At the default, garbage collection takes a fifth of the start-up.
atexit.register(gc.freeze)  # Python's last collections would add a tenth of a second to the exit.
load_numpy()  # The commands' modules import NumPy, which would start its threads.
