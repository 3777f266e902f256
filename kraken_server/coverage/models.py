"""What the API and `kraken cover` show of coverage."""

from pydantic import Field

from kraken_server.models import Model


class Tallies(Model):
    edges: int
    edges_total: int
    regions: int
    regions_total: int
    lines: int
    lines_total: int = Field(description="Those that the optimiser left code for.")


class FunctionCoverage(Tallies):
    name: str
    line: int


class FileCoverage(Tallies):
    file: str = Field(description="Relative to the source root, if it is under that.")
    functions: list[FunctionCoverage]


MappedFunction = tuple[str, int, int, int, int | None]


class MappedFile(Model):
    file: str
    functions: list[MappedFunction] = Field(
        description="Each as its name, its line, its regions that are reached, all its regions, "
        "and the worker that reached most of them first, unless that was a seed."
    )


class SourceLine(Model):
    number: int
    text: str
    inputs: int | None = Field(
        description="At least so many inputs of the corpus reach it. Null if it has no code."
    )
    edges: int
    edges_total: int


class AnnotatedSource(Model):
    file: str
    lines: list[SourceLine]


class Blocker(Model):
    """A test that has been reached, with an outcome that it has never had."""

    file: str
    line: int
    function: str
    text: str | None = Field(description="The line of source.")
    leads_to: int | None = Field(description="The first line that is not reached.")
    inputs: int = Field(description="At least so many inputs of the corpus reach the test.")
    edges_behind: int = Field(description="The edges not yet covered that it leads to.")
