"""The coverage data that the API and `kraken cover` show."""

from pydantic import Field

from kraken_server.models import Model


class Tallies(Model):
    """How many edges, regions and lines are covered, and how many there are in all."""

    edges: int
    edges_total: int
    regions: int
    regions_total: int
    lines: int
    lines_total: int = Field(description="The number of lines that have code after optimisation.")


class FunctionCoverage(Tallies):
    """The coverage of one function."""

    name: str
    line: int


class FileCoverage(Tallies):
    """The coverage of one source file, and of each function in it."""

    file: str = Field(description="The path, relative to the source root if it is under it.")
    functions: list[FunctionCoverage]


MappedFunction = tuple[str, int, int, int, int | None]


class MappedFile(Model):
    """A source file in the map of regions, with the regions reached in each function."""

    file: str
    has_source: bool = Field(description="Whether it is under the source root, so can be shown.")
    functions: list[MappedFunction] = Field(
        description="Each function is given as its name, its line, the number of its regions that "
        "are reached, the number of all its regions, and the worker that reached most of them "
        "first. The worker is null if a seed did."
    )


class SourceLine(Model):
    """A line of source, with its coverage."""

    number: int
    text: str
    inputs: int | None = Field(
        description="At least this many corpus inputs reach the line. It is null without code."
    )
    edges: int
    edges_total: int


class AnnotatedSource(Model):
    """The text of a source file, with the coverage of each line."""

    file: str
    lines: list[SourceLine]


class Blocker(Model):
    """A branch whose test the corpus reaches, but which no input has taken."""

    file: str
    line: int
    function: str
    text: str | None = Field(description="The line of source.")
    leads_to: int | None = Field(description="The first line that is not reached.")
    inputs: int = Field(description="At least this many corpus inputs reach the test.")
    edges_behind: int = Field(description="The number of uncovered edges that the branch leads to.")


class OptionAdvice(Model):
    """A suggestion to fuzz a program's options, with an estimate of the code behind them."""

    files: list[str] = Field(description="The source files that parse options.")
    edges_behind: int = Field(
        description="An estimate: the uncovered edges that those files' untaken branches lead to."
    )
    message: str
    remedy: str
