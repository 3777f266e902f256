"""Relative paths lead from the file or the command line that holds them."""

import json
import os
import shutil
from pathlib import Path

import pytest

from kraken_server.settings import PathKind, Settings, map_paths, paths_in
from kraken_server.store.campaign_reader import CampaignReader
from tests.daemon import problem
from tests.support import kraken, write_seeds

PROJECT = """
[campaigns.maze]
command = ["maze"]
seeds = ["seeds"]
dictionaries = ["words.dict"]
sanitized = ["twin"]
source_root = "."
cwd = "work"
writable = ["cache"]
execs = 100
"""


@pytest.fixture
def project(build, tmp_path):
    """The daemon runs in the folder above it, which has a `cache` too."""
    for name in ("cache", "project/cache", "project/work"):
        (tmp_path / name).mkdir(parents=True)
    folder = tmp_path / "project"
    for name in ("maze", "twin"):
        shutil.copy(build("maze.c"), folder / name)
    write_seeds(folder / "seeds", b"seed")
    (folder / "work/data").write_text("data")
    (folder / "words.dict").write_text('"word"\n')
    (folder / "kraken.toml").write_text(PROJECT)
    return folder


def started(server, folder, *words):
    """Returns the settings that the daemon has stored."""
    environment = os.environ | {"KRAKEN_URL": server.url, "KRAKEN_TOKEN": server.token}
    done = kraken("start", "--json", *words, env=environment, cwd=folder)
    assert done.returncode == 0, done.stderr
    answer = json.loads(done.stdout)
    (campaign,) = answer.get("items", [answer])
    with CampaignReader(server.folder / "campaigns" / campaign["id"]) as reader:
        return reader.settings()


def test_paths_lead_from_the_file_or_from_the_caller(server, project, tmp_path):
    names = ["maze", "seeds", "words.dict", "twin", "", "work", "cache"]
    settings = started(server, tmp_path, "--no-upload", "-f", "project/kraken.toml")
    assert paths_in(settings) == [str(project / name) for name in names]

    settings = started(server, project / "work", "-f", "../kraken.toml", "--name", "sent")
    assert settings.writable == [str(project / "cache")]
    assert sum("/uploads/sha256-" in path for path in paths_in(settings)) >= 5

    for way in ("--upload", "--no-upload"):
        options = [way, f"--name=flag{way}", "--execs", 100, "--writable", "cache"]
        settings = started(server, project, *options, "--", "./maze")
        assert settings.writable == [str(project / "cache")]

    body = {"command": [str(project / "maze")], "writable": ["cache"]}
    for route in ("/campaigns", "/builds"):
        refusal = problem(server.api.post(route, json=body), 422)
        assert "Give an absolute path" in refusal["fields"]["writable"]


def test_only_the_paths_that_were_given_are_mapped():
    settings = Settings(command=["a", "b"], writable=["c"], tokens=["d"])
    mapped = map_paths(settings, lambda path, kind: f"{kind.name}:{path}")
    assert mapped.given() == {
        "command": ["TARGET:a", "b"],
        "writable": ["WRITABLE:c"],
        "tokens": ["d"],
    }
    assert paths_in(settings, PathKind.WRITABLE) == ["c"]


def test_a_current_folder_that_is_not_utf8_is_named(build, out):
    (folder := Path(os.fsdecode(b"caf\xe9"))).mkdir()
    shutil.copy(build("maze.c"), folder)
    done = kraken("fuzz", "-o", out, "--execs", 100, "--", "./maze", cwd=folder)
    assert done.returncode == 2
    assert "caf\\xe9/maze is not valid UTF-8. Rename" in done.stderr
