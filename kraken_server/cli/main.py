"""The entry point of `kraken`. Each command loads its heavy libraries only when it runs."""

import atexit
import logging
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import kraken_server
from kraken_server.cli.bugs import bugs
from kraken_server.cli.cmin import cmin
from kraken_server.cli.cover import cover
from kraken_server.cli.doctor import doctor
from kraken_server.cli.fuzz import fuzz
from kraken_server.cli.manage import add, change, delete, pause, resume
from kraken_server.cli.mark import mark
from kraken_server.cli.output import LogFormatter, complain, show
from kraken_server.cli.push import push, start
from kraken_server.cli.remote import list_campaigns, status, stop, trend, watch
from kraken_server.cli.repro import repro
from kraken_server.cli.serve import serve
from kraken_server.cli.transfer import backup, export, import_campaign, restore
from kraken_server.errors import KrakenError
from kraken_server.util.text import one_line

COULD_NOT_RUN = 2


class _Commands(TyperGroup):
    """The group of commands. It escapes the user's words where a usage error quotes them."""

    def invoke(self, ctx: Any) -> Any:
        """Runs the chosen command."""
        try:
            return super().invoke(ctx)
        except typer.TyperException as error:
            error.message = one_line(error.message)
            raise


app = typer.Typer(
    cls=_Commands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(fuzz, bugs, mark, repro, cover, cmin, doctor),
    *(serve, start, push, status, trend, watch, pause, resume, stop, change, add, delete),
    *(backup, restore, export),
):
    app.command()(command)
app.command("import")(import_campaign)
app.command("list")(list_campaigns)


def _show_version(wanted: bool) -> None:
    if wanted:
        show(f"kraken {kraken_server.__version__}")
        raise typer.Exit


@app.callback()
def _begin(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """A parallel greybox fuzzer for C and C++. Build targets with kraken-cc or kraken-c++."""
    handler = logging.StreamHandler()
    handler.setFormatter(LogFormatter())
    logging.basicConfig(handlers=[handler])


def _flush_stderr() -> None:
    """Flushes stderr, or discards it if its reader has gone, which would change the exit status."""
    try:
        sys.stderr.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def main() -> None:
    """Runs the command line, and turns any error into a message and exit status 2."""
    atexit.register(_flush_stderr)
    try:
        app()
    except KrakenError as error:
        complain(error)
        sys.exit(COULD_NOT_RUN)
    except Exception:  # Python's own status, 1, would say that the target has bugs.
        logging.exception("error: Kraken has a bug.")
        sys.exit(COULD_NOT_RUN)
