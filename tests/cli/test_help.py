import re

import typer

from kraken_server.cli.main import build_app
from tests.support import kraken


def test_the_help_starts_with_five_commands_and_lists_all():
    listed = re.findall(r"^  ([a-z]+)  ", kraken("--help").stdout, re.MULTILINE)
    assert listed[:5] == ["init", "fuzz", "bugs", "repro", "cover"]
    assert sorted(listed) == sorted(typer.main.get_command(build_app()).commands)


def test_the_help_of_fuzz_starts_with_five_options_and_lists_all():
    shown = kraken("fuzz", "--help").stdout
    listed = re.findall(r"^  (?:-\w, )?(--[\w-]+)", shown, re.MULTILINE)
    assert listed[:5] == ["--output", "--seeds", "--dictionary", "--duration", "--max-cores"]
    options = typer.main.get_command(build_app()).commands["fuzz"].params
    flags = [flag for each in options for flag in each.opts if flag.startswith("--")]
    assert sorted(listed) == sorted([*flags, "--help"])
