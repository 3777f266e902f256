"""Replays a fault in fresh processes, and says what it is. Calls block."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kraken_server.executor.wire import Outcome
from kraken_server.insight.sources import SourceTree
from kraken_server.models import Build, Evidence, Frame, Location, Reproduction, Snippet
from kraken_server.text import hide_values
from kraken_server.triage import kinds, kinship
from kraken_server.triage.replayer import Replayer
from kraken_server.triage.report import write_report
from kraken_server.triage.sighting import Sighting
from kraken_server.triage.signature import Rules, Signature

REPLAYS = 3
_STORED_FRAMES = 32
_SNIPPET_MARGIN = 3  # lines
_LONGEST_LINE = 300


@dataclass(frozen=True)
class Diagnosis:
    sighting: Sighting
    signature: Signature
    aliases: list[Signature]  # how the same bug shows elsewhere
    evidence: Evidence
    report: str


class Examiner:
    def __init__(
        self, replayer: Replayer, build: Build, rules: Rules, variables: Mapping[str, str]
    ) -> None:
        self.rules = rules
        self._variables = variables  # whose values must not be shown
        self._replayer = replayer
        self._build = build
        self._sources = SourceTree(build.source_root)

    def compare_variants(self, first: Sighting) -> tuple[list[Sighting], list[Sighting]]:
        """How every variant sees the input: this bug, clearest first; and other bugs."""
        kin = [first]
        strangers: list[Sighting] = []
        if first.fault.outcome is Outcome.CRASHED and first.kind != kinds.LEAK:
            for variant in range(len(self._replayer.variants)):
                if variant != first.fault.variant:
                    for other in self._replayer.replay(variant, first.fault.data) or []:
                        (kin if kinship.are_one_bug(first, other) else strangers).append(other)
        # A hang that a twin ends by overflowing its stack is told by the twin.
        kin.sort(key=lambda s: (s.kind != kinds.TIMEOUT, kinship.clarity(s)), reverse=True)
        return kin, strangers

    def examine(self, first: Sighting, kin: Sequence[Sighting] = ()) -> Diagnosis | None:
        """A crash that does not recur keeps its first report. A hang that does not is no bug."""
        attempts, recurred = self._replay(first)
        if first.fault.outcome is not Outcome.CRASHED and not recurred:
            return None
        best = recurred[0] if recurred else first
        related = [other for other in kin if kinship.share_a_function(best, other)]
        if best.fault.outcome is not Outcome.CRASHED:
            alike = [each for each in (*recurred, first) if each.kind == best.kind]
            related += alike if best.kind == kinds.OUT_OF_MEMORY else []
            best = dataclasses.replace(best, stacks=[s for each in alike for s in each.stacks])
        signature = best.signature(self.rules)
        others = [other.signature(self.rules) for other in related]
        aliases = [*others, *(part for each in (signature, *others) for part in each.parts())]
        evidence = self._describe(best, Reproduction(attempts=attempts, crashes=len(recurred)))
        report = write_report(evidence.title, best, self._replayer.symbolizer, self._variables)
        return Diagnosis(best, signature, aliases, evidence, report)

    def _replay(self, first: Sighting) -> tuple[int, list[Sighting]]:
        attempts, recurred = 0, []
        signature = first.signature(self.rules)
        for _ in range(REPLAYS):
            seen = self._replayer.replay(first.fault.variant, first.fault.data)
            attempts += seen is not None
            same = [each for each in seen or [] if each.signature(self.rules) == signature]
            recurred += (same or [each for each in seen or [] if each.kind != kinds.LEAK])[:1]
        return attempts, recurred

    def _describe(self, sighting: Sighting, reproduction: Reproduction) -> Evidence:
        # Code that the optimiser has merged from several lines has none.
        placed = [
            frame.model_copy(update={"line": frame.line or frame.function_line})
            for frame in sighting.blame(self.rules)
            if frame.file and (frame.line or frame.function_line)
        ]
        within = (frame for frame in placed if self._sources.relative(frame.file or ""))
        culprit = next(within, placed[0] if placed else None)
        return Evidence(
            kind=sighting.kind,
            title=sighting.signature(self.rules).title,
            severity=kinds.severity_of(sighting.kind, sighting.writes, sighting.is_wild),
            detail=hide_values(sighting.detail, self._variables),
            location=self._locate(culprit) if culprit else None,
            snippet=self._quote(culprit) if culprit else None,
            frames=list(sighting.stacks[0][:_STORED_FRAMES]),
            variant=self._build.variants[sighting.fault.variant].name,
            sanitizers=self._build.variants[sighting.fault.variant].sanitizers,
            reproduction=reproduction,
            input_size=len(sighting.fault.data),
        )

    def _locate(self, frame: Frame) -> Location:
        file = self._sources.show(frame.file or "")
        return Location(function=frame.function, file=file, line=frame.line, column=frame.column)

    def _quote(self, frame: Frame) -> Snippet | None:
        lines, line = self._sources.read(frame.file or "") or [], frame.line or 0
        first = max(1, line - _SNIPPET_MARGIN)
        shown = [text[:_LONGEST_LINE] for text in lines[first - 1 : line + _SNIPPET_MARGIN]]
        return Snippet(first_line=first, lines=shown) if line <= len(lines) else None
