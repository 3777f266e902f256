"""`python -m benchmarks.afl_runner`"""

from typing import Annotated

import typer

from benchmarks.fuzzers import AflPlusPlus, Kraken
from benchmarks.jobs import Cores, Fresh
from benchmarks.programs import PROGRAMS
from benchmarks.speeds import Pair, compare

_MODES = {"libxml2": "persistent", "xmllint": "not persistent"}


def main(
    seconds: Annotated[int, typer.Option(min=2)] = 10,
    trials: Annotated[int, typer.Option(min=1)] = 3,
    cores: Cores = 1,
    fresh: Fresh = False,
) -> None:
    """Runs Kraken and afl-fuzz on the same binaries, which AFL++ built."""
    fuzzers = Kraken("Kraken", ["-j", "1"], variant="afl"), AflPlusPlus(("afl",))
    pairs = [Pair(f"{name}, {mode}", PROGRAMS[name], *fuzzers) for name, mode in _MODES.items()]
    print(compare(pairs, seconds, trials, cores or 1, fresh))


if __name__ == "__main__":
    typer.run(main)
