"""Helpers for the tests of `kraken init`."""

import json
import shutil
import tomllib
from pathlib import Path

from tests.support import TARGETS, kraken

PROJECTS = TARGETS / "projects"

# A library with one small function, which needs no search for drafts.
LIBRARY = """
#include <string.h>
#include <zlib.h>
int tiny_check(const char *text) { return !strcmp(text, "tiny") && zlibVersion(); }
"""
HARNESS = """
#include <stddef.h>
#include <string.h>
int tiny_check(const char *text);
int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  char text[16] = {0};
  memcpy(text, data, size < 15 ? size : 15);
  return tiny_check(text) - 1 > 0;
}
"""
TOOL = """
#include <stdio.h>
int tiny_check(const char *text);
int main(void) {
  char text[16] = {0};
  for (int i = 0, c; i < 15 && (c = getchar()) > ' '; i++) text[i] = c;
  return !tiny_check(text);
}
"""
MAKEFILE = """
tool: tool.o libtiny.a
\t$(CC) -o $@ $^ -lz
libtiny.a: tiny.o
\tar rcs $@ $^
"""


def write_tiny(**files):
    """Writes a project in the current folder. In a file's name, two underscores stand for a dot."""
    files = {"tiny__c": LIBRARY, "tool__c": TOOL, "fuzz_tiny__c": HARNESS} | files
    for name, text in files.items():
        Path(name.replace("__", ".")).write_text(text)


def copy_project(name):
    shutil.copytree(PROJECTS / name, ".", dirs_exist_ok=True)


def init(*options, **how):
    done = kraken("init", "--json", *options, **how)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def kinds(result):
    return {each["name"]: each["kind"] for each in result["targets"]}


def reasons(result):
    return {each["subject"]: each["reason"] for each in result["skipped"]}


def campaigns():
    return tomllib.loads(Path("kraken.toml").read_text())["campaigns"]


def contents(but=("bin",)):
    files = (path for path in Path().rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if not set(path.parts) & set(but)}
