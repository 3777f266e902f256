"""Compiles many trial drafts into one sanitized program, so that each is cheap to try."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import numpy as np

from kraken_server.analysis.sampling import Line, Run, Sampler
from kraken_server.drafting.render import MARK_REACHED, Renderer, includes
from kraken_server.drafting.steps import Chain, Draft
from kraken_server.errors import KrakenError
from kraken_server.ipc.records import Target

_MEMORY_BYTES = 1 << 30
_ATTEMPTS = 4
# An input starts with the number of its trial. Trial 0 shows which edge stands for the mark.
_START = f"""
static volatile int draft_marks;
__attribute__((noinline)) static void {MARK_REACHED[:-3]}(void) {{ draft_marks = 1; }}
static int trial_0(const uint8_t *data, size_t size) {{ if (size) {MARK_REACHED} return 0; }}
"""
_END = """
static int (*const trials[])(const uint8_t *, size_t) = {{{names}}};
{linkage}int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {{
  return size < 2 ? 0 : trials[data[0] | data[1] << 8](data + 2, size - 2);
}}
"""


class CompileError(KrakenError):
    """A harness does not compile or link. `output` has all that the compiler printed."""

    def __init__(self, source: Path, output: str) -> None:
        lines = output.splitlines()
        first = [line for line in lines if "error: " in line or "undefined reference" in line]
        self.reason = (first or lines or ["The compiler failed"])[0].strip()
        super().__init__(f"{source} does not compile: {self.reason}", "")
        self.output = output


class Compiler(Protocol):
    """Compiles a harness against the project's sanitized libraries, or raises CompileError."""

    def __call__(self, source: Path, output: Path, *flags: str) -> None:
        """Compiles one file, with these further flags."""


class Trial(NamedTuple):
    """A draft to try, and the chain in it whose last call is in question."""

    draft: Draft
    chain: Chain


class Probe:
    """A running program that holds some trials. Those that do not compile are in `errors`."""

    def __init__(
        self,
        trials: Iterable[Trial],
        source: Path,
        renderer: Callable[[], Renderer],
        compiler: Compiler,
        source_root: str,
    ) -> None:
        self.errors: dict[Trial, str] = {}
        self._source, self._renderer = source, renderer
        kept = list(dict.fromkeys(trials))
        program = source.with_suffix("")
        for attempt in range(1, _ATTEMPTS + 1):
            starts = self._write(kept)
            try:
                compiler(source, program, "-w", "-ferror-limit=0", "-Xclang", "-disable-O0-optnone")
                break
            except CompileError as error:
                failed = self._blame(error.output, kept, starts)
                if not failed or attempt == _ATTEMPTS:
                    raise
                self.errors |= failed
                kept = [each for each in kept if each not in failed]
        self._numbers = {trial: number for number, trial in enumerate(kept, 1)}
        target = Target(command=[str(program)], leaks=True, memory_bytes=_MEMORY_BYTES)
        self._sampler = Sampler(target, source_root)
        _, without, marked = (self._sampler.run(data).edges for data in (b"", b"\0\0", b"\0\0!"))
        self._mark = np.setdiff1d(marked, without)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._sampler.close()

    def run(self, trial: Trial, data: bytes) -> Run:
        """Runs one trial on one input."""
        return self._sampler.run(self._numbers[trial].to_bytes(2, "little") + data)

    def has_succeeded(self, run: Run) -> bool:
        """Says whether the call in question was made in a run, and has succeeded."""
        return bool(np.isin(self._mark, run.edges).any())

    def lines(self, runs: Sequence[Run]) -> set[Line]:
        """Returns the project's lines that any of these runs has reached."""
        return self._sampler.lines(runs)

    def _write(self, trials: list[Trial]) -> list[int]:
        """Writes the source. Returns the first line of each trial, and the one after the last."""
        renderer, starts = self._renderer(), []
        lines = [*includes([each.draft for each in trials]), *_START.split("\n")]
        for number, (draft, chain) in enumerate(trials, 1):
            starts.append(len(lines) + 1)
            lines += renderer.function(draft, f"static int trial_{number}", chain)
        names = ", ".join(f"trial_{number}" for number in range(len(trials) + 1))
        linkage = "" if self._source.suffix == ".c" else 'extern "C" '
        self._source.write_text("\n".join([*lines, _END.format(names=names, linkage=linkage)]))
        return [*starts, len(lines) + 1]

    def _blame(self, output: str, trials: list[Trial], starts: list[int]) -> dict[Trial, str]:
        """Returns the trials that the errors of the compiler or the linker are about."""
        place = rf"{re.escape(self._source.name)}:(\d+):"
        found = re.findall(rf"{place}(?:\d+: (?:fatal )?error:|.*?(?= undefined)) (.*)", output)
        found += re.findall(rf"{place}\d+: note: (in instantiation .*)", output)
        numbers = {bisect_right(starts, int(line)) - 1: text for line, text in found}
        blamed = {trials[n]: text for n, text in numbers.items() if 0 <= n < len(trials)}
        # An inline function may call one that the libraries lack, and the linker names only that.
        for name in re.findall(r"in function [`']([\w:]+)", output):
            calling = (t for t in trials if any(s.function.name == name for s in t.chain))
            blamed |= dict.fromkeys(calling, "it needs a function that the libraries lack")
        return blamed
