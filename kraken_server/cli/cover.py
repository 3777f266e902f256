"""The command `kraken cover`."""

from collections.abc import Iterable
from typing import Annotated

import typer

from kraken_server.cli.campaign_folders import read_campaign
from kraken_server.cli.options import AsJson, Folder, option
from kraken_server.cli.output import paragraphs, show, show_json, warn
from kraken_server.coverage.models import AnnotatedSource, Blocker, OptionAdvice, Tallies
from kraken_server.errors import KrakenError
from kraken_server.models import FoundOption, OptionValue

_TOP_OPTIONS = 10
_VALUE_NAMES = {
    OptionValue.NONE: "",
    OptionValue.TEXT: "TEXT",
    OptionValue.FILE: "FILE",
    OptionValue.OUTPUT: "OUTPUT",
}


def cover(
    folder: Folder,
    file: Annotated[
        str | None, typer.Argument(metavar="FILE", help="Show this source file, annotated.")
    ] = None,
    functions: Annotated[bool, typer.Option("--functions", help="List each function too.")] = False,
    blockers: Annotated[int, option("N", "How many blockers to list.", min=0)] = 10,
    all_options: Annotated[
        bool, typer.Option("--options", help="List all the target's options that were found.")
    ] = False,
    lcov: Annotated[bool, typer.Option("--lcov", help="Print an lcov tracefile.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a campaign's coverage, and the branches that block it.

    A blocker is a condition that inputs reach, but with an outcome that none of them has had.
    """
    from kraken_server.coverage.lcov import renamed_files, write_lcov
    from kraken_server.coverage.option_advice import advise_on_options
    from kraken_server.coverage.report import CoverageReport, ranked_options, total

    if all_options and (lcov or file):
        raise KrakenError("--options cannot be used with --lcov or a file.", "Give one of them.")
    with read_campaign(folder) as reader:
        options = ranked_options(reader)
        if all_options and options and not as_json:  # This works even if the target has changed.
            show(*_format_options(options, len(options)))
            return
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
        view = {"files": coverage.files(), "blockers": coverage.blockers(blockers)}
        show_json(view | {"options": options, "option_advice": advise_on_options(coverage)})
    elif all_options:
        is_on = coverage.settings and coverage.settings.fuzz_options
        reason = "None were found." if is_on else "They are looked for only with --fuzz-options."
        show(
            f"There are no options to list. {reason}", *_format_advice(advise_on_options(coverage))
        )
    else:
        rows: list[tuple[str, Tallies]] = []
        for each in (files := coverage.files()):
            rows.append((each.file, each))
            rows += [(f"  {function.name}", function) for function in each.functions if functions]
        show(*_format_table([*rows, ("all", total(files))]))
        if options:
            show("", *_format_options(options, _TOP_OPTIONS))
        show(*_format_advice(advise_on_options(coverage)))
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


def _format_options(options: list[FoundOption], limit: int) -> list[str]:
    """Returns the first options that are fuzzed, and the first that are not, with the reasons."""
    fuzzed = [option for option in options if not option.dropped]
    dropped = [option for option in options if option.dropped]
    rows = [f"{option.edges:>8,}  {_format_option(option)}" for option in fuzzed[:limit]]
    reasons = [f"    {_format_option(option)}: {option.dropped}" for option in dropped[:limit]]
    groups = (
        [["Options, with the edges that only inputs which have them reach:", *rows]] if rows else []
    )
    if reasons:
        groups.append(["Options that are not fuzzed:", *reasons])
    if hidden := len(options) - len(rows) - len(reasons):
        groups.append([f"--options lists these and {hidden:,} more."])
    return paragraphs(groups)


def _format_option(option: FoundOption) -> str:
    keywords = option.keywords and f"({', '.join(option.keywords)})"
    words = (option.subcommand, option.name, _VALUE_NAMES[option.value], keywords)
    return " ".join(word for word in words if word)


def _format_advice(advice: OptionAdvice | None) -> list[str]:
    return ["", advice.message, advice.remedy] if advice else []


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
