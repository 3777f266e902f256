"""Suggestions for reaching more code, and the results of trying an input."""

from enum import StrEnum

from pydantic import Field

from kraken_server.models.base import Model

_ID = "It stays the same in later builds, and is used to dismiss the suggestion."


class BlockerKind(StrEnum):
    """Why a branch is not taken. The last two are ranked after all the others."""

    ARGUMENT = "argument"  # The harness always passes the same value.
    OPTION = "option"  # It needs a command-line option.
    KEYWORD = "keyword"  # It needs a certain string or a magic number.
    CHECKSUM = "checksum"
    TABLE = "table"  # Functions in a table are never called.
    SWITCH = "switch"  # Cases of a switch are missing.
    CONDITION = "condition"  # It depends on the input in some other way.
    CONSTANT = "constant"  # Nothing in the build can change the value that it tests.
    ERROR = "error"  # It handles a failure that input cannot cause.


class Branch(Model):
    """A test that inputs reach, with an outcome that none of them has."""

    file: str
    line: int
    function: str
    text: str | None = Field(description="The line of source.")
    condition: str | None = Field(None, description="The whole condition, even over several lines.")
    clause: str | None = Field(None, description="The part of the condition that blocks.")
    untaken: bool | None = Field(
        None,
        description="The value that the clause never has. It is null for a switch, a table, or a "
        "test inside a macro.",
    )
    leads_to: int | None = Field(description="The first line that is not reached.")
    values: list[str] = Field(
        [], description="What would open the way: values, keywords, missing cases or names."
    )
    operands: list[list[str]] = Field(
        [], description="What the compiled test compared, in a run that gets this far."
    )


class CorpusInput(Model):
    """An input in a campaign's corpus."""

    campaign: str = Field(description="The campaign's id.")
    name: str = Field(description="The name of its file in the campaign's `corpus` folder.")
    size: int
    start: str = Field(description="Its first bytes, written as a C string.")


class Blocker(Branch):
    """Something that keeps inputs from code. Its place is that of its most important branch."""

    id: str = Field(description=_ID)
    kind: BlockerKind
    cause: str
    remedy: str
    inputs: int = Field(description="At least this many corpus inputs reach the test.")
    lines_behind: int = Field(description="The number of unreached lines that it leads to.")
    edges_behind: int = Field(description="The number of uncovered edges that it leads to.")
    smallest_input: CorpusInput | None = Field(None, description="It gets as far as the test.")
    branch_count: int = Field(description="How many branches have this cause.")
    other_branches: list[Branch] = Field(description="The next most important of them.")
    dismissed: bool = False


class EntryPoint(Model):
    """A public function that no target calls."""

    id: str = Field(description=_ID)
    function: str
    file: str
    line: int
    declaration: str | None = Field(description="The heading of its definition in the source.")
    lines_behind: int = Field(
        description="The unreached lines that it leads to, without those behind earlier entries."
    )
    alternatives: list[str] = Field(description="These functions lead to much the same code.")
    dismissed: bool = False


class Suggestions(Model):
    """What to do next, to reach more code."""

    entry_points: list[EntryPoint]
    blockers: list[Blocker]
    order: list[str] = Field(description="The ids from both lists, the most promising first.")
    notes: list[str]


class OptionAdvice(Model):
    """A suggestion to fuzz a program's options, with an estimate of the code behind them."""

    files: list[str] = Field(description="The source files that parse options.")
    edges_behind: int = Field(description="An estimate of the uncovered edges behind them.")
    message: str
    remedy: str


class Trial(Model):
    """What one input did when it was tried on a campaign's build."""

    name: str
    outcome: str = Field(description="ran, rejected, crashed, timed out or out of memory.")
    new_edges: int = Field(description="Neither the corpus nor an earlier input has these.")
    new_lines: dict[str, list[int]] = Field(description="The lines that are new, by file.")
    new_functions: list[str]
    reached_line: bool | None = Field(description="It is null if no line was asked about.")
    turned_away: Branch | None = Field(
        description="The last test on the way to that line, if the input did not pass it."
    )
    is_useful: bool = Field(description="Whether it reached something new, or failed.")
    added: bool = False


class Trials(Model):
    """The results of trying some inputs, in the order in which they were run."""

    items: list[Trial]
    notes: list[str]
