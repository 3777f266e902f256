"""Each option in T.options takes effect as it is written, or a notice says why it does not."""

import shutil
from pathlib import Path

import pytest

from kraken_server.settings import Settings
from kraken_server.target.oss_fuzz import oss_fuzz_files_of, with_oss_fuzz_files
from tests.support import codes, fuzz, titles, write_seeds

CLEAN = """[libfuzzer]
max_len = 64
timeout = 25
dict = words.dict
detect_leaks = 0
[asan]
redzone = 32
[env]
COLOUR = a#b
"""
SAME = {
    "CR": CLEAN.replace("\n", "\r").encode(),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "remarks": CLEAN.replace("\n", " # why\n; and how\n").encode(),
    "other remarks": CLEAN.replace("\n", "\t; why\n// and how\n").encode(),
    "indents": "".join(" " * n + line for n, line in enumerate(CLEAN.splitlines(True))).encode(),
    "twice": CLEAN.encode("utf-8-sig") * 2,
    "case": CLEAN.replace("[libfuzzer]", "[ LibFuzzer ]").replace("max_len", "MAX_LEN").encode(),
    "two cases": CLEAN.replace("timeout", "[LIBFUZZER]\ntimeout").encode(),
    "as flags": CLEAN.replace("max_len = ", "-max_len=").encode(),
    "quotes": CLEAN.replace("words.dict", '"words.dict"').replace("a#b", "'a#b'").encode(),
    "False": CLEAN.replace("= 0", "= False").encode(),
    "no": CLEAN.replace("detect_leaks = 0\n[asan]", "[asan]\ndetect_leaks = no").encode(),
}


def read(text, **given):
    """The settings, and all that the notices say."""
    Path("t.options").write_bytes(text if isinstance(text, bytes) else text.encode())
    settings, notices = with_oss_fuzz_files(Settings(command=["./t"], **given))
    assert all(notice.code == "options" and notice.remedy for notice in notices)
    return settings, " ".join(f"{notice.message} {notice.remedy}" for notice in notices)


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_reads_as_a_clean_one(name):
    Path("words.dict").touch()
    settings, said = read(SAME[name])
    assert said == ""
    assert (settings.max_len, settings.timeout_s, settings.leaks) == (64, 25, False)
    assert settings.dictionaries == ["./words.dict"]
    assert settings.environment == {"COLOUR": "a#b", "ASAN_OPTIONS": "redzone=32"}
    assert "words.dict" in oss_fuzz_files_of("./t")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[libfuzer]\nmax_len = 9", ["max_len", "[libfuzer]", "Did you mean libfuzzer?"]),
        ("[DEFAULT]\nmax_len = 9", ["max_len", "[DEFAULT]"]),
        ("max_len = 9\n[libfuzzer]", ["max_len", "no [section]"]),
        ("[libfuzzer] max_len = 9", ["max_len", "a line of its own"]),
        ("[libfuzzer]\nmax_len 9", ["line 2 (max_len 9)"]),
        ("[libfuzzer]\n= 9", ["line 2 (= 9)"]),
        ("[libfuzzer]\nmaxlen = 9", ["maxlen = 9", "Did you mean max_len?"]),
        ("[libfuzzer]\nclose_fd_mask = 3", ["close_fd_mask = 3", "no need"]),
        ("[libfuzzer]\nmax_len = 4k", ["max_len = 4k", "whole number"]),
        ("[libfuzzer]\ntimeout = -1", ["timeout = -1", "whole number"]),
        ("[libfuzzer]\ntimeout = 0", ["timeout = 0", "stays at 1 second"]),
        ("[libfuzzer]\nrss_limit_mb = 1", ["rss_limit_mb = 1", "too small"]),
        ("[libfuzzer]\ndetect_leaks = never", ["detect_leaks = never", "must be 0, 1"]),
        ("[libfuzzer]\ndict = gone.dict", ["gone.dict", "no such file"]),
        ("[env]\nA B = 1", ["A B", "letters"]),
        ("[env]\nTMPDIR = /tmp", ["TMPDIR"]),
        ("[asan]\nredzone =", ["redzone", "name = value"]),
        ("# caf\xe9\n[libfuzzer]\nmax_len = 9".encode("latin-1"), ["Save it as UTF-8"]),
    ],
)
def test_what_is_ignored_is_named(text, words):
    settings, said = read(text)
    assert settings.is_like(Settings(command=["./t"]))
    assert [word for word in words if word not in said] == []


@pytest.mark.parametrize(
    ("lines", "given", "field", "value", "words"),
    [
        ("max_len = 4000000", {}, "max_len", 1 << 20, "max_len can be at most 1 MiB"),
        ("timeout = 9999", {}, "timeout_s", 3600, "timeout can be at most 3,600"),
        ("max_len = 8\nmax_len = 9", {}, "max_len", 9, "an earlier value of max_len"),
        ("a title\nmax_len = 9", {}, "max_len", 9, "line 2 (a title)"),
        ("max_len = 9", {"max_len": 5}, "max_len", 5, "(--max-len) overrides"),
        ("rss_limit_mb = 0", {"memory_bytes": 1 << 30}, "memory_bytes", 1 << 30, "(--memory) over"),
        ("rss_limit_mb = 64", {"memory_bytes": 2 << 30}, "memory_bytes", 64 << 20, "the default"),
        ("detect_leaks = 1", {"leaks": False}, "leaks", False, "(--no-leaks) overrides"),
        ("detect_leaks = 1\n[lsan]\ndetect_leaks = 0", {}, "leaks", False, "another section"),
    ],
)
def test_what_is_changed_is_named(lines, given, field, value, words):
    settings, said = read(f"[libfuzzer]\n{lines}", **given)
    assert getattr(settings, field) == value
    assert words in said


def test_the_sources_of_a_sanitizers_options_are_joined():
    text = (
        "[asan]\nb = 2\nc = x:y\n[env]\nASAN_OPTIONS = a=5:b=2\nKEY = k\n[tsan]\nhistory_size = 7"
    )
    settings, said = read(text, environment={"ASAN_OPTIONS": "a=4:d=3", "KEY": "secret"})
    assert settings.environment == {
        "ASAN_OPTIONS": 'a=5:b=2:c="x:y":a=4:d=3',
        "TSAN_OPTIONS": "history_size=7",
        "KEY": "secret",
    }
    assert "a = 5, because your own ASAN_OPTIONS overrides" in said
    assert "KEY, because your own setting" in said
    assert "secret" not in said


def test_sanitizer_options_that_kraken_overrides_are_named():
    text = "[asan]\nhalt_on_error = 0\nabort_on_error = true"
    _, said = read(text, environment={"UBSAN_OPTIONS": "exitcode=0"})
    assert "t.options: Kraken does not use halt_on_error = 0, because it sets" in said
    assert "UBSAN_OPTIONS: Kraken does not use exitcode" in said
    assert "abort_on_error" not in said


def test_a_twins_own_options_are_named_if_they_differ():
    Path("same.options").write_text("[libfuzzer]\nmax_len=9")
    Path("other.options").write_text("[libfuzzer]\nmax_len=8")
    _, said = read("[libfuzzer]\nmax_len = 9", sanitized=["same", "other", "none"])
    assert (said.count("Kraken does not use"), said.startswith("other.options")) == (1, True)


def test_the_options_reach_a_sanitized_target(build, out, tmp_path):
    shutil.copy(build("tolerated.cpp", "-fsanitize=address"), "t")
    text = "[libfuzzer]\nrss_limit_mb = 0\n[asan]\nallocator_may_return_null = False\nred_zone = 32"
    assert read(text)[0].memory_bytes == 2**63 - 1
    summary = fuzz(out, "./t", "-i", write_seeds(tmp_path / "seeds", b"H", b"."), runs=1)
    assert [title.split(" in ")[1] for title in titles(out)] == ["ask_for_too_much"]
    assert codes(summary).count("options") == 1
    assert "red_zone = 32, because the target's sanitizer has no" in str(summary["warnings"])
