"""`kraken cover`"""

import json
from collections.abc import Iterable
from typing import Annotated

import typer

from kraken_server.cli.options import AsJson, Folder
from kraken_server.errors import KrakenError
from kraken_server.insight.models import AnnotatedSource, Blocker, Tallies
from kraken_server.store.campaign_reader import CampaignReader


def cover(
    folder: Folder,
    file: Annotated[
        str | None, typer.Argument(metavar="[FILE]", help="Show this source file, annotated.")
    ] = None,
    functions: Annotated[bool, typer.Option("--functions", help="List each function too.")] = False,
    blockers: Annotated[int, typer.Option(min=0, metavar="N", help="How many to list.")] = 10,
    lcov: Annotated[bool, typer.Option("--lcov", help="Print an lcov tracefile.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show what a campaign has reached, and the branches that keep it from the rest."""
    from kraken_server.insight.lcov import write_lcov
    from kraken_server.insight.survey import Survey, total

    with CampaignReader(folder) as reader:
        survey = Survey(reader)
    if not survey.atlas.scopes:
        raise KrakenError(f"{folder} holds no coverage yet.", "Run the campaign for a moment.")
    if lcov:
        print(write_lcov(survey), end="")
    elif file:
        source = survey.annotate(survey.find_file(file))
        print(source.model_dump_json(indent=2) if as_json else _format_source(source))
    elif as_json:
        parts = {"files": survey.files(), "blockers": survey.blockers(blockers)}
        print(json.dumps(parts, indent=2, default=lambda model: model.model_dump()))
    else:
        rows: list[tuple[str, Tallies]] = []
        for each in (files := survey.files()):
            rows.append((each.file, each))
            rows += [(f"  {function.name}", function) for function in each.functions if functions]
        print(_format_table([*rows, ("all", total(files))]))
        if found := survey.blockers(blockers):
            print("\nBlockers: tests that are reached, with an outcome that they have never had.")
            print(*map(_format_blocker, found), sep="\n")


def _format_table(rows: Iterable[tuple[str, Tallies]]) -> str:
    columns = ("regions", "edges", "lines")
    lines = ["".join(f"{column:>21}" for column in columns)]
    for name, tallies in rows:
        pairs = ((getattr(tallies, each), getattr(tallies, f"{each}_total")) for each in columns)
        cells = (f"{part}/{whole} {part / whole:4.0%}" if whole else "" for part, whole in pairs)
        lines.append(f"{''.join(f'{cell:>21}' for cell in cells)}  {name}")
    return "\n".join(lines)


def _format_blocker(blocker: Blocker) -> str:
    way = f" to line {blocker.leads_to}" if blocker.leads_to not in (None, blocker.line) else ""
    return (
        f"\n{blocker.file}:{blocker.line} in {blocker.function}\n"
        + (f"    {blocker.text}\n" if blocker.text else "")
        + f"    {blocker.edges_behind:,} edges lie behind the way{way} that is not taken; "
        f"inputs that get this far: {blocker.inputs:,}"
    )


def _format_source(source: AnnotatedSource) -> str:
    """A line that is never reached is marked as gcov marks it."""
    lines = ["  inputs   edges   line"]
    for line in source.lines:
        inputs = "" if line.inputs is None else line.inputs or "#####"
        edges = f"{line.edges}/{line.edges_total}" if line.edges_total else ""
        lines.append(f"{inputs:>8}{edges:>8}{line.number:>7}  {line.text}".rstrip())
    return "\n".join(lines)
