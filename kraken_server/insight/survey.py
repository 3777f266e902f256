"""A campaign's stored coverage, laid over the source of its build. Calls block."""

from collections import Counter, defaultdict
from functools import cache, cached_property

import numpy as np

from kraken_server.errors import KrakenError
from kraken_server.insight.atlas import load_atlas, module_keys
from kraken_server.insight.blockers import find_gates
from kraken_server.insight.models import (
    AnnotatedSource,
    Blocker,
    FileCoverage,
    FunctionCoverage,
    SourceLine,
    Tallies,
)
from kraken_server.insight.reach import reach_of_blocks
from kraken_server.insight.sources import SourceTree, is_system_file
from kraken_server.store.campaign_reader import CampaignReader

NO_FILE = "(no debug information)"


class Survey:
    def __init__(self, store: CampaignReader) -> None:
        modules = store.coverage()
        build = store.build()
        self.sources = SourceTree(build.source_root if build else None)
        self._edges = np.frombuffer(b"".join(m.edges for m in modules), np.uint32).astype(np.int64)
        self._regions = np.frombuffer(b"".join(m.regions for m in modules), np.uint8) > 0
        self.atlas = load_atlas(module_keys(modules))
        self.reach = reach_of_blocks(self.atlas, self._edges, self._regions)
        self.scope_files = [self.sources.show(s.file) or NO_FILE for s in self.atlas.scopes]

    @cached_property
    def scope_lines(self) -> dict[int, dict[int, int]]:
        """For each function, how many inputs reach each of its lines."""
        blocks, scopes, lines = self.atlas.lines.T
        keys, rows = np.unique(scopes << 32 | lines, return_inverse=True)
        most = np.zeros(len(keys), np.int64)
        np.maximum.at(most, rows, self.reach[blocks])
        found: dict[int, dict[int, int]] = defaultdict(dict)
        for key, inputs in zip(keys.tolist(), most.tolist(), strict=True):
            found[key >> 32][key & 0xFFFFFFFF] = inputs
        return found

    @cached_property
    def file_scopes(self) -> dict[str, list[int]]:
        """Each file's functions, in its order."""
        found = defaultdict(list)
        for scope in sorted(range(len(self.scope_files)), key=lambda i: self.atlas.scopes[i].line):
            found[self.scope_files[scope]].append(scope)
        return dict(sorted(found.items()))

    def file_lines(self, file: str) -> dict[int, int]:
        merged: dict[int, int] = {}
        for scope in self.file_scopes[file]:
            for line, inputs in self.scope_lines[scope].items():
                merged[line] = max(inputs, merged.get(line, 0))
        return dict(sorted(merged.items()))

    def files(self) -> list[FileCoverage]:
        owners = np.array([scope for scope, _ in self.atlas.places], np.int64)
        columns = {}
        for name, blocks, covered in (
            ("edges", self.atlas.edge_blocks, self._edges > 0),
            ("regions", self.atlas.region_blocks, self._regions),
        ):
            for column, chosen in ((name, covered & (blocks >= 0)), (f"{name}_total", blocks >= 0)):
                counts = np.bincount(owners[blocks[chosen]], minlength=len(self.scope_files))
                columns[column] = counts.tolist()
        files = []
        for file, scopes in self.file_scopes.items():
            functions = [
                FunctionCoverage(
                    name=self.atlas.scopes[scope].name,
                    line=self.atlas.scopes[scope].line,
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
        """The file that the debug information names so, or with a path that ends so."""
        shown = self.sources.show(name)
        found = [file for file in self.file_scopes if file in (name, shown)]
        found = found or [file for file in self.file_scopes if file.endswith(f"/{name}")]
        if len(found) != 1:
            cause = f"The build has {'several files' if found else 'no file'} named {name}."
            raise KrakenError(cause, "Name one as the list of its files does.")
        return found[0]

    def annotate(self, file: str) -> AnnotatedSource:
        if (texts := self.sources.read(file)) is None:
            raise KrakenError(
                f"{file} is not a readable file under the source root, {self.sources.root}.",
                "Run the campaign with another source root.",
            )
        scopes, inputs = set(self.file_scopes[file]), self.file_lines(file)
        totals, covered = Counter[int](), Counter[int]()
        for block, count in zip(self.atlas.edge_blocks.tolist(), self._edges.tolist(), strict=True):
            scope, line = self.atlas.places[block]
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
        found: dict[object, Blocker] = {}
        read = cache(self.sources.read)
        for gate in find_gates(self.atlas, self.reach):
            if len(found) == limit or not gate.edges_behind:
                break
            scope, line = self.atlas.choices[gate.test] or (0, 0)
            file = self.scope_files[scope]
            arm_scope, arm_line = self.atlas.places[gate.arm]
            leads_to = arm_line if self.scope_files[arm_scope] == file else None
            blocker = Blocker(
                file=file,
                line=line,
                function=self.atlas.scopes[scope].name,
                text="".join((read(file) or [])[line - 1 : line]).strip() or None,
                leads_to=leads_to or None,
                inputs=gate.inputs,
                edges_behind=gate.edges_behind,
            )
            found.setdefault((file, line, leads_to), blocker)  # the optimiser copies tests
        return list(found.values())


def total(files: list[FileCoverage]) -> Tallies:
    return Tallies(**{name: sum(getattr(f, name) for f in files) for name in Tallies.model_fields})


def _line_tallies(lines: dict[int, int]) -> dict[str, int]:
    return {"lines": sum(map(bool, lines.values())), "lines_total": len(lines)}
