"""The coverage data that the API and `kraken cover` show."""

from pydantic import Field

from kraken_server.models.base import Model


class Tallies(Model):
    """How many edges, regions and lines are covered, and how many there are in all."""

    edges: int
    edges_total: int
    regions: int
    regions_total: int
    lines: int
    lines_total: int = Field(description="The number of lines with code, in a target or not.")
    lines_in_no_target: int = Field(
        0, description="So many of them were compiled, but then dropped as unused."
    )


class FunctionCoverage(Tallies):
    """The coverage of one function."""

    name: str
    line: int


class FileCoverage(Tallies):
    """The coverage of one source file, and of each function in it."""

    file: str = Field(description="The path, relative to the source root if it is under it.")
    functions: list[FunctionCoverage]
    has_source: bool = Field(True, description="Whether it is under the source root.")


class LeftOut(Model):
    """What the totals do not count, because it is not the project's own code."""

    system_edges: int = Field(description="Edges in code from the system's headers.")
    sanitizer_edges: int = Field(description="Edges that a sanitizer's checks have added.")
    functions: int = Field(description="Functions that a denylist or an attribute has excluded.")


class SourceCoverage(Model):
    """The coverage of one campaign, or of several that are merged by source line."""

    campaigns: list[str] = Field(description="The names of the campaigns that are counted.")
    total: Tallies
    files: list[FileCoverage]
    left_out: LeftOut
    notes: list[str] = Field(description="What the figures leave out, and why.")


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


class FileComparison(Model):
    """How the coverage of one file differs between two builds."""

    file: str
    gained: list[int] = Field(description="The lines that only the later build reaches.")
    lost: list[int] = Field(
        description="The lines that only the earlier build reached, and that are still in the "
        "source. All numbers are those of the later source."
    )


class CoverageComparison(Model):
    """The coverage of two builds, with the lines that only one of them reaches."""

    before: Tallies
    after: Tallies
    files: list[FileComparison] = Field(description="Those that differ, the most lost first.")
    notes: list[str]
