"""The parts of a draft.

A step is one call. A chain is a list of steps in which each may use the objects that the earlier
ones have made. A draft is a list of chains, and those that start alike share those steps.

The code in a step is a template. `$v` is a variable of its own argument, and `$out` is the object
that the step makes. For the object of a chain's step N, `$pN` points to it, `$rN` is the object
itself, and `$mN` is what comes before the name of one of its members.
"""

import re
from dataclasses import dataclass
from enum import Enum, auto

from kraken_server.drafting.api import Function, Type


class Origin(Enum):
    """Where a step's object comes from."""

    RESULT = auto()
    ARGUMENT = auto()  # The function fills in a variable.
    CALLBACK = auto()  # The function passes it to a callback.


@dataclass(frozen=True)
class Product:
    """An object, a string or a buffer that a step makes."""

    type: Type
    origin: Origin
    is_pointer: bool  # Its variable is a pointer, which may be null.
    name: str = ""  # This suggests a name for that variable.


@dataclass(frozen=True)
class Argument:
    """The code for one or two parameters, with the statements that go around the call."""

    code: str
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    name: str = "value"  # This suggests a name for `$v`.
    callback: Type | None = None  # If this is set, `$v` is a function of this type.
    returns: str = ""  # That function returns this.


@dataclass(frozen=True)
class Step:
    """One call, with what is done before and after it."""

    function: Function
    arguments: tuple[Argument, ...]
    product: Product | None = None
    success: str = ""  # This tests the result, which it has as `$call`.
    release: str = ""  # This statement frees the product.
    always_releases: bool = False  # It does so even if the call has failed.
    loop: str = ""  # This heads a loop that repeats the call. It may use `$v`.
    catches: bool = False
    takes_input: bool = False

    @property
    def reads_file(self) -> bool:
        """Whether it takes the input as a file."""
        texts = (text for each in self.arguments for text in (each.code, *each.before))
        return self.takes_input and any(re.search(r"\bpath\b", text) for text in texts)

    @property
    def passes_null(self) -> bool:
        """Whether any of its arguments is a null pointer."""
        return any(argument.code == "NULL" for argument in self.arguments)

    @property
    def takes_arguments(self) -> bool:
        """Whether any of its arguments comes from the end of the input."""
        texts = (text for each in self.arguments for text in (each.code, *each.before))
        return any("take_" in text for text in (*texts, self.function.name))


Chain = tuple[Step, ...]
Draft = tuple[Chain, ...]
