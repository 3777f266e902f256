"""`python -m benchmarks.whole_programs`"""

from enum import StrEnum
from typing import Annotated

import typer

from benchmarks.fuzzers import AflPlusPlus, Kraken
from benchmarks.jobs import Cores, Fresh
from benchmarks.programs import PROGRAMS
from benchmarks.speeds import Pair, compare


class Part(StrEnum):
    ASAN = "asan"
    FORK = "fork"


_NAMES = ("xmllint", "luac", "nasm")
_PARTS = {
    Part.ASAN: (
        "with ASan",
        Kraken("Kraken", ["-j", "1"], variant="kraken-asan"),
        AflPlusPlus(("afl-asan",)),
    ),
    Part.FORK: ("forked", Kraken("Kraken", ["-j", "1", "--runner", "fork"]), AflPlusPlus(("afl",))),
}


def main(
    parts: Annotated[list[Part] | None, typer.Argument(help="Both, by default.")] = None,
    seconds: Annotated[int, typer.Option(min=2)] = 60,
    trials: Annotated[int, typer.Option(min=1)] = 3,
    cores: Cores = 1,
    fresh: Fresh = False,
) -> None:
    """Compares Kraken's speed with AFL++'s on whole programs.

    The part `asan` builds them with ASan. The part `fork` has plain builds, and Kraken forks them.
    """
    for part in parts or Part:
        title, kraken, afl = _PARTS[part]
        pairs = [Pair(f"{name}, {title}", PROGRAMS[name], kraken, afl) for name in _NAMES]
        print(f"\n{compare(pairs, seconds, trials, cores or 1, fresh)}\n")


if __name__ == "__main__":
    typer.run(main)
