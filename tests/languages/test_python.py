"""Atheris scripts run unchanged, and their exceptions, hangs and native crashes are bugs."""

import ast
import builtins
import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from kraken_server.python_target.probes import COUNT, WATCH, Probes
from kraken_server.settings import Settings, map_paths
from tests.languages.support import (
    SOURCES,
    by_title,
    check_the_next_build,
    fix_one_bug_and_add_another,
    report_of,
)
from tests.support import codes, fuzz, kraken, run, titles, write_seeds
from tests.test_docs import block, follow

NAME = "uncaught-PermissionError in records.Reader.read_name"
DOCUMENT = "uncaught-JSONDecodeError in records.Reader.read_document"
PLANTED = {NAME, DOCUMENT, "uncaught-IndexError in numbers.read"}


@pytest.fixture(autouse=True)
def _in_project(_in_scratch_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SOURCES / "python", tmp_path / "my prøject"))


def script(body, setup="test"):
    Path("fuzz.py").write_text(
        f"import atheris, sys\n{body}\natheris.Setup(sys.argv, {setup})\natheris.Fuzz()\n"
    )
    return ["fuzz.py"]


def test_the_guide_and_then_an_edit():
    _, listed, coverage = follow(block("from-atheris.md", "sh"))
    bugs = by_title("out")
    assert set(bugs) == PLANTED
    assert "the name is reserved" in listed
    assert bugs[NAME]["location"]["file"] == "records/__init__.py"
    assert "Traceback (most recent call last):" in report_of("out", bugs[DOCUMENT])
    assert kraken("repro", "out", bugs[NAME]["id"]).returncode == 1
    own = kraken("repro", "out", bugs[NAME]["id"], "--", sys.executable, "fuzz_parser.py")
    assert (own.returncode, NAME in own.stdout + own.stderr) == (1, True)

    assert "records/numbers.py" in coverage
    lines = json.loads(kraken("cover", "out", "records/__init__.py", "--json").stdout)["lines"]
    inputs = {each["text"].strip(): each["inputs"] for each in lines}
    assert (inputs["import json"], inputs["return 1"]) == (None, 0)
    assert inputs["reader.read_name()"] > inputs["numbers.read(data[4:])"] > 0

    fix_one_bug_and_add_another(Path("records/__init__.py"), "pass")
    new = "uncaught-AssertionError in records.read"
    check_the_next_build("out", sys.executable, NAME, new, arguments=["fuzz_parser.py"])


def test_a_fix_in_a_module_that_is_imported_late_closes_its_bug(out):
    fuzz(out, sys.executable, arguments=["fuzz_parser.py"])
    Path("records/numbers.py").write_text("def read(data):\n    return 0\n")
    fuzz(out, sys.executable, arguments=["fuzz_parser.py"], runs=100)
    assert by_title(out)["uncaught-IndexError in numbers.read"]["status"] == "fixed"


def test_a_campaign_has_its_scripts_name_and_a_diff_in_python_is_not_counted(out):
    Path("change.diff").write_text("--- /dev/null\n+++ b/new.py\n@@ -0,0 +1 @@\n+pass\n")
    Path("new.py").write_text("pass\n")
    options = ["--diff", "change.diff", "--require-changed", 100, "--execs", 1, "--json"]
    done = kraken("fuzz", "-o", out, *options, "--", sys.executable, "fuzz_parser.py")
    assert json.loads(done.stdout)["name"] == "fuzz_parser.py"
    assert "counts only C and C++, and not new.py" in done.stderr


def test_types_recursion_and_hangs_are_told_apart(out):
    body = """
def down(n):
    return up(n + 1)
def up(n):
    return down(n + 1)
def spin():
    while True:
        sorted(range(9))
def test(data):
    if data == b"deep":
        down(0)
    if data == b"spin":
        spin()
    if data in (b"k", b"i"):
        {b"k": {}, b"i": []}[data][0]
"""
    seeds = write_seeds(Path("seeds"), b"", b"deep", b"spin", b"k", b"i")
    options = ["-i", seeds, "--timeout", "0.2s"]
    summary = fuzz(out, sys.executable, *options, arguments=script(body), runs=20)
    assert titles(out) == [
        "stack-overflow in fuzz.down, fuzz.up",
        "timeout in fuzz.spin",
        "uncaught-IndexError in fuzz.test",
        "uncaught-KeyError in fuzz.test",
    ]
    assert "uninstrumented-code" in codes(summary)


def test_a_thread_that_the_script_has_started_hangs_no_run(out):
    body = """
import threading, time
def tick():
    while True:
        time.sleep(0.001)
threading.Thread(target=tick, daemon=True).start()
def test(data):
    return data == b"anything"
"""
    summary = fuzz(out, sys.executable, arguments=script(body), runs=1000)
    assert (summary["bugs"], "threads-before-fork" in codes(summary)) == (0, True)


def test_a_long_chain_of_elifs_is_instrumented(out):
    chain = "".join(f"    elif data == b'{n}':\n        pass\n" for n in range(600))
    body = f"def test(data):\n    if not data:\n        pass\n{chain}"
    assert fuzz(out, sys.executable, arguments=script(body), runs=500)["edges"] > 600
    assert json.loads(kraken("cover", out, "--json").stdout)["total"]["lines_total"] > 1200


@pytest.mark.parametrize(
    ("words", "cwd", "mapped"),
    [
        ("python3.12 -u fuzz.py a.py", None, "/python3.12 -u /fuzz.py a.py"),
        ("python -m fuzz a.py", None, "/python -m fuzz a.py"),
        ("python @@.py", None, "/python @@.py"),
        ("python fuzz.py", "folder", "/python fuzz.py"),
        ("linter a.py", None, "/linter a.py"),
    ],
)
def test_only_the_script_among_the_arguments_is_a_path(words, cwd, mapped):
    settings = map_paths(Settings(command=words.split(), cwd=cwd), lambda path, _: f"/{path}")
    assert settings.command == mapped.split()


def test_a_custom_mutator_and_code_that_was_loaded_earlier(out):
    body = """
import records, zlib
def mutate(data, capacity, seed):
    try:
        data = zlib.decompress(data)
    except zlib.error:
        data = b"hello"
    return zlib.compress(atheris.Mutate(data, 32), 0)
def test(data):
    try:
        plain = zlib.decompress(data)
    except zlib.error:
        return
    records.Reader(plain).read_name()
atheris.instrument_all()
"""
    arguments = script(body, "test, custom_mutator=mutate")
    fuzz(out, sys.executable, "--until-bug", arguments=arguments, runs=300_000)
    assert titles(out) == [NAME]


def test_a_crash_in_a_sanitized_extension_has_both_stacks(out):
    flags = ["-O1", "-fsanitize=address", "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}"]
    run("kraken-cc", *flags, "native_records.c", "-o", "native_records.so")
    done = kraken("fuzz", "-o", out, "--", sys.executable, "fuzz_extension.py")
    assert done.returncode == 2
    assert "LD_PRELOAD=$(clang" in done.stderr

    runtime = run("clang", "-print-file-name=libclang_rt.asan-x86_64.so").stdout.strip()
    options = ["--env", f"LD_PRELOAD={runtime}", "--until-bug"]
    fuzz(out, sys.executable, *options, arguments=["fuzz_extension.py"])
    ((title, bug),) = by_title(out).items()
    assert title == "heap-buffer-overflow in read_record"
    names = [frame["function"] for frame in bug["frames"]]
    assert names[:2] == ["read_record", "fuzz_extension.call_extension"]
    files = json.loads(kraken("cover", out, "--json").stdout)["files"]
    assert {each["file"] for each in files if each["lines"]} == {
        "fuzz_extension.py",
        "native_records.c",
    }


def test_a_daemon_runs_it_by_its_paths_and_push_says_so(serve, monkeypatch):
    server = serve(
        *(w for path in (Path.cwd(), sys.prefix, sys.base_prefix) for w in ("--allow-path", path))
    )
    monkeypatch.setenv("KRAKEN_URL", server.url)
    monkeypatch.setenv("KRAKEN_TOKEN", server.token)
    command = ["--", sys.executable, "fuzz_parser.py"]
    done = kraken("push", *command, fresh=True)
    assert done.returncode == 2
    assert "kraken start --no-upload" in " ".join(done.stderr.split())

    started = run("kraken", "start", "--no-upload", "--json", "-j", "1", *command).stdout
    path = f"/campaigns/{json.loads(started)['id']}"
    server.wait_until(path, lambda campaign: campaign["bugs"] == len(PLANTED))
    server.api.post(f"{path}/stop")
    assert {bug["title"] for bug in server.all(f"{path}/bugs")} == PLANTED
    bug = server.all(f"{path}/bugs")[0]
    bundle = server.api.get(f"{path}/bugs/{bug['id']}/bundle").raise_for_status().content
    subprocess.run(["tar", "xz"], input=bundle, check=True)
    replayed = subprocess.run([f"bug-{bug['id']}/run.sh"], capture_output=True, text=True)
    assert bug["kind"].removeprefix("uncaught-") in replayed.stdout + replayed.stderr
    mapped = server.api.get(f"{path}/map").json()["items"]
    assert "records.read" in [row[0] for file in mapped for row in file["functions"]]


@pytest.mark.parametrize(
    ("arguments", "text", "message"),
    [
        ([], "", "is given no script"),
        (["-I", "fuzz.py"], "", "Python ignores PYTHONPATH"),
        (["fuzz.py"], "print()", "ended before it called atheris.Fuzz()"),
        (["fuzz.py"], "import atheris, missing", "cannot find the module 'missing'"),
    ],
)
def test_a_command_that_cannot_be_fuzzed_is_told_why(out, arguments, text, message):
    Path("fuzz.py").write_text(text)
    done = kraken("fuzz", "-o", out, "--", sys.executable, *arguments)
    assert done.returncode == 2
    assert message in " ".join(done.stderr.split())


def test_probes_do_not_change_what_a_large_module_does(monkeypatch):
    """The module is the standard library's `ast`, which is made to print its own source."""
    source, counted = Path(ast.__file__).read_bytes(), set()
    monkeypatch.setattr(builtins, COUNT, lambda edge: counted.add(edge) or edge, raising=False)
    monkeypatch.setattr(builtins, WATCH, lambda value, _: value, raising=False)
    probes, module = Probes(source, ast.__file__), {"__name__": "probed"}
    probes.place(0, 0)
    exec(compile(probes.tree, ast.__file__, "exec"), module)
    tree = ast.parse(source)
    assert module["unparse"](tree) == ast.unparse(tree)
    assert module["dump"](tree) == ast.dump(tree)
    assert module["dump"].__doc__ == ast.dump.__doc__
    assert len(counted) > 300
