"""The work of `kraken init` and `kraken build`, from the build to the files that they write."""

import json
import re
import shutil
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from kraken_server.analysis.sampling import Line, Sampler
from kraken_server.corpus.seed_files import list_seeds
from kraken_server.coverage.sources import SourceTree
from kraken_server.drafting.probe import CompileError
from kraken_server.drafting.reach import Reach
from kraken_server.errors import KrakenError
from kraken_server.languages import rust
from kraken_server.project.binaries import Binaries
from kraken_server.project.build import LoggedError, ProjectBuild, Say
from kraken_server.project.build_systems import SYSTEMS
from kraken_server.project.cargo import MANIFEST, CargoBuild, find_cargo_targets, fuzz_crates
from kraken_server.project.checkout import BINARIES, FUZZ, SEEDS, Checkout
from kraken_server.project.drafts import Drafter, set_aside_unchecked
from kraken_server.project.own_targets import find_harnesses, find_programs
from kraken_server.project.products import has_code
from kraken_server.project.samples import gather_samples
from kraken_server.project.targets import Findings, Fuzzer, NewTarget
from kraken_server.project_file import FILE, BuildRecipe, Project, read_project
from kraken_server.store.files import replace_text, writing_to
from kraken_server.target.preflight import target_of
from kraken_server.util.text import decode_text, format_count, one_line

CONSIDERED = FUZZ / "considered.txt"

_CONSIDERED_HEADING = """\
# This lists what `kraken init` has considered, and what came of each. It does not propose any of
# these again. To have it try one again, delete its line.
"""
_FILE_HEADING = """\
# `kraken init` wrote this file, and only ever adds to it. `kraken build` builds its targets, and
# `kraken fuzz -o out` fuzzes them.
"""
_MOST_INPUTS = 2000  # the most inputs that are run to learn what an existing target reaches
_COMPILER_LINES = 30


class Setup(NamedTuple):
    """The result of `kraken init`."""

    findings: Findings
    existing: int  # the number of campaigns that kraken.toml already had
    library_lines: int
    reached_lines: int  # those of the libraries' lines that all the targets' seeds reach


def set_up(root: Path, command: str | None, fuzz: Fuzzer, say: Say) -> Setup:
    """Builds a checkout, finds its new targets and seeds, and adds them to its files."""
    checkout = Checkout(root)
    project = read_project(root / FILE) if (root / FILE).exists() else Project({}, None, {})
    if command and project.build and project.build.command != command:
        cause = f"{FILE} already says how to build the project."
        raise KrakenError(cause, "Change `command` under [build] there, and leave out --build.")
    recipe = BuildRecipe(command=command) if command else project.build
    findings = Findings(checkout, set(project.campaigns))
    known, samples = _known_subjects(checkout, project), gather_samples(checkout)
    if fuzz_crates(checkout):
        with ProjectBuild(checkout, say).locked(), writing_to(checkout.root):
            find_cargo_targets(findings, _built_by_cargo(checkout, project, say), samples, known)
            if not recipe:  # A Rust project's Makefile seldom builds any C.
                _write(findings, project, None)
                return Setup(findings, len(project.campaigns), 0, 0)
    elif not recipe and _is_only_rust(root):
        remedy = "Add one with `cargo fuzz init`, and run this again."
        raise KrakenError("This Rust project has no cargo-fuzz target.", remedy)
    with _built(checkout, recipe, say) as build, writing_to(checkout.root):
        binaries = Binaries(build)
        set_aside_unchecked(checkout, known, say)
        _make_targets(checkout, project, binaries)
        say(f"Looking for harnesses, with {format_count(len(samples), 'sample')} as seeds.")
        find_harnesses(findings, binaries, samples, known)
        reach = Reach(binaries.fast.graph, SourceTree(str(checkout.root)).relative)
        reached = _reached_before(checkout, project, findings)
        reach.add([], reached.union(*(each.lines for each in findings.targets)))
        if binaries.fast.libraries:
            say("Drafting harnesses for the public functions.")
            Drafter(findings, binaries, samples, fuzz, say).draft(reach, known)
        say("Looking for servers, and programs that read a file or stdin.")
        find_programs(findings, binaries, samples, known)
        _write(findings, project, build.recipe)
    reached = reached.union(*(each.lines for each in findings.targets))
    return Setup(findings, len(project.campaigns), reach.total, reach.count(reached))


def build_project(path: Path, say: Say) -> list[str]:
    """Builds the targets of a kraken.toml, and returns their names."""
    project, checkout = read_project(path), Checkout(path.absolute().parent)
    if not project.recipes:
        cause = f"No campaign in {path} has a `harness` or a `program` to build."
        raise KrakenError(cause, "Run `kraken init`, or add one of those to a campaign.")
    is_rust = [rust.is_source(each.harness) for each in project.recipes.values()]
    if any(is_rust):
        with ProjectBuild(checkout, say).locked():
            _built_by_cargo(checkout, project, say)
    if not all(is_rust):
        with _built(checkout, project.build, say) as build:
            _make_targets(checkout, project, Binaries(build))
    return list(project.recipes)


def _is_only_rust(root: Path) -> bool:
    marks = (mark for system in SYSTEMS for mark in system.marks)
    return (root / MANIFEST).is_file() and not any((root / mark).is_file() for mark in marks)


def _built_by_cargo(checkout: Checkout, project: Project, say: Say) -> CargoBuild:
    """Builds the cargo-fuzz targets, and puts those that kraken.toml lists in their places."""
    build = CargoBuild(checkout, say)
    for name, recipe in project.recipes.items():
        if recipe.harness and rust.is_source(recipe.harness):
            place = Path(project.campaigns[name].command[0])
            _check_places(checkout, name, [place])
            build.copy(Path(recipe.harness.replace("\\", "/")), place)
    return build


def _check_places(checkout: Checkout, name: str, places: list[Path]) -> None:
    if not all(place.resolve().is_relative_to(checkout.root / FUZZ) for place in places):
        cause = f"The campaign {name} has a program outside {FUZZ}/, which would be overwritten."
        raise KrakenError(cause, f"Give its `command` and `sanitized` paths in {BINARIES}/.")


@contextmanager
def _built(checkout: Checkout, recipe: BuildRecipe | None, say: Say) -> Iterator[ProjectBuild]:
    """Builds the project, and keeps other commands from doing so until the block ends."""
    build = ProjectBuild(checkout, say)
    with build.locked():
        build.update(recipe, has_code)
        if failure := build.failure:
            # If no compiler has failed, the rest is likely to be only a manual.
            details = (
                failure if "error: " in failure.output else f"{failure.cause} {failure.remedy}"
            )
            say(f"warning: Only a part of the project is built. {details}")
        yield build


def _make_targets(checkout: Checkout, project: Project, binaries: Binaries) -> None:
    for name, recipe in project.recipes.items():
        if rust.is_source(recipe.harness):
            continue
        settings = project.campaigns[name]
        spare = checkout.workspace / "unused-twin"
        places = Path(settings.command[0]), Path(next(iter(settings.sanitized), spare))
        _check_places(checkout, name, [place for place in places if place != spare])
        if recipe.program:
            binaries.copy(Path(recipe.program), *places)
        elif not (source := checkout.root / (recipe.harness or "").replace("\\", "/")).is_file():
            cause = f"The harness {recipe.harness} does not exist."
            raise KrakenError(cause, f"Restore it, or delete [campaigns.{name}] from {FILE}.")
        else:
            try:
                binaries.compile(source, *places)
            except CompileError as error:
                shown = "\n".join(error.output.splitlines()[:_COMPILER_LINES])
                remedy = f"Fix it, or delete [campaigns.{name}] from {FILE}."
                raise LoggedError(f"{recipe.harness} does not compile.", remedy, shown) from None


def _known_subjects(checkout: Checkout, project: Project) -> set[str]:
    """Returns the functions, harnesses and programs that are not to be proposed."""
    known = {each.harness or each.program or "" for each in project.recipes.values()}
    with suppress(FileNotFoundError):
        lines = decode_text((checkout.root / CONSIDERED).read_bytes(), "replace").splitlines()
        # Without any campaign, the user wants to start again.
        known |= {line.partition(": ")[0].strip() for line in lines if project.campaigns}
    return known


def _reached_before(checkout: Checkout, project: Project, findings: Findings) -> set[Line]:
    """Returns the lines that the existing targets reach, with their seeds and their corpora."""
    lines: set[Line] = set()
    for name, settings in project.campaigns.items():
        corpora = [str(each / "corpus") for each in checkout.campaigns if each.name == name]
        try:
            inputs = list_seeds([*settings.seeds, *corpora])
            spread = inputs[:: len(inputs) // _MOST_INPUTS + 1]
            with Sampler(replace(target_of(settings, []), twins=[]), str(checkout.root)) as sampler:
                lines |= sampler.lines(sampler.run_all(each.read() or b"" for each in spread))
        except KrakenError as error:
            findings.warnings.append(f"What {name} reaches is not counted. {error.cause}")
    return lines


def _write(findings: Findings, project: Project, recipe: BuildRecipe | None) -> None:
    """Adds to kraken.toml and to fuzz/. Nothing that is there is changed."""
    root, text = findings.checkout.root, ""
    is_new = not (root / FILE).exists()
    if recipe and not project.build:
        text += _table("build", recipe.model_dump(exclude_none=True))
    if is_new:
        text += _table("defaults", {"project": findings.checkout.name[:100], "source_root": "."})
    for target in findings.targets:
        text += _table(f"campaigns.{target.name}", target.table())
    if text:
        old = _FILE_HEADING if is_new else decode_text((root / FILE).read_bytes())
        whole = old + "\n" * (not old.endswith("\n")) + text
        try:
            tomllib.loads(whole)
        except tomllib.TOMLDecodeError as error:
            cause = f"Campaigns cannot be added to the end of {FILE}: {error}."
            raise KrakenError(cause, "Give each campaign there a table [campaigns.NAME].") from None
        try:
            for target in findings.targets:
                _write_seeds(root, target)
            replace_text(root / FILE, whole)
        except OSError:  # These folders are new, and would keep the next try from using the names.
            for target in findings.targets:
                shutil.rmtree(root / SEEDS / target.name, ignore_errors=True)
            raise
    (root / BINARIES).mkdir(parents=True, exist_ok=True)
    (root / BINARIES / ".gitignore").write_text("*\n")
    rows = [f"{t.source}: It is the target {t.name}." for t in findings.targets]
    rows += [f"{name}: {target} calls it." for name, target in findings.used.items()]
    rows += [f"{each.subject}: {each.reason}" for each in findings.skipped if each.is_final]
    if rows:
        path, added = root / CONSIDERED, "".join(f"{one_line(row)}\n" for row in rows)
        is_kept = path.exists() and project.campaigns
        old = decode_text(path.read_bytes(), "replace") if is_kept else _CONSIDERED_HEADING
        replace_text(path, old + "\n" * (not old.endswith("\n")) + added)


def _write_seeds(root: Path, target: NewTarget) -> None:
    for number, seed in enumerate(target.seeds, 1):
        name = re.sub(r"[^A-Za-z0-9_.+-]", "_", Path(seed.name).name)[-80:]
        (root / SEEDS / target.name).mkdir(parents=True, exist_ok=True)
        (root / SEEDS / target.name / f"{number:02}-{name}").write_bytes(seed.data)


def _table(name: str, fields: dict[str, Any]) -> str:
    # JSON's strings, lists and booleans are also TOML's.
    rows = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in fields.items())
    return f"\n[{name}]\n{''.join(rows)}"
