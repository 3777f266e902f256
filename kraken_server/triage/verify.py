"""Verifies a crash by replaying it in fresh processes, and writes its report. All calls block."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from kraken_server.corpus.option_filter import applies_options
from kraken_server.coverage.symbolizer import Address, Symbolizer
from kraken_server.ipc import protocol
from kraken_server.ipc.executor import Executor, StoppedError
from kraken_server.ipc.parts import plain
from kraken_server.ipc.protocol import Outcome
from kraken_server.ipc.records import BatchResult, ExecMode, Fault, Target
from kraken_server.ipc.startup import stderr_tail
from kraken_server.languages import python
from kraken_server.models import Evidence, Frame, Location, Reproduction, Stacks
from kraken_server.triage import dedup, kinds
from kraken_server.triage.commands import BugCommands
from kraken_server.triage.conversation import describe_conversation
from kraken_server.triage.crash import Crash, symbolise_fault, symbolise_stack
from kraken_server.triage.dedup import Rules, Signature, blamed_frames, signature_of
from kraken_server.triage.drafts import DRAFT_NOTE
from kraken_server.triage.kinds import RAW_FRAME, leak_check_failed
from kraken_server.triage.rust_values import value_of
from kraken_server.triage.stacks import SHOWN_FRAMES, BuildSources, gather_stacks
from kraken_server.util.text import hide_values, one_line, printable

REPLAYS = 3
_STORED_FRAMES = 32


class Replayer:
    """Runs inputs for triage on a build's variants: the fast build, 0, and the sanitized ones.

    Its methods raise KrakenError if a variant will not start or the symbolizer fails.
    """

    def __init__(self, target: Target, should_stop: Callable[[], bool] = lambda: False) -> None:
        self.variants = target.variants()
        self.symbolizer = Symbolizer()
        self.can_check_leaks = True
        self.is_paused = False  # While this is set, nothing is run.
        self._should_stop = should_stop
        self._executors: dict[tuple[int, ExecMode], Executor] = {}

    @property
    def may_go_on(self) -> bool:
        """Whether inputs may be run now. They may not while it is paused or told to stop."""
        return not (self.is_paused or self._should_stop())

    def close(self) -> None:
        """Ends the symbolizer and the target's processes. A later call starts them again."""
        self.symbolizer.close()
        while self._executors:
            self._executors.popitem()[1].close()

    def replay(self, variant: int, data: bytes, limit_ms: int | None = None) -> list[Crash] | None:
        """Runs an input in a fresh process. Returns its crashes, or None if it could not be run."""
        result, stderr = self._run(variant, ExecMode.REPLAY, [data], limit_ms)
        if not result.outcomes:
            return None
        return [c for f in result.faults for c in symbolise_fault(f, self.symbolizer, stderr)]

    def applies_options(self, variant: int) -> bool | None:
        """Says whether a variant is given its inputs' options, or None if it is told to stop."""
        executor = self._executor(variant, ExecMode.REPLAY)
        return applies_options(executor) if executor else None

    def check_inputs(self, variant: int, inputs: Sequence[bytes]) -> tuple[int, list[Fault]]:
        """Runs a batch from the start of `inputs`. Returns how many it used, and their crashes."""
        result, _ = self._run(variant, ExecMode.CHECK, inputs, None)
        crashes = [fault for fault in result.faults if fault.outcome is Outcome.CRASHED]
        return max(1, len(result.outcomes)), crashes

    def _run(
        self, variant: int, mode: ExecMode, inputs: Sequence[bytes], limit_ms: int | None
    ) -> tuple[BatchResult, bytes]:
        if not self.may_go_on or not (executor := self._executor(variant, mode)):
            return BatchResult(), b""
        executor.channel.take_output()
        result = executor.measure(inputs, limit_ms)
        if self.can_check_leaks and any(leak_check_failed(f.report) for f in result.faults):
            self.can_check_leaks = False
            self.close()
            return self._run(variant, mode, inputs, limit_ms)
        # A sanitizer takes time and memory, so only the fast build's hangs and OOMs count.
        result.faults = [
            replace(fault, variant=variant)
            for fault in result.faults
            if not variant or fault.outcome is Outcome.CRASHED
        ]
        return result, executor.channel.take_output()

    def _executor(self, variant: int, mode: ExecMode) -> Executor | None:
        executor = self._executors.get((variant, mode))
        if not (executor and executor.alive):
            target = replace(self.variants[variant], leaks=self.can_check_leaks, repeatable=False)
            try:
                executor = Executor(target, mode, should_stop=self._should_stop)
            except StoppedError:
                return None
            self._executors[variant, mode] = executor
        return executor


@dataclass(frozen=True)
class VerifiedCrash:
    """A crash that has been replayed, with all that is needed to record it as a bug."""

    crash: Crash
    signature: Signature
    aliases: list[Signature]  # the other signatures under which the same bug shows
    evidence: Evidence
    report: str
    stacks: Stacks


class CrashVerifier:
    """Replays a crash to find its clearest report and how reliably it recurs."""

    def __init__(
        self,
        replayer: Replayer,
        sources: BuildSources,
        rules: Rules,
        variables: Mapping[str, str],
        commands: BugCommands,
    ) -> None:
        self.rules = rules
        self._variables = variables  # environment variables, whose values must not be shown
        self._replayer = replayer
        self._build = sources.build
        self._commands = commands
        self._sources = sources

    def compare_variants(self, first: Crash) -> tuple[list[Crash], list[Crash]]:
        """Replays a crash's input on the other variants.

        Returns the crashes that show the same bug, clearest first, and those that show other bugs.
        """
        same = [first]
        other_bugs: list[Crash] = []
        if first.fault.outcome is Outcome.CRASHED and first.kind != kinds.LEAK:
            for variant in range(len(self._replayer.variants)):
                if variant != first.fault.variant:
                    for other in self._replayer.replay(variant, first.fault.data) or []:
                        (same if dedup.same_bug(first, other) else other_bugs).append(other)
        # If one build hangs and another overflows its stack, the overflow is the better report.
        same.sort(key=lambda s: (s.kind != kinds.TIMEOUT, dedup.report_rank(s)), reverse=True)
        return same, other_bugs

    def verify(self, first: Crash, same: Sequence[Crash] = ()) -> VerifiedCrash | None:
        """Replays a crash several times, and describes it.

        `same` holds the crashes of the same bug on other variants. A crash that does not recur
        keeps its first report. A hang or a lack of memory that does not recur is no bug, so the
        result is None.
        """
        attempts, recurred = self._replay(first)
        if first.fault.outcome is not Outcome.CRASHED and not recurred:
            return None
        best = recurred[0] if recurred else first
        related = [other for other in same if dedup.share_a_function(best, other)]
        if best.fault.outcome is not Outcome.CRASHED:
            alike = [each for each in (*recurred, first) if each.kind == best.kind]
            related += alike if best.kind == kinds.OUT_OF_MEMORY else []
            best = dataclasses.replace(best, stacks=[s for each in alike for s in each.stacks])
        signature = signature_of(best, self.rules)
        aliases = dedup.aliases_of(signature, related, self.rules)
        evidence = self._describe(best, Reproduction(attempts=attempts, crashes=len(recurred)))
        report = write_report(evidence.title, best, self._replayer.symbolizer, self._variables)
        if evidence.shell_line:
            report = f"{evidence.shell_line}\n\n{report}"
        if value := value_of(self._replayer.variants[best.fault.variant], best.fault.data):
            report += f"\nThe input, as the harness's type:\n{value}\n"
        if calls := evidence.draft_calls:
            report += "".join([f"\n{DRAFT_NOTE}\n", *(f"    {each}\n" for each in calls)])
        stacks = gather_stacks(best, self._replayer.symbolizer, self._sources, self._variables)
        return VerifiedCrash(best, signature, aliases, evidence, report, stacks)

    def _replay(self, first: Crash) -> tuple[int, list[Crash]]:
        """Returns how many replays could be run, and a crash from each one that failed again."""
        attempts, recurred = 0, []
        signature = signature_of(first, self.rules)
        for _ in range(REPLAYS):
            seen = self._replayer.replay(first.fault.variant, first.fault.data)
            attempts += seen is not None
            same = [each for each in seen or [] if signature_of(each, self.rules) == signature]
            recurred += (same or [each for each in seen or [] if each.kind != kinds.LEAK])[:1]
            # Each replay of a hang takes the whole time limit, and one is enough to confirm a loop.
            if same and same[0].kind == kinds.TIMEOUT and same[0].fault.loop:
                break
        return attempts, recurred

    def _describe(self, crash: Crash, reproduction: Reproduction) -> Evidence:
        # Code that the optimiser has merged from several lines has only its function's line.
        placed = [
            frame.model_copy(update={"line": frame.line or frame.function_line})
            for frame in blamed_frames(crash, self.rules)
            if frame.file and (frame.line or frame.function_line)
        ]
        within = (frame for frame in placed if self._sources.tree.relative(frame.file or ""))
        culprit = next(within, placed[0] if placed else None)
        options = self._commands.options(crash.fault)
        return Evidence(
            kind=crash.kind,
            title=signature_of(crash, self.rules).title,
            severity=kinds.severity_of(crash.kind, crash.writes, crash.suggests_corruption),
            detail=hide_values(crash.detail, self._variables),
            location=self._locate(culprit) if culprit else None,
            snippet=self._sources.quote(culprit) if culprit else None,
            frames=list(crash.stacks[0][:_STORED_FRAMES]),
            variant=self._build.variants[crash.fault.variant].name,
            sanitizers=self._build.variants[crash.fault.variant].sanitizers,
            reproduction=reproduction,
            input_size=len(plain(crash.fault.data)),
            command=self._commands.command(crash.fault),
            options=options,
            shell_line=None if options is None else self._commands.line_to_paste(crash.fault),
            conversation=describe_conversation(crash.fault, self._variables),
            draft_calls=self._sources.draft_calls(crash.stacks[0]),
        )

    def _locate(self, frame: Frame) -> Location:
        file = self._sources.tree.show(frame.file or "")
        return Location(function=frame.function, file=file, line=frame.line, column=frame.column)


def write_report(
    title: str, crash: Crash, symbolizer: Symbolizer, variables: Mapping[str, str]
) -> str:
    """Returns the text of a bug's report, with the values of `variables` hidden in its stderr."""
    fault, stack = crash.fault, crash.full_stack[:SHOWN_FRAMES]
    parts = [one_line(title)]
    if fault.in_child:
        parts.append("This happened in a child process, which the target had started.")
    if fault.was_killed:
        parts.append(
            "The run ended with a SIGKILL that Kraken did not send, so there is no stack. Most "
            "likely the kernel killed it because the machine or the container ran out of memory."
        )
    if fault.address == protocol.NO_ADDRESS:
        parts.append("The fault was at an address that cannot exist.")
    elif fault.address:
        parts.append(f"The fault was at address {fault.address:#x}.")
    if shown := describe_conversation(fault, variables):
        heading = f"The conversation on {shown.socket}, with > before each message to the server:"
        parts.append("\n".join([heading, *(f"    {turn}" for turn in shown.turns)]))
    if stack:
        lines = (f"    #{i} {_describe_frame(frame)}" for i, frame in enumerate(stack))
        parts.append("\n".join(["Stack:", *lines]))
    if python.parse_exception(fault.report):
        parts.append(hide_values(printable(fault.report.partition(b"\n\n")[2]), variables))
    elif fault.report:
        parts.append(_symbolise_report(fault.report, symbolizer))
    if own_output := crash.stderr.replace(fault.report, b"").strip():
        parts.append(f"The target's stderr:\n{hide_values(stderr_tail(own_output), variables)}")
    return "\n\n".join(part.strip("\n") for part in parts) + "\n"


def _describe_frame(frame: Frame) -> str:
    place = f"{frame.file}:{frame.line}" if frame.file and frame.line else frame.file
    return one_line(f"{frame.function} {place or f'({frame.module})'}")


def _symbolise_report(report: bytes, symbolizer: Symbolizer) -> str:
    """Returns a sanitizer's report with names and lines in place of its raw addresses."""
    known = symbolizer.resolve((m[2], int(m[3], 16)) for m in RAW_FRAME.finditer(report))
    previous: tuple[Address, int] | None = None  # the last frame, and where its line ended

    def rewrite(match: re.Match[bytes]) -> bytes:
        nonlocal previous
        address = match[2], int(match[3], 16)
        # A sanitizer that symbolises prints an address again for each function inlined there.
        is_repeat = previous == (address, match.start()) and len(known[address]) > 1
        previous = address, match.end()
        shown = [] if is_repeat else symbolise_stack([address], symbolizer)
        lines = (f"    #{int(match[1])} {_describe_frame(frame)}\n" for frame in shown)
        return "".join(lines).encode()

    return printable(RAW_FRAME.sub(rewrite, report))
