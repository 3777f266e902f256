"""Lays out the help in groups, so that what a beginner needs comes first."""

from collections import defaultdict
from typing import Any

from typer.core import TyperCommand

_FIRST, _REST = "Options to start with", "Other options"
_GROUPS = {
    _FIRST: "--output --seeds --dictionary --duration --max-cores",
    "Other ways to stop": "--until-bug --plateau --execs",
    "Kinds of target": "--sanitized --fuzz-options --skip-option --socket",
    "How the target is run": "--timeout --memory --max-len --leaks --cwd --extension --env "
    "--runner --pinning",
    "The sandbox": "--writable --network --confinement",
    "Telling bugs apart": "--source-root --ignore-frame --split-function",
    "In CI": "--baseline --diff --require-changed --allow-collapse --sarif --markdown --revision",
}
_GROUP_OF = {flag: title for title, flags in _GROUPS.items() for flag in flags.split()}
_LONGEST_PLAIN_LIST = 25


class GroupedCommand(TyperCommand):
    """A command that lists its options in groups, if it has many."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Writes the arguments, and then each group of options."""
        if len(self.params) <= _LONGEST_PLAIN_LIST:
            return super().format_options(ctx, formatter)
        rows = defaultdict(list)
        for each in self.get_params(ctx):
            title = next((_GROUP_OF[flag] for flag in each.opts if flag in _GROUP_OF), _REST)
            if row := each.get_help_record(ctx):
                rows["Arguments" if each.param_type_name == "argument" else title].append(row)
        for title in filter(rows.get, ("Arguments", *_GROUPS, _REST)):
            with formatter.section(title):
                formatter.write_dl(rows[title])
        return None
