"""Lints the GitHub Action and the GitLab template, and runs their steps."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support import ROOT, run

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
GITLAB = yaml.safe_load((ROOT / "examples/ci/gitlab.yml").read_text())
BUILD = 'mkdir -p out && "$CC" -O1 -fsanitize=fuzzer src/records.c -o out/records'
OPTIONS = "-i seeds -j 1 --seed 1 --execs 3000"


def gitlab_script(job):
    return "\n".join(GITLAB[".kraken"]["before_script"] + GITLAB[job]["script"])


@pytest.mark.skipif(not shutil.which("actionlint"), reason="Install actionlint, or micromamba.")
def test_actionlint_finds_nothing():
    """It reads only workflows, so the action's steps and GitLab's scripts are put into one."""
    (folder := Path(".github/workflows")).mkdir(parents=True)
    run("git", "init")
    shutil.copy(ROOT / "action.yml", ".")
    example = (ROOT / "examples/ci/github.yml").read_text()
    (folder / "example.yml").write_text(example.replace("your-organisation/kraken@main", "./"))
    scripts = [{"run": gitlab_script(job)} for job in ("kraken-main", "kraken-merge-request")]
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-24.04", "steps": ACTION["runs"]["steps"] + scripts}
    workflow = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"fuzz": job}}
    (folder / "steps.yml").write_text(yaml.safe_dump(workflow))
    run("actionlint")
    (folder / "steps.yml").write_text(yaml.safe_dump(workflow).replace("inputs.url", "inputs.link"))
    assert subprocess.run(["actionlint"], capture_output=True).returncode == 1


def github(base, url="", token=""):
    given = {"build": BUILD, "options": OPTIONS, "url": url, "token": token}
    values = {f"inputs.{name}": each.get("default") for name, each in ACTION["inputs"].items()}
    values |= {f"inputs.{name}": value for name, value in given.items()}
    values["github.workspace"] = os.getcwd()
    runner = {"GITHUB_BASE_REF": base, "GITHUB_SHA": "abc", "GITHUB_STEP_SUMMARY": "summary.md"}
    for step in (each for each in ACTION["runs"]["steps"] if "run" in each):
        own = {
            name: re.sub(r"\$\{\{ (\S+) }}", lambda match: values[match[1]], text)
            for name, text in step.get("env", {}).items()
        }
        if (done := shell(step["run"], runner | own)).returncode:
            break
    assert Path("summary.md").read_text().startswith("## Kraken"), done.stderr
    return done


def gitlab(base, url="", token=""):
    given = {"KRAKEN_BUILD": BUILD, "KRAKEN_OPTIONS": OPTIONS}
    given |= {"KRAKEN_URL": url, "KRAKEN_TOKEN": token}
    runner = {"CI_COMMIT_SHA": "abc", "CI_MERGE_REQUEST_DIFF_BASE_SHA": base}
    job = "kraken-merge-request" if base else "kraken-main"
    done = shell(gitlab_script(job), GITLAB["variables"] | given | runner)
    if done.returncode == GITLAB[job].get("allow_failure", {}).get("exit_codes"):
        done.returncode = 0
    return done


def shell(script, variables):
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


@pytest.mark.parametrize("job", [github, gitlab])
def test_a_fork_without_a_token_is_judged_against_the_cached_main_branch(project, job):
    project.add("if (value == 12)\n    abort();")
    project.commit()
    project.git("update-ref", "refs/remotes/origin/main", "HEAD")
    done = job("main")
    assert (done.returncode, "no baseline" in done.stdout) == (1, True)
    assert (job("").returncode, os.path.isdir("kraken-main/records")) == (0, True)

    for change, status in (("sink += 5;", 0), ("if (size == 3)\n    abort();", 1)):
        shutil.rmtree("kraken-results")
        project.add(change, before="if (size > LONGEST_NAME)")
        project.commit()
        done = job("main", url="http://127.0.0.1:1")
        assert (done.returncode, "changed lines were reached" in done.stdout) == (status, True)
    assert "## Kraken failed" in Path("kraken-results/kraken.md").read_text()
    assert "abort in read_name" in Path("kraken-results/kraken.sarif").read_text()
