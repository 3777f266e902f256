"""`kraken init` drafts harnesses that find the bugs which are planted in three libraries."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.project.support import contents, copy_project, init, kinds, reasons
from tests.support import bugs_in, kraken, run, wait_for

PLANTED = {
    "rows": {"rows_lookup", "rows_mean", "rows_format", "rows_read_reference"},
    "pack": {"pack_expand", "pack_remove_duplicates", "pack_is_signed"},
    "calc": {"calc::Program::evaluate", "calc::Program::describe", "calc::count_brackets"},
}


def blamed(bug):
    return re.match(r"[\w:]+", bug["location"]["function"])[0]


@pytest.mark.parametrize("name", PLANTED)
def test_every_planted_bug_is_found_and_nothing_else(name):
    copy_project(name)
    result = init()
    assert "draft" in kinds(result).values()
    assert kraken("fuzz", "-o", "out", "-j", 1, "--seed", 1, "--execs", 100_000).returncode == 1
    bugs = bugs_in("out")
    assert {blamed(bug) for bug in bugs} == PLANTED[name]
    for bug in (each for each in bugs if each["draft_calls"] is not None):
        called = blamed(bug).rpartition("::")[2]
        assert f"{called}(" in bug["draft_calls"][-1]
    assert "A drafted harness has hit this." in kraken("bugs", "out").stdout
    assert "A drafted harness has hit this." in Path("out/kraken.sarif").read_text()

    before = contents(but=("bin", "out"))
    assert init()["targets"] == []
    assert contents(but=("bin", "out")) == before


HEADER = """
#include <stddef.h>
typedef struct note note;
note *note_parse(const char *text);
void note_free(note *note);
size_t note_length(const note *note);
int note_letter(const note *note, int index);
int note_check(const note *note);
int note_sum(const int *numbers, int count);
"""
SOURCE = """
#include <stdlib.h>
#include <string.h>
#include "note.h"
struct note { char *text; };
note *note_parse(const char *text) {
  if (strncmp(text, "note:", 5))
    return NULL;
  note *made = malloc(sizeof *made);
  made->text = strdup(text);
  return made;
}
void note_free(note *note) { free(note->text); free(note); }
size_t note_length(const note *note) { return strlen(note->text); }
int note_letter(const note *note, int index) {
  int letter = note->text[index];
  if (letter == 'x')
    return -1;
  return letter;
}
int note_check(const note *note) {
  if (strstr(note->text, "milk"))
    return note->text[-1];
  return 0;
}
int note_sum(const int *numbers, int count) { return count ? numbers[count - 1] : 0; }
"""
ADDED = """
int note_words(const note *note) {
  int words = 0;
  for (const char *at = note->text; *at; at++)
    words += *at == ' ';
  return words;
}
"""


def test_drafts_respect_preconditions_list_what_failed_and_grow_with_the_project():
    Path("note.h").write_text(HEADER)
    Path("note.c").write_text(SOURCE)
    Path("shopping.txt").write_text("note: buy milk")
    command = ["kraken", "init", "--build", "$CC -c note.c"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as first:
        wait_for(Path("fuzz/fuzz_note_parse.c").exists)
        first.kill()  # The draft has not been checked yet, so the next run must not keep it.
    result = init("--build", "$CC -c note.c")
    assert kinds(result) == {"fuzz_note_parse": "draft"}
    draft = Path("fuzz/fuzz_note_parse.c").read_text()
    assert "note_letter(note2, index)" in draft
    assert "heap-buffer-overflow" in reasons(result)["arbitrary arguments for note_letter"]
    assert "note_check" not in draft
    assert "crashes (heap-buffer-overflow) on shopping.txt" in reasons(result)["note_check"]
    assert Path("fuzz/bin/rejected/note_check.input").read_text() == "note: buy milk"
    assert "cannot supply its `const int *`" in reasons(result)["note_sum"]
    # A draft is ordinary source for libFuzzer.
    flags = ["-Wall", "-Werror", "-fsanitize=fuzzer,address", "-I.", "-o", "fuzz/bin/theirs"]
    run("clang", *flags, "fuzz/fuzz_note_parse.c", "note.c")
    run("fuzz/bin/theirs", "-seed=1", "-runs=20000", os.path.abspath("fuzz/seeds/fuzz_note_parse"))

    Path("note.h").write_text(HEADER + "int note_words(const note *note);")
    Path("note.c").write_text(SOURCE + ADDED)
    again = kraken("init", "--json")
    assert kinds(json.loads(again.stdout)) == {"fuzz_note_parse_2": "draft"}
    added = Path("fuzz/fuzz_note_parse_2.c").read_text()
    assert ("note_words(" in added, "note_letter(" in added) == (True, False)
    assert Path("fuzz/fuzz_note_parse.c").read_text() == draft
