"""Runs what the manual shows."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from kraken_server.cli.main import build_app
from tests.support import ROOT, TARGETS, bugs_in, run

EXAMPLES = ROOT / "examples"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BUDGET = "-j 1 --seed 1 --execs 500000"
BRIEF = "-j 1 --seed 1 --execs 10000"


def blocks(path, language):
    return re.findall(f"```{language}\n(.*?)```", path.read_text(), re.DOTALL)


def block(page, language):
    return blocks(ROOT / "docs" / page, language)[0]


def test_the_api_guide(serve):
    sources = [EXAMPLES / "config.c", EXAMPLES / "fuzz_config.c"]
    flags = ["-O1", "-fsanitize=fuzzer,address", "-o", "fuzz_config"]
    subprocess.run(["kraken-cc", *sources, *flags], check=True)
    shutil.copytree(EXAMPLES / "seeds", "seeds")
    Path("kraken.toml").write_text(block("api.md", "toml"))
    server = serve("--allow-path", "seeds")
    environment = os.environ | {"KRAKEN_URL": server.url, "KRAKEN_TOKEN": server.token}

    def shown(*command):
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)

    assert shown("bash", "-eo", "pipefail", "-c", block("api.md", "sh")).stdout.endswith(
        '"stopped"\n'
    )
    assert all(os.path.getsize(name) for name in ("reproducer", "kraken.sarif", "corpus.tar.gz"))
    assert " in " in shown(sys.executable, "-c", block("api.md", "python")).stdout
    assert shown("kraken", "start").stdout.endswith("config\n")


def test_the_guides_to_continuous_fuzzing_and_ci(server):
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    run("git", "init")
    run(
        "git", "-c", "user.name=ci", "-c", "user.email=ci", "commit", "--allow-empty", "-m", "First"
    )
    run("git", "update-ref", "refs/remotes/origin/main", "HEAD")
    variables = {"KRAKEN_URL": server.url, "KRAKEN_TOKEN": server.token, "TIME": "12s"}
    pushed = run("bash", "-ec", block("continuous.md", "sh"), **variables)
    assert "default/fuzz_config" in pushed.stdout
    path = f"/campaigns/{server.all('/campaigns')[0]['id']}"
    server.wait_until(path, lambda campaign: campaign["bugs"])
    server.api.post(f"{path}/stop")
    # Whether it finds a bug that the daemon has not is up to chance.
    run("bash", "-ec", f"{block('ci.md', 'sh').strip()} || [ $? = 1 ]", **variables)
    assert '"unchanged"' in Path("findings/kraken.sarif").read_text()


def test_the_tutorial(tmp_path):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    script = "".join(blocks(ROOT / "docs/tutorial.md", "sh")).replace("cp -r", "cp -rL")
    script = script.replace("/tmp/tutorial", "copy")
    shown = run("bash", "-eo", "pipefail", "-c", re.sub(r"--duration \w+", BUDGET, script)).stdout
    for words in ("config.c:95 in read_product", "It still crashes.", "read_product  [fixed]"):
        assert words in shown
    assert "*product %= factor;" in shown.partition("[fixed]")[2]


@pytest.fixture
def project():
    """The files that the pages' examples name."""
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    Path("parser.c").write_text(Path("config.c").read_text() + Path("fuzz_config.c").read_text())
    Path("harness.c").touch()
    Path("parser.dict").write_text('"product"\n')
    Path("configure").write_text(
        f'printf "tool:\\n\\t$CC {TARGETS}/ladder_main.c -o tool" >Makefile'
    )
    os.chmod("configure", 0o755)
    for name in ("corpus", "other_corpus", "afl-out/default/queue"):
        shutil.copytree("seeds", name)


def follow(script, **variables):
    """Runs it line by line, within a budget, and returns what each line printed."""
    shown = []
    for line in filter(
        None, re.sub(r"(^| +)#.*| --duration \w+", "", script, flags=re.M).split("\n")
    ):
        line = re.sub(r"^kraken (fuzz|start)", rf"\g<0> {BRIEF}", line)
        line = re.sub(r"\b(ID|3fa9)\b", lambda _: bugs_in("out")[0]["id"], line)
        done = subprocess.run(
            ["bash", "-c", line],
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        may_find_bugs = line.startswith(("kraken fuzz", "kraken repro", "kraken watch"))
        assert done.returncode in ((0, 1) if may_find_bugs else (0,)), f"{line}\n{done.stderr}"
        shown.append(done.stdout + done.stderr)
    return shown


def test_the_readme_starts_from_a_checkout():
    shutil.copytree(TARGETS / "projects" / "pack", ".", dirs_exist_ok=True)
    table, _, bugs, coverage = follow(blocks(ROOT / "README.md", "sh")[0])
    assert "fuzz_pack_load_file" in table
    assert "in pack_is_signed" in bugs
    assert "src/pack.c" in coverage


@pytest.mark.usefixtures("project")
def test_the_readme_and_the_pages_that_go_on_from_it(server, build):
    _, _, _, fuzzing, serving = blocks(ROOT / "README.md", "sh")
    *_, table, report, coverage = follow(fuzzing)
    assert bugs_in("out")[0]["title"] in table
    assert "parser.c" in report
    assert "parser.c" in coverage

    # The daemon is on a port of its own.
    talking = serving.partition("sleep 3\n")[2]
    assert "finished" in follow(talking, KRAKEN_URL=server.url, KRAKEN_TOKEN=server.token)[-1]

    shutil.copy(build("ladder_main.c"), "my_fixed_build")
    follow(block("bugs.md", "sh"))
    assert bugs_in("out")[0]["status"] == "ignored"
    assert '"2.1.0"' in Path("kraken.sarif").read_text()

    follow("".join(blocks(ROOT / "docs/coverage.md", "sh")))
    assert Path("html/index.html").exists()
    assert os.listdir("small")
    assert "parser.c:95" in follow(block("plateaus.md", "sh"))[3]


@pytest.mark.usefixtures("project")
@pytest.mark.parametrize(
    ("page", "preparation"),
    [
        ("bugs.md", "true"),
        ("from-libfuzzer.md", "clang -g -fsanitize=fuzzer parser.c -o fuzz_parser"),
        ("from-afl.md", f"afl-clang-fast {TARGETS}/ladder_main.c -o built_with_afl_cc"),
    ],
    ids=["twins", "libfuzzer", "afl"],
)
def test_the_other_ways_to_start_a_campaign(page, preparation):
    (script,) = (each for each in blocks(ROOT / "docs" / page, "sh") if "kraken fuzz" in each)
    follow(f"{preparation}\n{script}")
    assert os.listdir("out/corpus")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_that_a_page_shows_has_those_options(page):
    commands = typer.main.get_command(build_app()).commands
    text = "".join(blocks(page, "(?:sh|console|yaml)")).replace("\\\n", "")
    spans = re.findall(r"`(kraken [^`]+)`", page.read_text())
    for name, rest in re.findall(
        r"(?<![\w/-])kraken ([a-z]+)([^\n#|&']*)", "\n".join([text, *spans])
    ):
        known = {flag for each in commands[name].params for flag in each.opts + each.secondary_opts}
        assert set(re.findall(r" (-[\w-]+)", f"{rest} ".partition(" -- ")[0])) <= known | {"--help"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_and_path_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [
            re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
        ]
    for path in re.findall(
        r"`((?:kraken_server|llvm_pass|tests|docker)/[\w/.]*)`", page.read_text()
    ):
        assert (ROOT / path).exists()
