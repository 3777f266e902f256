"""Tells which call of a draft a bug comes from, and whether that call is likely a misuse."""

import re
from collections.abc import Sequence
from pathlib import Path

from kraken_server.drafting.api import Style
from kraken_server.drafting.steps import Chain, Draft, Origin
from kraken_server.models import Bug, Frame
from kraken_server.triage import kinds

_SHALLOW = 2  # An assertion this near the call probably checks the call's arguments.


def blamed_chain(draft: Draft, source: Path, stack: Sequence[Frame]) -> Chain | None:
    """Returns the chain that ends in the call which a stack goes through."""
    frame = next((each for each in stack if each.file == str(source) and each.line), None)
    if not frame or not frame.line:
        return None
    line = source.read_text().splitlines()[frame.line - 1]
    for chain in (whole[:count] for whole in draft for count in range(1, len(whole) + 1)):
        function = chain[-1].function
        name = re.escape(function.short_name.partition("[")[0])
        if re.search(rf"\b{name}\(" if function.style is Style.FUNCTION else rf"\b{name}\b", line):
            return chain
    return None


def explain_misuse(bug: Bug, chain: Chain, source: Path) -> str | None:
    """Says how a call has failed when it was fuzzed, unless the bug seems to be the library's."""
    step, product = chain[-1], chain[-1].product
    depth = next(n for n, each in enumerate(bug.frames) if each.file == str(source))
    codes = " ".join(each.code for each in step.arguments)
    is_unfreed = product and product.is_pointer and product.origin is not Origin.CALLBACK
    if depth == 0:
        return f"When it is fuzzed, the draft itself has a {bug.kind} there."
    if step.takes_input and not step.passes_null:
        return None
    if bug.kind == kinds.LEAK and is_unfreed and not step.release:
        return "When it is fuzzed, it returns memory that the draft does not free."
    if bug.kind == kinds.ABORT and "ssert" in bug.detail and depth <= _SHALLOW:
        return None if step.takes_input else f"When it is fuzzed, it aborts: {bug.detail}"
    if bug.kind == kinds.SEGV and step.passes_null and depth <= _SHALLOW:
        return "When it is fuzzed with a null argument, it crashes."
    if bug.kind in (kinds.TIMEOUT, kinds.OUT_OF_MEMORY) and "take_number" in codes:
        return f"When it is fuzzed with a large number, it ends in {bug.kind}."
    return None
