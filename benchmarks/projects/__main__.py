"""`python -m benchmarks.projects`"""

import json
from concurrent.futures import ThreadPoolExecutor
from statistics import geometric_mean
from typing import Annotated

import typer

from benchmarks.programs import RECIPES
from benchmarks.projects.trial import FOLDER, HERE, PROJECTS, Result, try_project
from benchmarks.report import table
from benchmarks.work import run


def main(
    names: Annotated[list[str] | None, typer.Argument(help=", ".join(PROJECTS))] = None,
    seconds: Annotated[int, typer.Option(help="How long each side is fuzzed.")] = 120,
    cores: Annotated[int, typer.Option(help="How many projects are tried at once.")] = 1,
    again: Annotated[bool, typer.Option(help="Do not use saved results.")] = False,
) -> None:
    """Sets up each project with no help, and counts the lines that its targets then cover."""
    chosen = names or list(PROJECTS)
    if unknown := set(chosen) - set(PROJECTS):
        raise typer.BadParameter(f"There is no {', '.join(sorted(unknown))}.")
    run(["bash", RECIPES / "fetch.sh", HERE / "SHA256SUMS", "trixie"])

    def result_of(name: str) -> Result | None:
        saved = FOLDER / f"{name}-{seconds}.json"
        if again or not saved.exists():
            result = try_project(name, seconds)
            saved.write_text(json.dumps(result))
            print(name, result, flush=True)
        fields = json.loads(saved.read_text())
        return Result(*fields) if fields else None

    with ThreadPoolExecutor(cores) as pool:
        tried = dict(zip(chosen, pool.map(result_of, chosen), strict=True))
    results = {name: each for name, each in tried.items() if each}
    headings = "Project, Build, Build (s), The rest (s), Targets, One harness, Kraken, Ratio"
    rows = [[*headings.split(", "), "In the library alone", "Reports"]]
    for name, each in results.items():
        counts = (each.build_s, each.setup_s, each.targets, each.baseline, each.lines)
        ratios = (f"{lines / each.baseline:.2f}x" for lines in (each.lines, each.library_lines))
        rows.append([name, each.system, *(f"{n:,}" for n in counts), *ratios, str(each.bugs)])
    print(table(rows))
    for name in sorted(tried.keys() - results.keys()):
        print(f"{name} could not be set up. See {FOLDER / name / 'init.log'}.")
    for label, field in (("all lines", "lines"), ("the libraries alone", "library_lines")):
        mean = geometric_mean(getattr(each, field) / each.baseline for each in results.values())
        print(f"The geometric mean for {label} is {mean:.2f}x.")


typer.run(main)
