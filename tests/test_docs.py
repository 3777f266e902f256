"""Runs what the manual shows."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT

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

    def run(*command):
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)

    assert run("bash", "-eo", "pipefail", "-c", block("api.md", "sh")).stdout.endswith(
        '"stopped"\n'
    )
    assert all(os.path.getsize(name) for name in ("reproducer", "kraken.sarif", "corpus.tar.gz"))
    assert " in " in run(sys.executable, "-c", block("api.md", "python")).stdout
    assert run("kraken", "start").stdout.endswith("config\n")
