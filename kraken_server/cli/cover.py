"""The command `kraken cover`."""

from collections.abc import Iterable
from typing import Annotated

import typer

from kraken_server.cli.campaign_folders import read_campaign
from kraken_server.cli.options import AsJson, Folder, option
from kraken_server.cli.output import show, show_json, warn
from kraken_server.coverage.models import AnnotatedSource, Blocker, Tallies
from kraken_server.errors import KrakenError


def cover(
    folder: Folder,
    file: Annotated[
        str | None, typer.Argument(metavar="FILE", help="Show this source file, annotated.")
    ] = None,
    functions: Annotated[bool, typer.Option("--functions", help="List each function too.")] = False,
    blockers: Annotated[int, option("N", "How many blockers to list.", min=0)] = 10,
    lcov: Annotated[bool, typer.Option("--lcov", help="Print an lcov tracefile.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a campaign's coverage, and the branches that block it.

    A blocker is a condition that inputs reach, but with an outcome that none of them has had.
    """
    from kraken_server.coverage.lcov import renamed_files, write_lcov
    from kraken_server.coverage.report import CoverageReport, total

    with read_campaign(folder) as reader:
        coverage = CoverageReport(reader)
    if not coverage.graph.scopes:
        raise KrakenError(f"{folder} holds no coverage yet.", "Run the campaign for a moment.")
    if lcov:
        show(*write_lcov(coverage).splitlines())
        for name in renamed_files(coverage):
            cause = f"the tracefile escapes the name of {name}, so genhtml will not find that file."
            warn(f"{cause} Rename it, and build the target again.")
    elif file:
        source = coverage.annotate(coverage.find_file(file))
        if as_json:
            show_json(source)
        else:
            show(*_format_source(source))
    elif as_json:
        show_json({"files": coverage.files(), "blockers": coverage.blockers(blockers)})
    else:
        rows: list[tuple[str, Tallies]] = []
        for each in (files := coverage.files()):
            rows.append((each.file, each))
            rows += [(f"  {function.name}", function) for function in each.functions if functions]
        show(*_format_table([*rows, ("all", total(files))]))
        if found := coverage.blockers(blockers):
            show("", "Blockers: conditions that are reached, but have an outcome never taken.")
            for blocker in found:
                show("", *_format_blocker(blocker))


def _format_table(rows: Iterable[tuple[str, Tallies]]) -> list[str]:
    columns = ("regions", "edges", "lines")
    lines = ["".join(f"{column:>21}" for column in columns)]
    for name, tallies in rows:
        pairs = ((getattr(tallies, each), getattr(tallies, f"{each}_total")) for each in columns)
        cells = (f"{part}/{whole} {part / whole:4.0%}" if whole else "" for part, whole in pairs)
        lines.append(f"{''.join(f'{cell:>21}' for cell in cells)}  {name}")
    return lines


def _format_blocker(blocker: Blocker) -> list[str]:
    way = f" to line {blocker.leads_to}" if blocker.leads_to not in (None, blocker.line) else ""
    return [
        f"{blocker.file}:{blocker.line} in {blocker.function}",
        *([f"    {blocker.text}"] if blocker.text else []),
        f"    {blocker.edges_behind:,} edges lie behind the branch{way} that is not taken; "
        f"inputs that get this far: {blocker.inputs:,}",
    ]


def _format_source(source: AnnotatedSource) -> list[str]:
    """Returns annotated source, in which a line never reached is marked `#####`, as in gcov."""
    lines = ["  inputs   edges   line"]
    for line in source.lines:
        inputs = "" if line.inputs is None else line.inputs or "#####"
        edges = f"{line.edges}/{line.edges_total}" if line.edges_total else ""
        lines.append(f"{inputs:>8}{edges:>8}{line.number:>7}  {line.text}".rstrip())
    return lines
