"""`python -m benchmarks.planted`: triage's benchmarks, as Markdown tables."""

import argparse
import os

from benchmarks.planted import costs, race

_PARTS = ("race", "twins", "shallow", "cmin")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(_PARTS)}; by default, all")
    parser.add_argument("--trials", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=10, help="the length of a trial")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(_PARTS):
        parser.error(f"there is no part {', '.join(unknown)}")
    core = max(os.sched_getaffinity(0))
    parts = (race.race, costs.twins, costs.shallow, costs.cmin)
    for name, part in zip(_PARTS, parts, strict=True):
        if name in (options.parts or _PARTS):
            print(part(range(1, options.trials + 1), options.seconds, core), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
