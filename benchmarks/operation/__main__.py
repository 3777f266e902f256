"""`python -m benchmarks.operation [PART...]`

The parts are start, hangs, latency, confinement, dashboard, pushes, sizes, teams and soak.
"""

import sys

from benchmarks.operation.confinement import confinement
from benchmarks.operation.dashboard import dashboard
from benchmarks.operation.hangs import hangs
from benchmarks.operation.latency import latency
from benchmarks.operation.pushes import pushes
from benchmarks.operation.sizes import sizes
from benchmarks.operation.soak import soak
from benchmarks.operation.start import start
from benchmarks.operation.teams import teams

if __name__ == "__main__":
    every = (start, hangs, latency, confinement, dashboard, pushes, sizes, teams, soak)
    parts = {part.__name__: part for part in every}
    if set(sys.argv[1:]) - set(parts):
        raise SystemExit(__doc__)
    for name in sys.argv[1:] or parts:
        print(parts[name](), end="\n\n", flush=True)
