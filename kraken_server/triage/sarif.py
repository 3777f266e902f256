"""Exports open bugs as SARIF 2.1.0, in the form that code-scanning services accept."""

import os
import shlex
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import kraken_server
from kraken_server.coverage.sources import SourceTree
from kraken_server.models import (
    Bug,
    BugStatus,
    ChangeCoverage,
    ChangedLine,
    Conversation,
    Location,
    Sender,
    Severity,
    Standing,
)
from kraken_server.store.campaign_reader import CampaignReader
from kraken_server.triage.dedup import fingerprint_of, report_key
from kraken_server.triage.drafts import DRAFT_NOTE

MEDIA_TYPE = "application/sarif+json"

Json = dict[str, Any]

_SCORES = {Severity.HIGH: "8.0", Severity.MEDIUM: "5.5", Severity.LOW: "3.0"}
_HELP = "Replay the bug with `kraken repro`, which prints its stack and the sanitizer's report."
_MOST_RESULTS = 25_000
_LONGEST_MESSAGES = 1000  # characters
_MOST_NOTES = 1000
_MISSED_RULE = {
    "id": "changed-line-not-reached",
    "shortDescription": {"text": "A changed line was not reached"},
    "fullDescription": {"text": "No input ran this line, so fuzzing says nothing about it."},
    "help": {"text": "Add a seed or a harness that gets there."},
    "properties": {"tags": ["fuzzing"]},
}


def write_sarif(*stores: CampaignReader, is_wanted: Callable[[Bug], bool] | None = None) -> Json:
    """Returns a SARIF log of the campaigns' open bugs, listing once a bug that several share.

    Changed lines that no campaign reached are notes. All the campaigns make one SARIF run,
    since a file may have only twenty runs.
    """
    rules: dict[str, Json] = {}
    results: dict[str, Json] = {}
    name = ""
    for store in stores:
        summary, build = store.summary(), store.build()
        name = summary.name if summary else ""
        sources = SourceTree(build.source_root if build else None)
        for bug in filter(is_wanted, store.bugs()):
            if bug.status is BugStatus.OPEN and len(results) < _MOST_RESULTS:
                tags = rules.setdefault(_rule_id(bug), _rule(bug))["properties"]["tags"]
                tags += [tag for tag in _cwe_tags(bug) if tag not in tags]
                key = report_key(bug)
                if key not in results or (bug.fails_gate and results[key]["level"] != "error"):
                    results[key] = _result(bug, name, sources)
    missed = ChangeCoverage.merge([each for s in stores if (each := s.changed_lines())]).missed
    notes = list(map(_note, missed[: min(_MOST_NOTES, _MOST_RESULTS - len(results))]))
    driver = {
        "name": "Kraken",
        "semanticVersion": kraken_server.__version__,
        "rules": [*rules.values(), _MISSED_RULE] if notes else list(rules.values()),
    }
    run = {
        "tool": {"driver": driver},
        # Uploads of one category replace each other.
        "automationDetails": {"id": "kraken/" if stores[1:] else f"kraken/{name}/"},
        "results": [*results.values(), *notes],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return {"$schema": schema, "version": "2.1.0", "runs": [run]}


def _rule_id(bug: Bug) -> str:
    """Returns the id of a bug's rule, which includes its severity.

    SARIF gives severity to the rule, and an overflow that writes is worse than one that reads.
    """
    return f"{bug.kind}/{bug.severity}"


def _rule(bug: Bug) -> Json:
    return {
        "id": _rule_id(bug),
        "shortDescription": {"text": bug.kind},
        "fullDescription": {"text": f"Fuzzing found an input that ends in {bug.kind}."},
        "help": {"text": _HELP},
        "properties": {"tags": ["security", "fuzzing"], "security-severity": _SCORES[bug.severity]},
    }


def _cwe_tags(bug: Bug) -> list[str]:
    """Returns the bug's CWE as a tag, in the form that GitHub and CodeQL use."""
    return [f"external/cwe/{bug.cwe.lower()}"] if bug.cwe else []


def _result(bug: Bug, name: str, sources: SourceTree) -> Json:
    stack = [
        Location(function=frame.function, file=file, line=frame.line, column=frame.column)
        for frame in bug.frames
        if frame.line and (file := sources.relative(frame.file or ""))
    ]
    # A result must have a location, even if the target has no debug information.
    nowhere = Location(function="", file=os.path.basename(name) or "target", line=1, column=None)
    location = bug.location or next(iter(stack), nowhere)
    detail = f": {bug.detail}" if bug.detail else ""
    flaky = " It does not always recur." if bug.flaky else ""
    needs, how = bug.needs_text(), ""
    if needs:
        how = f" It {needs}." if bug.options else f" It happens {needs}."
        how += f" Command: `{shlex.join(bug.command)}`" if bug.command else ""
    if conversation := bug.conversation:
        how += f" {describe_messages(conversation)}"
    how += f" It was introduced in {bug.introduced_in}." if bug.introduced_in else ""
    how += f" {bug.baseline_reason}" if bug.baseline_reason else ""
    if bug.draft_calls is not None:
        how += " ".join([f" {DRAFT_NOTE}", *(f"`{each}`" for each in bug.main_draft_calls())])
    fingerprint = bug.fingerprint or bug.id
    result: Json = {
        "ruleId": _rule_id(bug),
        "level": "error" if bug.fails_gate and not bug.flaky else "warning",
        "message": _message(f"{bug.title}{detail} (bug {bug.id}).{flaky}{how}"),
        "locations": [{"physicalLocation": _physical(location)}],
        # GitHub reads only the first of these, and does not fill it in for its REST API.
        "partialFingerprints": {
            "primaryLocationLineHash": fingerprint,
            "krakenBug/v1": fingerprint,
        },
        "occurrenceCount": max(1, bug.count),
    }
    if bug.cwe:
        result["properties"] = {"tags": _cwe_tags(bug), "cwe": bug.cwe}
    if bug.baseline:
        result["baselineState"] = "unchanged" if bug.baseline is Standing.KNOWN else "new"
    if stack:
        steps = [
            {"location": {"physicalLocation": _physical(step), "message": _message(step.function)}}
            for step in reversed(stack)
        ]
        result["codeFlows"] = [{"threadFlows": [{"locations": steps}]}]
    return result


def _note(line: ChangedLine) -> Json:
    place = Location(function=line.function or "", file=line.file, line=line.line, column=None)
    fingerprint = fingerprint_of((line.file, line.line, line.text))
    return {
        "ruleId": _MISSED_RULE["id"],
        "level": "note",
        "message": _message(f"No input reached this changed line. {line.reason}"),
        "locations": [{"physicalLocation": _physical(place)}],
        "partialFingerprints": {"primaryLocationLineHash": fingerprint},
    }


def _physical(location: Location) -> Json:
    line, column = location.line, location.column or 1
    return {
        "artifactLocation": {"uri": quote(location.file.lstrip("/"))},
        "region": {
            "startLine": line,
            "startColumn": column,
            "endLine": line,
            "endColumn": column + 1,
        },
    }


def _message(text: str) -> Json:
    """Returns a SARIF message, escaping braces and brackets, which mark placeholders and links."""
    escapes = {"{": "{{", "}": "}}", "[": "\\[", "]": "\\]"}
    return {"text": text.translate(str.maketrans(escapes))}


def describe_messages(conversation: Conversation) -> str:
    """Returns a sentence that quotes the client's messages, as far as there is room."""
    sent = [turn for turn in conversation.turns if turn.sender is Sender.CLIENT]
    text = ", ".join(f"`{turn.text}`" for turn in sent)
    is_cut = len(text) > _LONGEST_MESSAGES or any(turn.is_cut for turn in sent)
    note = "... They are shortened here, and the bug's input has all of them." if is_cut else ""
    return f"The messages to {conversation.socket} are: {text[:_LONGEST_MESSAGES]}{note}"
