"""Recognises a bug that a drafted harness has hit, and lists the calls that led to it."""

import re
from collections.abc import Callable, Sequence

from kraken_server.models import Frame

DRAFT_MARK = "This harness was drafted by Kraken"  # It stands in a draft's first line.
DRAFT_NOTE = "A drafted harness has hit this. Check that its calls use the library properly."

_CALL = re.compile(r"(?<![\w.>])(?!(?:if|for|while|catch|sizeof)\b)[\w:]+\(|[.>]\w+\(| >> | << ")
_HELPER = re.compile(
    r"\b(?:take_\w+|split_arguments|copy_\w+|(?:in|out)put_path|calloc|strlen|f?open|f?close|free)\("
)
_DECLARED = re.compile(r"[\w>] [*&]*([a-z_]\w*)(?: =|[;{(])")
_INPUTS = {"data", "size", "input", "text", "path"}


def calls_in_draft(stack: Sequence[Frame], read: Callable[[str], list[str]]) -> list[str] | None:
    """Returns the calls that led to a crash, or None if its stack has no frame in a draft.

    Those are the call that failed, and the earlier ones on the same objects. `read` returns the
    lines of a source file.
    """
    calls, is_draft = list[str](), False
    for frame in reversed(stack):
        lines = read(frame.file or "")
        if lines and DRAFT_MARK in lines[0]:
            is_draft = True
            calls += _calls_up_to(lines[: frame.line]) if frame.line else []
    return calls if is_draft else None


def _calls_up_to(lines: list[str]) -> list[str]:
    """Walks back from the last line to the start of its function."""
    variables = {name for line in lines for name in _DECLARED.findall(line)} - _INPUTS
    wanted = variables.intersection(re.findall(r"\w+", lines[-1]))
    found, depth = lines[-1:] if _CALL.search(lines[-1]) else [], _depth(lines[-1])
    for line in reversed(lines[:-1]):
        if line.strip() and not _depth(line):
            break
        if line.strip() and _depth(line) <= depth:  # A deeper line is in a block that has ended.
            depth, used = _depth(line), variables.intersection(re.findall(r"\w+", line))
            if used & wanted and _CALL.search(_HELPER.sub("", line)) and "Cleanup" not in line:
                found.append(line)
                wanted |= used
    return [line.strip().removesuffix(" {") for line in reversed(found)]


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())
