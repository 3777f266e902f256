"""The parser, on reports that were captured from our own programs."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kraken_server.triage.kinds import RAW_FRAME, last_words, parse_sanitizer_report
from tests.triage.capture_reports import REPORTS

FILES = sorted(REPORTS.iterdir())
DETAILS = {
    "data-race": "read of size 4 races with an earlier write of size 4",
    "global-buffer-overflow": "READ of size 4",
    "heap-buffer-overflow": "WRITE of size 49",
    "heap-use-after-free": "READ of size 8",
    "invalid-shift-exponent": "shift exponent 32 is too large",
    "memory-leak": "leak of 9 byte(s) in 1 object(s)",
    "signed-integer-overflow": "signed integer overflow: 99999 * 99999",
    "stack-buffer-overflow": "WRITE of size 20",
    "stack-use-after-scope": "READ of size 1",
    "use-of-uninitialized-value": "",
}


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_captured_reports(path):
    kind = path.name.partition(".")[0]
    (finding,) = parse_sanitizer_report(path.read_bytes())
    assert finding.kind == kind
    assert finding.detail.startswith(DETAILS[kind])
    assert finding.writes == DETAILS[kind].startswith("WRITE")
    if kind == "memory-leak":
        assert [path for path, _ in finding.allocation[:2]] == [b"/build/target"] * 2
    if kind == "data-race":
        assert [stack[0][0] for stack in finding.threads] == [b"/build/target"] * 2


def test_an_address_that_is_printed_for_each_inlined_function_counts_once():
    report = (REPORTS / "memory-leak.clang-14.txt").read_bytes()
    doubled = RAW_FRAME.sub(lambda frame: frame[0] * 2, report)
    assert doubled != report
    assert parse_sanitizer_report(doubled) == parse_sanitizer_report(report)


@pytest.mark.parametrize("words", ["with", "due to"])
def test_each_wording_of_libcxxabi_gives_the_exception(words):
    said = f"terminating {words} uncaught exception of type std::range_error: row 9"
    assert last_words(f"reading\nlibc++abi: {said}\n".encode()) == said


def test_a_warning_is_no_finding():
    assert (
        parse_sanitizer_report(b"==1==WARNING: AddressSanitizer failed to allocate 0xff bytes\n")
        == []
    )


@st.composite
def damaged_reports(draw):
    report = draw(st.sampled_from(FILES)).read_bytes()
    start, end = (draw(st.integers(0, len(report))) for _ in range(2))
    return report[:start] + draw(st.binary()) + report[end:]


@given(st.binary() | damaged_reports())
def test_any_bytes_give_short_plain_text(report):
    findings = parse_sanitizer_report(report)
    for text in (last_words(report), *(f.kind + f.detail for f in findings)):
        assert len(text) < 2000
        assert json.loads(json.dumps(text).encode()) == text.encode().decode()
        assert not set(text) & set("\0\x1b\n")
