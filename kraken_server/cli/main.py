"""The entry point of `kraken`. Each command loads its heavy libraries only when it runs."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import kraken_server
from kraken_server.cli.help import GroupedCommand
from kraken_server.cli.output import LogFormatter, complain, show
from kraken_server.errors import KrakenError
from kraken_server.util.text import one_line

COULD_NOT_RUN = 2

# These are the commands, in the groups of the help, each with its module and function in `cli`.
_GROUPS = {
    "Commands to start with": {
        "init": ("init", "init"),
        "fuzz": ("fuzz", "fuzz"),
        "bugs": ("bugs", "bugs"),
        "repro": ("repro", "repro"),
        "cover": ("cover", "cover"),
    },
    "More commands for one machine": {
        "build": ("init", "build"),
        "mark": ("mark", "mark"),
        "try": ("trials", "try_command"),
        "cmin": ("cmin", "cmin"),
        "doctor": ("doctor", "doctor"),
    },
    "Campaigns on a daemon": {
        "start": ("push", "start"),
        "push": ("push", "push"),
        "list": ("remote", "list_campaigns"),
        "status": ("remote", "status"),
        "watch": ("remote", "watch"),
        "trend": ("remote", "trend"),
        "pause": ("manage", "pause"),
        "resume": ("manage", "resume"),
        "stop": ("remote", "stop"),
        "change": ("manage", "change"),
        "add": ("manage", "add"),
        "delete": ("manage", "delete"),
    },
    "Running a daemon": {
        "serve": ("serve", "serve"),
        "token": ("teams", "token"),
        "project": ("teams", "project"),
        "report": ("teams", "report"),
        "backup": ("transfer", "backup"),
        "restore": ("transfer", "restore"),
        "export": ("transfer", "export"),
        "import": ("transfer", "import_campaign"),
    },
}
_COMMANDS = {name: place for group in _GROUPS.values() for name, place in group.items()}
_SUMMARY_WIDTH = 200


class _Commands(TyperGroup):
    """The group of commands. It escapes the user's words where a usage error quotes them."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Writes each group of commands, with their summaries."""
        for title, names in _GROUPS.items():
            loaded = (name for name in names if name in self.commands)
            if rows := [(n, self.commands[n].get_short_help_str(_SUMMARY_WIDTH)) for n in loaded]:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def invoke(self, ctx: Any) -> Any:
        """Runs the chosen command."""
        try:
            return super().invoke(ctx)
        except typer.TyperException as error:
            error.message = one_line(error.message)
            raise


def build_app(names: Iterable[str] = _COMMANDS) -> typer.Typer:
    """Returns the command line with these commands, and imports only their modules."""
    app = typer.Typer(
        cls=_Commands,
        callback=_begin,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in names:
        module, function = _COMMANDS[name]
        run = getattr(import_module(f"kraken_server.cli.{module}"), function)
        app.command(name, cls=GroupedCommand)(run)
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        show(f"kraken {kraken_server.__version__}")
        raise typer.Exit


def _begin(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """A parallel greybox fuzzer for C, C++, Rust and Python. Start with `kraken init`."""
    handler = logging.StreamHandler()
    handler.setFormatter(LogFormatter())
    logging.basicConfig(handlers=[handler])


def _flush_stderr() -> None:
    """Flushes stderr, or discards it if its reader has gone, which would change the exit status."""
    try:
        sys.stderr.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def _load_command() -> typer.Typer:
    """Loads only the command that is named, if one is, since the others would slow its start."""
    gc.disable()  # Imports leave little garbage, and what they make stays for good.
    try:
        return build_app([name for name in sys.argv[1:2] if name in _COMMANDS] or _COMMANDS)
    finally:
        gc.freeze()
        gc.enable()


def main() -> None:
    """Runs the command line, and turns any error into a message and exit status 2."""
    atexit.register(_flush_stderr)
    try:
        _load_command()()
    except KrakenError as error:
        complain(error)
        sys.exit(COULD_NOT_RUN)
    except Exception:  # Python's own status, 1, would say that the target has bugs.
        logging.exception("error: Kraken has a bug.")
        sys.exit(COULD_NOT_RUN)
