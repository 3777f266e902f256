"""Lists the sites of a library at which a fault may be planted. No fuzzer's result enters this."""

import os
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from benchmarks.boundaries import markers, syntax
from benchmarks.boundaries.sites import Site, find_sites
from benchmarks.programs import RECIPES, Program
from benchmarks.work import DOWNLOADS, WORK, digest, run, update

BOUNDARIES = WORK / "boundaries"
_HERE = Path(__file__).parent
_SOURCES = DOWNLOADS / "src"
_ENTRY = "LLVMFuzzerTestOneInput"


class Candidate(NamedTuple):
    file: str  # This is relative to the folder of unpacked sources.
    site: Site


class Survey:
    """A library's preprocessed files, and the candidates in them."""

    def __init__(self, library: Program) -> None:
        self.library = library
        self._folder = BOUNDARIES / "surveys" / library.name
        self._preprocessed = self._folder / "preprocessed"
        self._files = self._preprocessed / _SOURCES.relative_to("/")
        tool = [_HERE / name for name in ("sites.py", "syntax.py", "survey.py", "preprocess.sh")]
        inputs = digest([*tool, RECIPES / library.recipe, library.seeds])
        stamp = self._folder.with_suffix(".stamp")
        update(stamp, inputs, f"the list of sites in {library.name}", self._take)
        saved = (self._folder / "candidates.json").read_bytes()
        self.candidates = msgspec.json.decode(saved, type=list[Candidate])

    def source(self, file: str) -> bytes:
        return (self._files / file).read_bytes()

    def marked_files(self, candidates: Sequence[Candidate]) -> dict[str, bytes]:
        """Returns the new text of the files that have these candidates, numbered in order."""
        sites: dict[str, dict[int, Site]] = defaultdict(dict)
        for number, (file, site) in enumerate(candidates):
            sites[file][number] = site
        return {file: markers.add_markers(self.source(file), own) for file, own in sites.items()}

    def write_sources(self, folder: Path, marked: Mapping[str, bytes]) -> None:
        """Fills `folder`/src with links to the library's sources, and with the marked files."""
        shutil.rmtree(copy := folder / "src", ignore_errors=True)
        for package in self._files.iterdir():
            shutil.copytree(_SOURCES / package.name, copy / package.name, copy_function=os.link)
        for file, text in marked.items():
            (copy / file).unlink()  # Writing through the link would change the original.
            (copy / file).write_bytes(text)

    def _take(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        run(["bash", RECIPES / "fetch.sh"])
        self._run_recipe(CC=str(_HERE / "preprocess.sh"), PREPROCESSED=str(self._preprocessed))
        reachable = [
            Candidate(str(path.relative_to(self._files)), site)
            for path, site in reachable_sites(sorted(self._preprocessed.rglob("*.c")))
            if path.is_relative_to(self._files)  # The others are the harness's.
        ]
        triggered = self._triggered_by_seeds(reachable)
        kept = [each for number, each in enumerate(reachable) if number not in triggered]
        (self._folder / "candidates.json").write_bytes(msgspec.json.encode(kept))

    def _triggered_by_seeds(self, candidates: Sequence[Candidate]) -> frozenset[int]:
        """Marks all the candidates, and runs the seeds. Fuzzers also start with an empty input."""
        self.write_sources(self._folder, self.marked_files(candidates))
        self._run_recipe(
            CC="clang",
            CFLAGS=f"-O0 -Wl,{markers.compile_runtime(self._folder)}",
            ENGINE=str(RECIPES / "replay_main.c"),
            SRC=str(self._folder / "src"),
        )
        marks = markers.create_marks(self._folder / "marks")
        (empty := self._folder / "empty").touch()
        subprocess.run(
            [self._folder / self.library.name, empty, *sorted(self.library.seeds.iterdir())],
            cwd=self._folder,
            env={markers.VARIABLE: str(marks)},
            check=True,
        )
        return markers.read_marks(marks)

    def _run_recipe(self, **variables: str) -> None:
        script = RECIPES / self.library.recipe / "build.sh"
        run(["bash", script], {"OUT": str(self._folder), **variables})


def reachable_sites(files: Iterable[Path]) -> list[tuple[Path, Site]]:
    """Returns the sites in the functions that the harness may call, directly or through pointers.

    A check that a macro or a header repeats counts only once in each function.
    """
    references: dict[str, set[str]] = defaultdict(set)
    found: dict[tuple[str, bytes], tuple[Path, Site]] = {}
    for path in files:
        source = path.read_bytes()
        for declaration in syntax.declarations(path):
            if declaration["kind"] in ("FunctionDecl", "VarDecl"):
                references[declaration["name"]] |= syntax.references(declaration)
                for site in find_sites(declaration):
                    found.setdefault((site.function, source[site.start : site.end]), (path, site))
    reached, waiting = {_ENTRY}, [_ENTRY]
    while waiting:
        waiting += (new := references[waiting.pop()] - reached)
        reached |= new
    return [(path, site) for path, site in found.values() if site.function in reached]
