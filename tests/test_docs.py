"""Runs what the manual shows."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT, run

EXAMPLES = ROOT / "examples"


def block(page, language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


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
    variables = {"KRAKEN_URL": server.url, "KRAKEN_TOKEN": server.token, "TIME": "8s"}
    pushed = run("bash", "-ec", block("continuous.md", "sh"), **variables)
    assert "default/fuzz_config" in pushed.stdout
    path = f"/campaigns/{server.all('/campaigns')[0]['id']}"
    server.wait_until(path, lambda campaign: campaign["bugs"])
    server.api.post(f"{path}/stop")
    # Whether it finds a bug that the daemon has not is up to chance.
    run("bash", "-ec", f"{block('ci.md', 'sh').strip()} || [ $? = 1 ]", **variables)
    assert '"unchanged"' in Path("findings/kraken.sarif").read_text()
