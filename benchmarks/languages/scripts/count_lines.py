"""count_lines.py PACKAGE FOLDER...: prints how many of a package's lines the inputs run."""

import contextlib
import importlib
import os
import sys
import types
from pathlib import Path

import coverage

package, *folders = sys.argv[1:]
# The code is measured as it is, without either fuzzer's instrumentation.
sys.modules["atheris"] = types.SimpleNamespace(instrument_imports=contextlib.nullcontext)
harness = importlib.import_module(f"fuzz_{package}")
home = os.path.dirname(sys.modules[package].__file__)
harness.test_one_input(b"")  # Whatever it imports late is loaded before the count begins.
counter = coverage.Coverage(data_file=None, include=[f"{home}/*"])
with counter.collect():
    for folder in folders:
        for path in Path(folder).glob("[!.]*"):
            harness.test_one_input(path.read_bytes())
data = counter.get_data()
print(sum(len(data.lines(file)) for file in data.measured_files()))
