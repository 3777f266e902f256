"""Maps a campaign's stored coverage onto its source. All of it reads files, and so blocks."""

import os
from collections import Counter, defaultdict
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kraken_server.coverage.blockers import find_blocked_branches
from kraken_server.coverage.cfg import Scope, clean_scope, read_region_owners
from kraken_server.coverage.elf import open_module
from kraken_server.coverage.models import (
    AnnotatedSource,
    Blocker,
    FileCoverage,
    FunctionCoverage,
    MappedFile,
    MappedFunction,
    SourceLine,
    Tallies,
)
from kraken_server.coverage.program_graph import ModuleKey, load_graph, module_keys, reach_of_blocks
from kraken_server.coverage.sources import SourceTree, is_system_file
from kraken_server.errors import KrakenError
from kraken_server.models import FoundOption
from kraken_server.store.campaign_reader import CampaignReader
from kraken_server.store.changes import BY_FIRST_WORKER

NO_FILE = "(no debug information)"


class BuildCopy(NamedTuple):
    """Where a copy of a build has its modules and its sources."""

    modules: dict[bytes, bytes]  # each one's path, by its file's name
    sources: SourceTree


class CoverageReport:
    """A campaign's coverage by file, function and line, with the branches that block it."""

    def __init__(self, store: CampaignReader, copy: BuildCopy | None = None) -> None:
        """With a `copy` of the build, the original may have been changed or deleted."""
        modules = store.coverage()
        build = store.build()
        self.sources = SourceTree(build.source_root if build else None)
        if copy:
            self.sources, paths = copy.sources, copy.modules
            modules = [
                m._replace(path=paths.get(os.path.basename(m.path), m.path)) for m in modules
            ]
        self._edges = np.frombuffer(b"".join(m.edges for m in modules), np.uint32).astype(np.int64)
        self._regions = np.frombuffer(b"".join(m.regions for m in modules), np.uint8) > 0
        self.settings = store.settings()
        self.modules = module_keys(modules)
        self.graph = load_graph(self.modules)
        self.reach = reach_of_blocks(self.graph, self._edges, self._regions)
        self.scope_files = [self.sources.show(s.file) or NO_FILE for s in self.graph.scopes]

    @cached_property
    def scope_lines(self) -> dict[int, dict[int, int]]:
        """Maps each function to the number of inputs that reach each of its lines."""
        blocks, scopes, lines = self.graph.lines.T
        keys, rows = np.unique(scopes << 32 | lines, return_inverse=True)
        most = np.zeros(len(keys), np.int64)
        np.maximum.at(most, rows, self.reach[blocks])
        found: dict[int, dict[int, int]] = defaultdict(dict)
        for key, inputs in zip(keys.tolist(), most.tolist(), strict=True):
            found[key >> 32][key & 0xFFFFFFFF] = inputs
        return found

    @cached_property
    def file_scopes(self) -> dict[str, list[int]]:
        """Maps each file to its functions, in the order of their lines."""
        found = defaultdict(list)
        for scope in sorted(range(len(self.scope_files)), key=lambda i: self.graph.scopes[i].line):
            found[self.scope_files[scope]].append(scope)
        return dict(sorted(found.items()))

    def file_lines(self, file: str) -> dict[int, int]:
        """Returns how many inputs reach each line of a file that has code."""
        merged: dict[int, int] = {}
        for scope in self.file_scopes[file]:
            for line, inputs in self.scope_lines[scope].items():
                merged[line] = max(inputs, merged.get(line, 0))
        return dict(sorted(merged.items()))

    def files(self) -> list[FileCoverage]:
        """Returns the coverage of each file, except system files with no edge or region."""
        owners = np.array([scope for scope, _ in self.graph.places], np.int64)
        columns = {}
        for name, blocks, covered in (
            ("edges", self.graph.edge_blocks, self._edges > 0),
            ("regions", self.graph.region_blocks, self._regions),
        ):
            for column, chosen in ((name, covered & (blocks >= 0)), (f"{name}_total", blocks >= 0)):
                counts = np.bincount(owners[blocks[chosen]], minlength=len(self.scope_files))
                columns[column] = counts.tolist()
        files = []
        for file, scopes in self.file_scopes.items():
            functions = [
                FunctionCoverage(
                    name=self.graph.scopes[scope].name,
                    line=self.graph.scopes[scope].line,
                    **{name: column[scope] for name, column in columns.items()},
                    **_line_tallies(self.scope_lines[scope]),
                )
                for scope in scopes
            ]
            sums = {name: sum(column[i] for i in scopes) for name, column in columns.items()}
            if sums["edges_total"] or sums["regions_total"] or not is_system_file(file):
                lines = _line_tallies(self.file_lines(file))
                files.append(FileCoverage(file=file, functions=functions, **sums, **lines))
        return files

    def find_file(self, name: str) -> str:
        """Returns the one file of the build whose path is `name`, or ends in it."""
        shown = self.sources.show(name)
        found = [file for file in self.file_scopes if file in (name, shown)]
        found = found or [file for file in self.file_scopes if file.endswith(f"/{name}")]
        if len(found) != 1:
            cause = f"The build has {'several files' if found else 'no file'} named {name}."
            raise KrakenError(cause, "Give a path from the list of the build's files.")
        return found[0]

    def annotate(self, file: str) -> AnnotatedSource:
        """Returns a file's source with the coverage of each line."""
        if (texts := self.sources.read(file)) is None:
            raise KrakenError(
                f"{file} is not a readable file under the source root, {self.sources.root}.",
                "Run the campaign with another source root.",
            )
        scopes, inputs = set(self.file_scopes[file]), self.file_lines(file)
        totals, covered = Counter[int](), Counter[int]()
        for block, count in zip(self.graph.edge_blocks.tolist(), self._edges.tolist(), strict=True):
            scope, line = self.graph.places[block]
            if block >= 0 and scope in scopes:
                totals[line] += 1
                covered[line] += count > 0
        lines = [
            SourceLine(
                number=n, text=text, inputs=inputs.get(n), edges=covered[n], edges_total=totals[n]
            )
            for n, text in enumerate(texts, 1)
        ]
        return AnnotatedSource(file=file, lines=lines)

    def blockers(self, limit: int) -> list[Blocker]:
        """Returns up to `limit` untaken branches, starting with those that hide the most code."""
        found: dict[object, Blocker] = {}
        read = cache(self.sources.read)
        for branch in find_blocked_branches(self.graph, self.reach):
            if len(found) == limit or not branch.edges_behind:
                break
            scope, line = self.graph.choices[branch.test] or (0, 0)
            file = self.scope_files[scope]
            arm_scope, arm_line = self.graph.places[branch.arm]
            leads_to = arm_line if self.scope_files[arm_scope] == file else None
            blocker = Blocker(
                file=file,
                line=line,
                function=self.graph.scopes[scope].name,
                text="".join((read(file) or [])[line - 1 : line]).strip() or None,
                leads_to=leads_to or None,
                inputs=branch.inputs,
                edges_behind=branch.edges_behind,
            )
            found.setdefault((file, line, leads_to), blocker)  # The optimiser copies tests.
        return list(found.values())


def total(files: list[FileCoverage]) -> Tallies:
    """Adds up the coverage of several files."""
    return Tallies(**{name: sum(getattr(f, name) for f in files) for name in Tallies.model_fields})


def ranked_options(store: CampaignReader) -> list[FoundOption]:
    """Returns the options that were found, with the most edges first and dropped ones last."""
    return sorted(store.options(), key=lambda option: (-option.edges, bool(option.dropped)))


def _line_tallies(lines: dict[int, int]) -> dict[str, int]:
    return {"lines": sum(map(bool, lines.values())), "lines_total": len(lines)}


def map_regions(store: CampaignReader) -> list[MappedFile]:
    """Returns how many regions of each function are reached, and by which worker.

    It is called often, so it reads no lines. Inlined code counts for the function that it was
    inlined into.
    """
    modules, build = store.coverage(), store.build()
    scopes, owners = _owners(module_keys(modules))
    marks = np.frombuffer(b"".join(module.regions for module in modules), np.uint8)
    totals, reached = (
        np.bincount(each, minlength=len(scopes) + 1).tolist()
        for each in (owners, owners[marks > 0])
    )
    pairs, counts = np.unique((owners << 8 | marks)[marks > 0], return_counts=True)
    commonest = {pair >> 8: pair & 0xFF for pair in pairs[np.argsort(counts)].tolist()}
    sources = SourceTree(build.source_root if build else None)
    files: dict[str, list[MappedFunction]] = defaultdict(list)
    for number, (name, file, line) in enumerate(scopes):
        worker = commonest.get(number, 0) - BY_FIRST_WORKER
        row = (name, line, reached[number], totals[number], worker if worker >= 0 else None)
        files[sources.show(file) or NO_FILE].append(row)
    return [
        MappedFile(file=file, has_source=sources.has(file), functions=rows)
        for file, rows in sorted(files.items())
    ]


@lru_cache(maxsize=8)
def _owners(modules: tuple[ModuleKey, ...]) -> tuple[list[Scope], NDArray[np.int64]]:
    """Returns the functions, and the index of each region's function (past the end if none)."""
    numbers: dict[Scope, int] = {}
    owners = np.full(sum(module.region_count for module in modules), -1)
    base = 0
    for module in modules:
        with open_module(module.path, module.id) as elf:
            for scope, first, count in read_region_owners(elf, module.path, module.has_regions):
                number = numbers.setdefault(clean_scope(scope), len(numbers))
                owners[base + first : base + first + count] = number
        base += module.region_count
    owners[owners < 0] = len(numbers)
    return list(numbers), owners
