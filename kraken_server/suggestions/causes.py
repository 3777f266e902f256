"""Works out why an outcome of a test is never taken."""

import re
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kraken_server.coverage.report import CoverageReport
from kraken_server.coverage.units import Origin
from kraken_server.models import BlockerKind as Kind
from kraken_server.suggestions.outcomes import Outcome
from kraken_server.suggestions.values import OPTION_PARSER, Assigned, NearSources, Values

HARNESS = "LLVMFuzzerTestOneInput"
OPTION_LIKE = re.compile(rb"--?[A-Za-z0-9][\w-]*=?")

_ALLOCATOR = re.compile(r"alloc|strn?dup|^_Zn[wa]", re.IGNORECASE)
# What these functions and structs hold depends on the machine, and not on the input.
_SYSTEM = re.compile(
    r"(?:mmap|f?open|fdopen|tmpfile|f?close|fflush|fwrite|fput[sc]|fprintf|write|ferror|[fl]?stat|"
    r"getenv|localeconv|setlocale|newlocale|__errno_location|pthread_\w+|posix_memalign|time|"
    r"clock_gettime|gettimeofday|sysconf|isatty|%struct\.(?:lconv|timeval|timespec))(?:64)?"
)
_CHECKSUM = re.compile(r"crc|che?c?k_?sum|adler|digest|md5|sha[125]|hash|fletcher", re.IGNORECASE)
_LEAST_MAGIC = 256
_IMPOSSIBLE_SIZE = 1 << 40


class Cause(NamedTuple):
    """Why an outcome is not taken."""

    kind: Kind
    passed: Assigned | None = None  # For an argument, this is the value that the harness gives.
    needs: tuple[int, ...] = ()  # Any of these unreached blocks would assign a value that takes it.


class Causes:
    """Finds the causes of the untaken outcomes in one report."""

    def __init__(self, report: CoverageReport, values: Values) -> None:
        self._report, self._graph, self._values = report, report.graph, values
        harnesses = [each for each in report.graph.functions if each.name == HARNESS]
        self._harness_files = {each.file for each in harnesses}

    def of(self, outcome: Outcome, subject: int) -> Cause:
        """Returns the cause of an outcome, whose test is about the holder `subject`."""
        if subject < 0:
            return Cause(Kind.CONDITION)
        if blocks := self._values.awaited(subject):
            return Cause(Kind.CONSTANT, needs=blocks)
        if self._is_option(outcome, subject):
            return Cause(Kind.OPTION if self._has_options else Kind.CONSTANT)
        near = self._values.near_sources(outcome.test, subject)
        if _is_error(outcome, near):
            return Cause(Kind.ERROR)
        if not self._values.varies[subject] and (cause := self._fixed_cause(outcome, subject)):
            return cause
        # The test looks for a failure that a callee has never had, which is the real blocker.
        failures = [each for each in near.failures if each.value or outcome.needs_null]
        if needs := [f.block for f in failures if outcome.is_taken_by(f.value or 0, -1)]:
            return Cause(Kind.CONSTANT, needs=tuple(needs))
        return Cause(self.kind_by_input(outcome, near))

    def kind_by_input(self, outcome: Outcome, near: NearSources) -> Kind:
        """Returns the kind of an outcome that depends on the input."""
        test = outcome.test
        if outcome.is_switch:
            return Kind.SWITCH
        if outcome.keyword:
            return Kind.KEYWORD
        if not outcome.needs_equal or outcome.is_of_pointers:
            return Kind.CONDITION
        is_magic = outcome.has_constant and abs(test.constant) >= _LEAST_MAGIC
        is_memcmp = test.callee >= 0 and self._graph.symbols[test.callee] in ("memcmp", "bcmp")
        if is_magic or is_memcmp or not outcome.has_constant:
            lines = self._report.read(self._report.file_of(test.block)) or []
            names = " ".join([*near.names, *lines[test.line - 1 : test.line]])
            if Origin.MIXING in near.origins or _CHECKSUM.search(names):
                return Kind.CHECKSUM
        return Kind.KEYWORD if is_magic else Kind.CONDITION

    def _is_option(self, outcome: Outcome, subject: int) -> bool:
        if not self._values.from_arguments[subject]:
            return False
        # A helper may see a file's name in one call and its content in another.
        is_in_main = self._graph.function_of(outcome.test.block).name == "main"
        is_only = not self._values.varies[subject]
        return is_only or is_in_main or bool(OPTION_LIKE.fullmatch(outcome.keyword))

    @cached_property
    def _has_options(self) -> bool:
        """Whether the program does more with its arguments than count them and open them."""
        graph, tests = self._graph, self._graph.tests
        if any(map(OPTION_PARSER.fullmatch, graph.symbols)):
            return True
        texts = map(graph.text, np.unique(tests["text"]).tolist())
        subjects = self._values.subjects(tests["block"], tests["subject"])
        on_arguments = tests[np.append(self._values.from_arguments, False)[subjects]]
        is_named = (on_arguments["constant"] == ord("-")) | (on_arguments["text"] >= 0)
        return bool(is_named.any()) or any(map(OPTION_LIKE.fullmatch, texts))

    def _fixed_cause(self, outcome: Outcome, subject: int) -> Cause | None:
        """Returns the cause if all that reached code assigns is constant, and misses the arm."""
        graph = self._graph
        own_file = graph.function_of(outcome.test.block).file

        def is_harness(block: int) -> bool:
            function = graph.function_of(block)
            is_helper = function.file in self._harness_files and function.file != own_file
            return is_helper or function.name == HARNESS

        def takes(each: Assigned) -> bool | None:
            return None if each.value is None else outcome.is_taken_by(each.value, each.mask)

        fixed = self._values.fixed_values(subject, is_harness)
        if not fixed or any(map(takes, fixed.live)):
            return None
        # A field that nothing sets may have been read from the input, as part of a whole struct.
        is_flag = outcome.has_constant and not outcome.test.constant
        if fixed.is_unset and (outcome.is_taken_by(0, -1) or not (is_flag or fixed.live)):
            return None
        if passed := next((each for each in fixed.live if each.crossing), None):
            return Cause(Kind.ARGUMENT, passed)
        needs = {
            each.block for each in fixed.missed if each.block >= 0 and takes(each) is not False
        }
        if not needs and any(takes(each) is None for each in fixed.live):
            return None
        return Cause(Kind.CONSTANT, needs=tuple(sorted(needs)))


def _is_error(outcome: Outcome, near: NearSources) -> bool:
    """Says whether an outcome needs a failed allocation, a bad argument or a different machine."""
    if outcome.needs_null and (near.has_parameter or any(map(_ALLOCATOR.search, near.names))):
        return True
    if outcome.has_constant and not outcome.is_equality:
        constant = abs(outcome.test.constant)
        if constant >= _IMPOSSIBLE_SIZE and not outcome.is_taken_by(0, -1):
            return True
    origins = near.origins - {Origin.CONSTANT}
    if outcome.has_constant and origins == {Origin.ADDRESS}:
        return True
    is_all_system = bool(near.names) and all(map(_SYSTEM.fullmatch, near.names))
    return is_all_system and not origins and not near.has_parameter
