"""The commands `kraken init` and `kraken build`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kraken_server.cli.options import TEXT
from kraken_server.cli.output import message_lines, paragraphs, show, show_json, tell, warn
from kraken_server.cli.progress import tabulate
from kraken_server.errors import KrakenError
from kraken_server.project_file import FILE
from kraken_server.settings import Settings, absolute
from kraken_server.util.text import format_count

if TYPE_CHECKING:
    from kraken_server.project.setup import Setup
    from kraken_server.project.targets import Fuzzed

_TRIAL_S = 3
_MOST_LISTED = 12
_FAILS = "It fails on an object with unknown rules. Its draft is in fuzz/bin/rejected."
_BUILD_HELP = "Build with this shell command. It must compile with $CC and $CXX."


def init(
    command: Annotated[
        str | None, typer.Option("--build", help=_BUILD_HELP, **TEXT | {"metavar": "COMMAND"})
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Set up the project in this folder for fuzzing.

    Builds a copy of it with CMake, Meson, Autotools or make, finds its harnesses, programs and
    seeds, and drafts harnesses for its libraries. In a Rust project, it builds the cargo-fuzz
    targets. It writes only kraken.toml and fuzz/. Run again, it adds only what is new.

    Exits 2 if the project does not build, or has no target.
    """
    from kraken_server.project.setup import set_up

    setup = set_up(Path(absolute(".")), command, _fuzz, _say)
    for message in dict.fromkeys(setup.findings.warnings):
        warn(message)
    if as_json:
        show_json(_as_json(setup))
    else:
        show(*paragraphs(filter(None, _describe(setup))))
    if not setup.findings.targets and not setup.existing:
        remedy = "Write a harness in fuzz/ that defines LLVMFuzzerTestOneInput, and run this again."
        raise KrakenError("No target was found.", remedy)


def build(
    file: Annotated[Path, typer.Option("-f", "--file", help="The file to read.")] = Path(FILE),
) -> None:
    """Build the targets in kraken.toml.

    The project is built again only if one of its files has changed.
    """
    from kraken_server.project.setup import build_project

    names = build_project(file, _say)
    show(f"Built {format_count(len(names), 'target')}: {', '.join(names)}.")


def _say(message: str) -> None:
    tell(*message_lines(message))


def _fuzz(settings: Settings) -> "Fuzzed":
    from kraken_server.cli.short_campaign import fuzz_briefly
    from kraken_server.project.targets import Fuzzed

    done = fuzz_briefly(settings.model_copy(update={"seed": 1, "max_cores": 1}), _TRIAL_S)
    return Fuzzed(done.corpus, done.bugs, done.summary.error)


def _describe(setup: "Setup") -> list[list[str]]:
    """Returns the paragraphs of the result."""
    from kraken_server.project.setup import CONSIDERED

    findings, reached = setup.findings, set[tuple[str, int]]()
    rows = [["TARGET", "KIND", "SEEDS", "LINES", "NEW", "FROM"]]
    for each in findings.targets:
        counts = (len(each.seeds), len(each.lines), len(each.lines - reached))
        source = " ".join([str(each.source), *each.arguments])
        rows.append([each.name, each.kind, *(f"{count:,}" for count in counts), source])
        reached |= each.lines
    skipped = list(dict.fromkeys(findings.skipped))
    notable = [each for each in skipped if each.is_notable]
    listed = [f"  {each.subject}: {each.reason}" for each in notable[:_MOST_LISTED]]
    if more := len(notable[_MOST_LISTED:]):
        listed.append(f"  There are {more:,} more like these.")
    reasons = Counter(_without_details(each.reason) for each in skipped if not each.is_notable)
    listed += [f"  {count:,} x {reason}" for reason, count in reasons.most_common()]
    ending = [] if findings.targets else ["There is nothing new to fuzz."]
    if setup.library_lines:
        ending.append(
            f"Before any fuzzing, the seeds reach {setup.reached_lines:,} of the "
            f"{setup.library_lines:,} lines in the project's libraries."
        )
    if findings.targets or setup.existing:
        ending.append("Next: kraken fuzz -o out --duration 10m")
    return [
        tabulate(rows) if findings.targets else [],
        [f"Skipped ({CONSIDERED} has the names):", *listed] if listed else [],
        ending,
    ]


def _without_details(reason: str) -> str:
    """Words a reason so that it fits many functions."""
    general = {
        "A draft cannot supply": "A draft cannot supply one of its arguments.",
        "A call to it does not compile": "A call to it does not compile.",
        "Drafts avoid": "Its name suggests that it exits, blocks, or takes over an object.",
    }
    general |= dict.fromkeys(("It crashes", "It leaks", "It hangs", "When it", "Beside"), _FAILS)
    return next((text for start, text in general.items() if reason.startswith(start)), reason)


def _as_json(setup: "Setup") -> object:
    findings = setup.findings
    return {
        "targets": [
            {"name": each.name, "kind": each.kind, "source": str(each.source)}
            | {"arguments": each.arguments, "seeds": len(each.seeds), "lines": len(each.lines)}
            for each in findings.targets
        ],
        "skipped": [
            {"subject": each.subject, "reason": each.reason}
            for each in dict.fromkeys(findings.skipped)
        ],
        "warnings": list(dict.fromkeys(findings.warnings)),
        "library_lines": setup.library_lines,
        "reached_lines": setup.reached_lines,
    }
