"""Shows a campaign's progress in a live panel on a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from kraken_server.cli.output import message_lines
from kraken_server.cli.progress import View, figures
from kraken_server.models import Summary
from kraken_server.util.text import format_duration, one_line


class PanelView(View):
    """A view that redraws the figures in place, and prints messages above them."""

    def __init__(self, live: Live) -> None:
        super().__init__()
        self._live = live

    def say(self, message: str) -> None:
        """Prints a message above the panel: a warning in yellow, and anything else in red."""
        text = "\n".join(map(one_line, message_lines(message)))
        self._live.console.print(Text(text, "yellow" if text.startswith("warning") else "bold red"))

    def show_figures(self, summary: Summary) -> None:
        """Redraws the panel."""
        grid = Table.grid(padding=(0, 2))
        grid.add_column(style="dim")
        grid.add_column(min_width=34)
        grid.add_row("time", format_duration(summary.elapsed_s))
        for name, value in figures(summary).items():
            grid.add_row(name, Text(value, "bold red" if name == "bugs" and summary.bugs else ""))
        title = Text(one_line(f"{summary.name}: {summary.state}, {summary.runner} runner"))
        hint = "Ctrl-C stops" if summary.state.is_active else None
        self._live.update(Panel(grid, title=title, subtitle=hint, expand=False), refresh=True)


@contextmanager
def open_panel() -> Iterator[View]:
    """Opens a live panel, or a plain view if the terminal cannot redraw one."""
    console = Console(stderr=True)
    with Live("Starting the target", console=console, auto_refresh=False) as live:
        live.refresh()
        yield PanelView(live) if console.is_interactive else View()
