"""Maps the stored coverage of one or more campaigns onto the lines of their source."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from kraken_server.coverage.arrays import Flags, Numbers, flags_at, largest_by
from kraken_server.coverage.compiled import load_code
from kraken_server.coverage.program_graph import module_keys
from kraken_server.coverage.source_graph import SourceFunction
from kraken_server.coverage.sources import NO_FILE, SourceTree, is_dependency_file, is_system_file
from kraken_server.errors import KrakenError
from kraken_server.languages import python, rust
from kraken_server.models import (
    AnnotatedSource,
    FileCoverage,
    FunctionCoverage,
    LeftOut,
    SourceCoverage,
    SourceLine,
    Tallies,
)
from kraken_server.store.changes import ModuleCoverage
from kraken_server.util.text import format_count

_LINE_BITS = 32
_NAMED_FILES = 3
_HEADERS = (".h", ".hh", ".hpp", ".hxx")


class MeasuredBuild(NamedTuple):
    """A campaign's coverage of one build. The modules' paths lead to that very build."""

    name: str
    modules: list[ModuleCoverage]
    sources: SourceTree

    @property
    def edges(self) -> Numbers:
        """How many inputs reach each edge."""
        return np.frombuffer(b"".join(m.edges for m in self.modules), np.uint32).astype(np.int64)

    @property
    def regions(self) -> Flags:
        """Whether each region is reached."""
        return np.frombuffer(b"".join(m.regions for m in self.modules), np.uint8) > 0


class Source(NamedTuple):
    """A file of the project, and where to read it."""

    name: str  # This is the path to show.
    path: str  # as the compiler saw it
    version: str
    tree: SourceTree


class CoverageReport:
    """Coverage by file, function and line. All of it reads files, and so blocks.

    If the builds have different versions of a file, the first build's version is counted.
    """

    def __init__(self, builds: Sequence[MeasuredBuild], dependencies: bool = False) -> None:
        """With `dependencies`, the crates that Cargo has downloaded are counted too."""
        self.builds = builds
        self._is_left_out = (lambda file: False) if dependencies else is_dependency_file
        self.graph, self.code = load_code(tuple(module_keys(each.modules) for each in builds))
        graph, pairs = self.graph, list(zip(builds, self.code, strict=True))
        # These say how many inputs reach each block of the source: in each build, and in all.
        self.reaches = [code.reach(build.edges, build.regions) for build, code in pairs]
        self.reach: Numbers = sum(self.reaches, np.zeros(graph.size, np.int64))
        self.sources: list[Source] = []
        self._outdated: set[str] = set()
        # This gives each function's index in `sources`, or -1 if it is not counted.
        self.function_files = self._name_files()
        self._numbers = {source.name: number for number, source in enumerate(self.sources)}
        self.read = cache(self._read)

        self.rows = graph.lines[self.function_files[graph.lines["function"]] >= 0]
        keys = self.function_files[self.rows["function"]] << _LINE_BITS | self.rows["line"]
        # Each line with code has a key, and each row has the index of its line's key.
        self._keys, self.row_lines = np.unique(keys, return_inverse=True)
        self.line_inputs = sum(map(self.lines_reached, self.reaches), np.zeros_like(self._keys))

    def lines_reached(self, reach: Numbers) -> Numbers:
        """Returns how many inputs reach each line, given how many reach each block."""
        return largest_by(len(self._keys), self.row_lines, reach[self.rows["block"]])

    def lines_by_file(self, chosen: Flags) -> dict[str, list[int]]:
        """Returns the numbers of the chosen lines in each file."""
        found = defaultdict(list)
        for key in self._keys[chosen].tolist():
            found[self.sources[key >> _LINE_BITS].name].append(key % (1 << _LINE_BITS))
        return dict(sorted(found.items()))

    def blocks_on(self, file: str, line: int) -> Numbers:
        """Returns the blocks that have code from a line."""
        key = self._numbers.get(file, -1) << _LINE_BITS | line
        found: Numbers = self.rows["block"][self._keys[self.row_lines] == key]
        return found

    def file_of(self, block: int) -> str:
        """Returns the file that a block is in, or nothing if the report does not count it."""
        number = self.function_files[self.graph.homes.item(block)]
        return self.sources[number].name if number >= 0 else ""

    def source_of(self, file: str) -> Source | None:
        """Returns the file that is shown under this name."""
        return self.sources[self._numbers[file]] if file in self._numbers else None

    def file_lines(self, file: str) -> dict[int, int]:
        """Returns how many inputs reach each line of a file that has code."""
        first = self._numbers.get(file, -1) << _LINE_BITS
        start, end = self._keys.searchsorted((first, first + (1 << _LINE_BITS)))
        numbers, inputs = self._keys[start:end] - first, self.line_inputs[start:end]
        return dict(zip(numbers.tolist(), inputs.tolist(), strict=True))

    def find_file(self, name: str) -> str:
        """Returns the one file of the build whose path is `name`, or ends in it."""
        names = {name, *(build.sources.show(name) for build in self.builds)}
        found = [file for file in self._numbers if file in names]
        found = found or [file for file in self._numbers if file.endswith(f"/{name}")]
        if len(found) != 1:
            cause = f"The build has {'several files' if found else 'no file'} named {name}."
            raise KrakenError(cause, "Give a path from the list of the build's files.")
        return found[0]

    def annotate(self, file: str) -> AnnotatedSource:
        """Returns a file's source with the coverage of each line."""
        if (texts := self.read(file)) is None:
            root = self.sources[self._numbers[file]].tree.root
            raise KrakenError(
                f"{file} is not a readable file under the source root, {root}.",
                "Run the campaign with another source root.",
            )
        inputs, graph = self.file_lines(file), self.graph
        is_here = self.function_files[graph.homes] == self._numbers[file]
        lines = np.minimum(graph.first_lines[is_here], len(texts) + 1)
        covered, total = (
            np.bincount(lines, self.tallies[name][is_here], len(texts) + 2).astype(int).tolist()
            for name in ("edges", "edges_total")
        )
        annotated = [
            SourceLine(
                number=n, text=text, inputs=inputs.get(n), edges=covered[n], edges_total=total[n]
            )
            for n, text in enumerate(texts, 1)
        ]
        return AnnotatedSource(file=file, lines=annotated)

    @cached_property
    def tallies(self) -> dict[str, Numbers]:
        """The edges and regions of each source block, by the names of their fields in `Tallies`."""
        size = self.graph.size
        found: dict[str, Numbers] = defaultdict(lambda: np.zeros(size, np.int64))
        for build, code in zip(self.builds, self.code, strict=True):
            for name, owners, is_covered in (
                ("edges", code.edge_owners, build.edges > 0),
                ("regions", code.region_owners, build.regions),
            ):
                found[name] += np.bincount(owners[(owners >= 0) & is_covered], minlength=size)
                found[f"{name}_total"] += np.bincount(owners[owners >= 0], minlength=size)
        return found

    @cached_property
    def is_in_target(self) -> Flags:
        """Whether any target has code from each function."""
        has_code = np.any([self.reach > 0, *(code.has_code for code in self.code)], axis=0)
        lines = self.graph.lines
        return flags_at(len(self.graph.functions), lines["function"][has_code[lines["block"]]])

    def files(self) -> list[FileCoverage]:
        """Returns the coverage of each file and of its functions, in the order of their names."""
        places: dict[tuple[int, int, str], int] = {}
        numbers = [
            places.setdefault((file, function.line, function.name), len(places))
            for function, file in zip(
                self.graph.functions, self.function_files.tolist(), strict=True
            )
        ]
        by_function = self._tally(np.array(numbers, np.int64), len(places))
        functions = defaultdict(list)
        for (file, line, name), number in sorted(places.items()):
            functions[file].append(FunctionCoverage(name=name, line=line, **by_function[number]))
        by_file = self._tally(self.function_files, len(self.sources))
        files = [
            FileCoverage(
                file=name, has_source=tree.has(path), functions=functions[number], **by_file[number]
            )
            for number, (name, path, _, tree) in enumerate(self.sources)
        ]
        return sorted(files, key=lambda each: each.file)

    def total(self) -> Tallies:
        """Returns the coverage of all files together."""
        return Tallies(**self._tally(np.minimum(self.function_files, 0), 1)[0])

    def summarise(self, notes: Sequence[str] = ()) -> SourceCoverage:
        """Returns the totals and the files, and says what they leave out, after these notes."""
        total, checks = self.total(), sum(int(code.is_check.sum()) for code in self.code)
        is_system = np.array([is_system_file(each.file) for each in self.graph.functions], np.bool_)
        is_system = np.append(is_system[self.graph.blocks["function"]], True)
        system = sum(int((is_system[c.edge_owners] & ~c.is_check).sum()) for c in self.code)
        left_out = LeftOut(
            system_edges=system, sanitizer_edges=checks, functions=self.graph.excluded
        )
        return SourceCoverage(
            campaigns=[build.name for build in self.builds],
            total=total,
            files=self.files(),
            left_out=left_out,
            notes=[*notes, *self._explain(left_out)],
        )

    def _explain(self, left_out: LeftOut) -> list[str]:
        is_rust = any(rust.is_source(source.path) for source in self.sources)
        system = "the standard library" if is_rust else "system headers"
        counts = (
            (left_out.system_edges, "edge", f"in {system}"),
            (left_out.sanitizer_edges, "edge", "of sanitizers' own checks"),
            (left_out.functions, "function", "excluded from instrumentation"),
        )
        parts = [f"{format_count(count, noun)} {words}" for count, noun, words in counts if count]
        notes = [f"The totals leave out {' and '.join(parts)}."] if parts else []
        if left := {each.file for each in self.graph.functions if self._is_left_out(each.file)}:
            notes.append(
                f"They also leave out {format_count(len(left), 'file')} of the crates that Cargo "
                "has downloaded. To count those, ask for dependencies (--dependencies)."
            )
        if self._outdated:
            names = sorted(self._outdated)
            more = f" and {len(names) - _NAMED_FILES:,} more" if names[_NAMED_FILES:] else ""
            notes.append(
                f"The targets have different versions of {', '.join(names[:_NAMED_FILES])}{more}. "
                "Only the latest build's is counted. Build them all from one revision."
            )
        if any(source.path.endswith(_HEADERS) for source in self.sources) and any(
            name.startswith("_Z") for name in self.graph.symbols
        ):
            notes.append(
                "C++ templates and inline functions that nothing uses are never compiled, so "
                "they are not counted."
            )
        if self.graph.has_bitcode:
            notes.append(
                "A static library was built with -flto, so the total lacks whatever the linker "
                "dropped from it. Build it without -flto to count that."
            )
        if is_rust:
            notes.append("In Rust, only the lines on which a compiled block starts are counted.")
        elif any(python.is_source(source.path) for source in self.sources):
            notes.append(
                "In Python, only statements within functions are counted, in the modules that "
                "have been imported."
            )
        elif any(code.is_partly_untraced for code in self.code):
            notes.append(
                "Some code was not built by this version of kraken-cc with its LLVM pass. The "
                "total lacks what the optimiser and the linker dropped from it, and its blockers "
                "are not told apart. Build it again."
            )
        return notes

    def _tally(self, groups: Numbers, count: int) -> list[dict[str, int]]:
        """Returns the fields of `Tallies` for each group, given the group of each function."""
        owners = groups[self.graph.homes]
        columns = {
            name: np.bincount(owners[owners >= 0], self.tallies[name][owners >= 0], count)
            for name in ("edges", "edges_total", "regions", "regions_total")
        }
        functions = self.rows["function"]
        keys = groups[functions] << _LINE_BITS | self.row_lines
        keys, lines = np.unique(keys, return_inverse=True)
        for name, chosen in (
            ("lines", flags_at(len(keys), lines[self.reach[self.rows["block"]] > 0])),
            ("lines_total", np.ones(len(keys), np.bool_)),
            ("lines_in_no_target", ~flags_at(len(keys), lines[self.is_in_target[functions]])),
        ):
            columns[name] = np.bincount(keys[chosen] >> _LINE_BITS, minlength=count)
        rows = zip(*(each.astype(int).tolist() for each in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def _name_files(self) -> Numbers:
        """Fills `sources`, and returns the index there of each function's file."""
        graph = self.graph
        # A function belongs to the first build that has its code. The rest come after those.
        builds = np.full(len(graph.functions), len(self.code))
        for number, code in reversed(list(enumerate(self.code))):
            builds[graph.homes[code.has_code]] = number
        numbers: dict[tuple[str, str], int] = {}
        known: dict[str, int] = {}
        for index in np.argsort(builds, kind="stable").tolist():
            function = graph.functions[index]
            if (key := (function.file, function.version)) not in numbers:
                trees = [build.sources for build in (*self.builds[builds[index] :], *self.builds)]
                is_own = not (is_system_file(function.file) or self._is_left_out(function.file))
                numbers[key] = self._add_file(function, trees, known) if is_own else -1
        return np.array([numbers[each.file, each.version] for each in graph.functions], np.int64)

    def _add_file(
        self, function: SourceFunction, trees: list[SourceTree], known: dict[str, int]
    ) -> int:
        """Returns the index of a function's file. `known` has it by each name and path so far."""
        path, version = function.file, function.version
        tree = next((tree for tree in trees if tree.has(path)), trees[0])
        name = tree.show(path) or NO_FILE
        if (number := known.get(path, known.get(name))) is not None:
            other = self.sources[number]
            if version == other.version or not (version and other.version):
                return known.setdefault(path, number)
            if path in known:
                self._outdated.add(other.name)
                return -1
            name = path  # It is another file, which has the same name under another root.
        known[name] = known[path] = len(self.sources)
        self.sources.append(Source(name, path, version, tree))
        return known[name]

    def _read(self, file: str) -> list[str] | None:
        source = self.source_of(file)
        return source and source.tree.read(source.path)
