"""`python -m benchmarks.coverage`"""

from typing import Annotated

import typer

from benchmarks.coverage.accuracy import LIBRARIES, accuracy
from benchmarks.coverage.speed import speed


def main(
    names: Annotated[
        list[str] | None, typer.Argument(help=", ".join([*LIBRARIES, "speed"]))
    ] = None,
) -> None:
    """Compares Kraken's share of lines with llvm-cov's, and times the report."""
    chosen = names or [*LIBRARIES, "speed"]
    if unknown := set(chosen) - {*LIBRARIES, "speed"}:
        raise typer.BadParameter(f"There is no {', '.join(sorted(unknown))}.")
    if libraries := [name for name in chosen if name != "speed"]:
        print(accuracy(libraries))
    if "speed" in chosen:
        print(speed())


typer.run(main)
