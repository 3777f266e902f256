"""Finds the campaigns that `--baseline` names, and loads them without changing them."""

import os
import tarfile
import time
import zlib
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import partial
from hashlib import sha1
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from kraken_server.analysis.builds import load_fuzzed
from kraken_server.cli.campaign_folders import Skipped, campaigns_in, is_campaign, read_campaign
from kraken_server.cli.output import warn
from kraken_server.cli.urls import parse_link
from kraken_server.client import Client
from kraken_server.coverage.report import CoverageReport
from kraken_server.errors import KrakenError
from kraken_server.ipc.parts import attach
from kraken_server.models import AnnotatedSource, Build, FileCoverage, Page, Summary
from kraken_server.settings import Settings, absolute
from kraken_server.store import archives
from kraken_server.store.input_files import PARTS, write_input
from kraken_server.target.saved_builds import SOURCE, files_of
from kraken_server.triage.baseline import Baseline
from kraken_server.triage.other_build import KeptBuild

_LOADING_SHARE = 0.2  # Downloads of corpora are cut short after this share of the duration.
_SHORTEST_TIMEOUT_S = 5
_LATER_TIMEOUT_S = 60  # for what is fetched only if it is needed


class LoadedBaseline(NamedTuple):
    """A baseline campaign's bugs, the corpus to start from, and what to compare results with."""

    baseline: Baseline
    corpus: list[str]  # the corpus's folder, or an empty list
    build: KeptBuild | None = None
    summary: Summary | None = None
    read_lines: Callable[[], list[AnnotatedSource]] = list  # This may raise KrakenError.
    has_whole_corpus: bool = True


Baselines = list[LoadedBaseline | None]  # one for each target


def load_baselines(
    source: str, wanted: list[Settings], scratch: Path, skipped: Skipped
) -> Baselines:
    """Returns a baseline for each target, or None where it has no readable campaign there."""
    if source.startswith(("http://", "https://")):
        found = _from_daemon(source, wanted, scratch, skipped)
    else:
        found = _from_folder(Path(source), wanted, skipped)
    if not any(found):
        skipped.raise_if_any()
        cause = f"The baseline {source} has no campaign {wanted[0].title}."
        raise KrakenError(cause, "Name a campaign, or check --name and --project.")
    return found


def _choose(summaries: Iterable[Summary], settings: Settings) -> Summary | None:
    found = [each for each in summaries if each.name == settings.title]
    found = [each for each in found if settings.project in (None, each.project)]
    if found[1:]:
        cause = f"The baseline has several campaigns named {settings.title}."
        raise KrakenError(cause, "Give --project, or name one campaign.")
    return found[0] if found else None


def _from_folder(top: Path, wanted: list[Settings], skipped: Skipped) -> Baselines:
    """Loads from a campaign's folder, or from the folder of `kraken fuzz` or of a daemon."""
    folders: dict[str, Path] = {}
    summaries = []
    own = [top] if is_campaign(top) else []
    for folder in [*own, *campaigns_in(top, "[!.]*"), *campaigns_in(top, "campaigns/[!.]*")]:
        with skipped.on_error(folder), read_campaign(folder, leave_no_trace=True) as reader:
            if summary := reader.summary():
                folders[summary.id] = folder
                summaries.append(summary)
    is_one = own and len(wanted) == 1
    found: Baselines = [None] * len(wanted)
    for index, settings in enumerate(wanted):
        if chosen := next(iter(summaries), None) if is_one else _choose(summaries, settings):
            folder = folders[chosen.id]
            with skipped.on_error(folder), read_campaign(folder, leave_no_trace=True) as reader:
                place = folder.resolve() / reader.corpus.name  # Its parts are beside this path.
                corpus = [absolute(str(place))] if place.is_dir() else []
                build = KeptBuild.in_folder(folder, stored) if (stored := reader.build()) else None
                read_lines = partial(_read_lines, folder)
                found[index] = LoadedBaseline(
                    Baseline.read(reader), corpus, build, chosen, read_lines
                )
                reader.verify()
    return found


def _from_daemon(link: str, wanted: list[Settings], scratch: Path, skipped: Skipped) -> Baselines:
    address, started = parse_link(link), time.monotonic()
    budget_s = _LOADING_SHARE * (wanted[0].duration_s or 3000)
    found: Baselines = [None] * len(wanted)
    with Client(address.daemon, timeout_s=max(budget_s, _SHORTEST_TIMEOUT_S)) as client:
        named = address.campaign
        summaries = [client.campaign(named)] if named else list(client.campaigns())
        for number, settings in enumerate(wanted, 1):
            chosen = summaries[0] if named and len(wanted) == 1 else _choose(summaries, settings)
            if not chosen:
                continue
            with skipped.on_error(chosen.name, is_one_of_many=len(wanted) > 1):
                baseline = client.get(Baseline, f"/campaigns/{chosen.id}/baseline")
                deadline = started + budget_s * number / len(wanted)
                corpus = scratch / str(number)
                if not (is_whole := _fetch_corpus(client, chosen.id, corpus, deadline)):
                    cause = f"only part of the baseline's corpus for {chosen.name} came in time."
                    warn(f"{cause} A longer --duration allows more.")
                remote, build = (address.daemon, f"/campaigns/{chosen.id}"), None
                if chosen.build:
                    stored = client.get(Build, f"/campaigns/{chosen.id}/build")
                    build = KeptBuild(stored, partial(_fetch_build, *remote, stored))
                read_lines = partial(_fetch_lines, *remote)
                loaded = LoadedBaseline(
                    baseline, [str(corpus)], build, chosen, read_lines, is_whole
                )
                found[number - 1] = loaded
    return found


def _read_lines(folder: Path) -> list[AnnotatedSource]:
    """Returns the coverage of each source file, from the copy of the build that a folder keeps."""
    with read_campaign(folder, leave_no_trace=True) as reader:
        files = files_of(folder, build) if (build := reader.build()) else {}
        measured = load_fuzzed(reader).measured
    # Any other file would be read as it is now, and not as the baseline's build had it.
    saved = {name.partition("/")[2] for name in files if name.startswith(SOURCE)}
    if not saved:
        return []
    report = CoverageReport([measured])
    return [report.annotate(source.name) for source in report.sources if source.name in saved]


def _fetch_lines(daemon: str, path: str) -> list[AnnotatedSource]:
    with Client(daemon, timeout_s=_LATER_TIMEOUT_S) as client:
        files = client.get(Page[FileCoverage], f"{path}/regions").items
        own = (each.file for each in files if each.lines and not each.file.startswith(("/", "(")))
        return [client.get(AnnotatedSource, f"{path}/source?file={quote(file)}") for file in own]


def _fetch_build(daemon: str, path: str, build: Build, folder: Path) -> None:
    packed = folder / "build.tar.gz"
    with Client(daemon, timeout_s=_LATER_TIMEOUT_S) as client, open(packed, "wb") as file:
        file.writelines(client.download(f"{path}/builds/{build.id}/files"))
    archives.unpack(packed, folder)
    packed.unlink()


def _fetch_corpus(client: Client, campaign: str, folder: Path, deadline: float) -> bool:
    """Downloads a corpus into a folder, and returns False if the deadline cut it short."""
    folder.mkdir()
    is_whole = False
    with open(packed := folder.with_suffix(".tar.gz"), "w+b") as file:
        with closing(client.download(f"/campaigns/{campaign}/corpus")) as chunks:
            for chunk in chunks:
                file.write(chunk)
                if time.monotonic() > deadline:
                    break
        file.seek(0)
        with (
            suppress(tarfile.TarError, EOFError, zlib.error),
            tarfile.open(None, "r|gz", file) as tar,
        ):
            parts: dict[str, bytes] = {}  # An input's other parts come before it.
            for member in tar:
                if not (source := member.isreg() and tar.extractfile(member)):
                    continue
                if member.name.startswith(f"{PARTS}/"):
                    parts[member.name] = source.read()
                else:
                    data = attach(source.read(), parts.pop(f"{PARTS}/{member.name}", b""))
                    write_input(folder / sha1(data).hexdigest(), data, Path.write_bytes)
            is_whole = True
    os.unlink(packed)
    return is_whole
