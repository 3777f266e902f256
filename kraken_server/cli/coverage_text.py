"""Formats coverage, suggestions and trials for a terminal."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from kraken_server.cli.output import paragraphs
from kraken_server.models import (
    AnnotatedSource,
    Blocker,
    Branch,
    CorpusInput,
    CoverageComparison,
    EntryPoint,
    FoundOption,
    OptionValue,
    SourceCoverage,
    Suggestions,
    Tallies,
    Trial,
)
from kraken_server.util.text import format_count

_MOST_VALUES = 12
_MOST_BRANCHES = 4
_MOST_RANGES = 12
_INDENT = "    "
_VALUE_NAMES = {
    OptionValue.NONE: "",
    OptionValue.TEXT: "TEXT",
    OptionValue.FILE: "FILE",
    OptionValue.OUTPUT: "OUTPUT",
}


def format_coverage(coverage: SourceCoverage, with_functions: bool) -> list[str]:
    """Returns the table of files, and then the headline and what it leaves out."""
    lines = [f"{'lines':>21}{'edges':>21}"]
    for file in coverage.files:
        lines.append(_format_row(file, file.file))
        lines += (_format_row(each, f"  {each.name}") for each in file.functions if with_functions)
    total, names = coverage.total, coverage.campaigns
    headline = f"{_share(total)} are covered{f' by {len(names):,} campaigns' if names[1:] else ''}."
    if total.lines_in_no_target:
        headline += f" {total.lines_in_no_target:,} lines were compiled, but are in no target."
    return [*lines, _format_row(total, "all"), "", headline, *coverage.notes]


def _share(total: Tallies) -> str:
    share = total.lines / max(1, total.lines_total)
    return f"{total.lines:,} of {total.lines_total:,} lines ({share:.1%})"


def _format_row(tallies: Tallies, name: str) -> str:
    pairs = ((tallies.lines, tallies.lines_total), (tallies.edges, tallies.edges_total))
    lines, edges = (f"{part}/{whole} {part / whole:4.0%}" if whole else "" for part, whole in pairs)
    if tallies.lines_total and tallies.lines_in_no_target == tallies.lines_total:
        edges = "in no target"
    elif tallies.lines and not tallies.edges:
        edges = "inlined"  # Its callers' edges count its runs.
    return f"{lines:>21}{edges:>21}  {name}"


def format_suggestions(found: Suggestions, locate: Callable[[CorpusInput], str]) -> list[str]:
    """Returns the suggestions in order. `locate` says where an input of the corpus is."""
    texts = {each.id: _format_entry_point(each) for each in found.entry_points}
    texts |= {each.id: _format_blocker(each, locate) for each in found.blockers}
    groups = []
    for number, (title, *details) in enumerate(map(texts.__getitem__, found.order), 1):
        groups.append([f"{number}. {title}", *(_INDENT + line for line in details)])
    heading = (
        "Suggestions, by their lines and by how easy they are:"
        if groups
        else "There are no suggestions."
    )
    return paragraphs([[heading], *groups, *([found.notes] if found.notes else [])])


def _title(kind: str, lines: int, each: Blocker | EntryPoint) -> str:
    dismissed = ", dismissed" if each.dismissed else ""
    return (
        f"{kind}, with {format_count(lines, 'unreached line')} behind it (id {each.id}{dismissed})"
    )


def _format_entry_point(point: EntryPoint) -> list[str]:
    others = f" Or call {_listed(point.alternatives)}." if point.alternatives else ""
    return [
        _title("Entry point", point.lines_behind, point),
        f"No target calls {point.function}. Call it from a harness.{others}",
        f"{point.file}:{point.line}",
        *([_INDENT + point.declaration] if point.declaration else []),
    ]


def _format_blocker(blocker: Blocker, locate: Callable[[CorpusInput], str]) -> list[str]:
    lines = [
        _title(f"Blocker ({blocker.kind})", blocker.lines_behind, blocker),
        f"{blocker.cause} {blocker.remedy}",
        *format_branch(blocker),
    ]
    reach = f"Inputs that get this far: at least {blocker.inputs:,}."
    if smallest := blocker.smallest_input:
        size = format_count(smallest.size, "byte")
        lines += [f"{reach} The smallest has {size}: {smallest.start}", _INDENT + locate(smallest)]
    else:
        lines.append(reach)
    for other in blocker.other_branches[:_MOST_BRANCHES]:
        lines.append(
            f"Also {other.file}:{other.line}: {other.clause or other.condition or other.text}"
        )
    if (hidden := blocker.branch_count - 1 - len(blocker.other_branches[:_MOST_BRANCHES])) > 0:
        lines.append(f"And {hidden:,} more.")
    return lines


def format_branch(branch: Branch) -> list[str]:
    """Returns a branch's place, its condition, and what is known of its values."""
    lines = [f"{branch.file}:{branch.line} in {branch.function}"]
    if shown := branch.condition or branch.text:
        lines.append(_INDENT + shown)
    way = f"line {branch.leads_to}" if branch.leads_to not in (None, branch.line) else ""
    if branch.untaken is not None:
        what = "It" if branch.clause == branch.condition else f"`{branch.clause}`"
        outcome = f"{what} is never {str(branch.untaken).lower()}"
        lines.append(f"{outcome}, so {way} is not reached." if way else f"{outcome}.")
    elif way:
        lines.append(f"The way to {way} is not taken.")
    if branch.values:
        lines.append(f"Needs: {_listed(branch.values)}")
    if branch.operands:
        lines.append(f"Seen: {'; '.join(' and '.join(each) for each in branch.operands)}")
    return lines


def _listed(words: Sequence[str]) -> str:
    most = _MOST_VALUES
    more = f", and {len(words) - most:,} more" if words[most:] else ""
    return ", ".join(words[:most]) + more


def _ranges(lines: list[int]) -> Iterator[str]:
    for _, run in groupby(enumerate(lines), lambda pair: pair[1] - pair[0]):
        first, *rest = (line for _, line in run)
        yield f"{first}-{rest[-1]}" if rest else str(first)


def _format_lines(file: str, lines: list[int]) -> str:
    ranges, count = list(_ranges(lines)), format_count(len(lines), "line")
    more = " and more" if ranges[_MOST_RANGES:] else ""
    return f"{_INDENT}{file}, {count}: {', '.join(ranges[:_MOST_RANGES])}{more}"


def format_comparison(comparison: CoverageComparison) -> list[str]:
    """Returns the totals of two builds, and the lines that were lost and gained."""
    groups = [[f"Before: {_share(comparison.before)}", f"Now:    {_share(comparison.after)}"]]
    for word in ("lost", "gained"):
        files = {each.file: getattr(each, word) for each in comparison.files if getattr(each, word)}
        count = format_count(sum(map(len, files.values())), "line")
        heading = f"{word.capitalize()} {count}{':' if files else '.'}"
        groups.append([heading, *(_format_lines(*each) for each in files.items())])
    return paragraphs([*groups, *([comparison.notes] if comparison.notes else [])])


def format_trial(trial: Trial, line: str | None) -> list[str]:
    """Returns what one input did."""
    count = sum(map(len, trial.new_lines.values()))
    gain = f"{format_count(count, 'new line')} and {format_count(trial.new_edges, 'new edge')}"
    result = {
        "ran": gain if trial.is_useful else "nothing new",
        "rejected": "the harness rejects it",
    }
    added = ", added" if trial.added else ""
    lines = [f"{trial.name}: {result.get(trial.outcome, trial.outcome)}{added}"]
    lines += (_format_lines(*each) for each in trial.new_lines.items())
    if trial.new_functions:
        lines.append(f"{_INDENT}New functions: {_listed(trial.new_functions)}")
    if trial.turned_away:
        place, *details = format_branch(trial.turned_away)
        lines += (_INDENT + each for each in (f"It turns away from {line} at {place}", *details))
    elif trial.reached_line is not None:
        lines.append(f"{_INDENT}It {'reaches' if trial.reached_line else 'does not reach'} {line}.")
    return lines


def format_options(options: list[FoundOption], limit: int) -> list[str]:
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


def format_source(source: AnnotatedSource) -> list[str]:
    """Returns annotated source, in which a line never reached is marked `#####`, as in gcov."""
    lines = ["  inputs   edges   line"]
    for line in source.lines:
        inputs = "" if line.inputs is None else line.inputs or "#####"
        edges = f"{line.edges}/{line.edges_total}" if line.edges_total else ""
        lines.append(f"{inputs:>8}{edges:>8}{line.number:>7}  {line.text}".rstrip())
    return lines
