"""`python -m benchmarks.gate`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.gate import lines, planted, pull_requests
from benchmarks.gate.checkout import GATE, LIBRARIES, Checkout

_MEASURED = ["libpng", "libxml2", "lua"]  # jansson is for trying changes out.


class Part(StrEnum):
    PULL_REQUESTS = "pull-requests"
    PLANTED = "planted"
    LINES = "lines"


def main(
    part: Part,
    names: Annotated[list[str] | None, typer.Argument(help=", ".join(LIBRARIES))] = None,
    seed: Annotated[int, typer.Option(help="It chooses the faults.")] = 1,
    seconds: Annotated[int, typer.Option(min=5, help="The length of each trial.")] = 30,
    comment_trials: Annotated[int, typer.Option(min=0)] = 20,
    results: Annotated[
        Path,
        typer.Option(help="Trials saved here are not run again. Change it when Kraken changes."),
    ] = GATE / "trials",
) -> None:
    """Measures one part of the pull-request gate."""
    if unknown := set(names or ()) - set(LIBRARIES):
        raise typer.BadParameter(f"there is no library called {', '.join(sorted(unknown))}")
    if part is Part.PULL_REQUESTS:
        print(pull_requests.run(comment_trials))
        return
    checkouts = [Checkout(LIBRARIES[name]) for name in names or _MEASURED]
    is_planted = part is Part.PLANTED
    print(planted.run(checkouts, seed, seconds, results) if is_planted else lines.run(checkouts))


if __name__ == "__main__":
    typer.run(main)
