"""A library's public functions and their types, as far as a draft needs to know them."""

import re
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property


class Kind(Enum):
    """What a type is, once its pointers are taken off."""

    VOID = auto()
    BOOL = auto()
    BYTE = auto()
    INTEGER = auto()
    REAL = auto()
    ENUM = auto()
    OBJECT = auto()  # a struct or a class of the library's, or a handle that hides one
    FUNCTION = auto()
    FILE = auto()
    STRING = auto()  # This and the next three are from the C++ library.
    BYTES = auto()
    ISTREAM = auto()
    OSTREAM = auto()
    OTHER = auto()


class Style(Enum):
    """How a function is called."""

    FUNCTION = auto()
    METHOD = auto()  # Its first parameter stands for the object.
    CONSTRUCTOR = auto()
    FIELD = auto()  # It reads a member of a struct, which its first parameter stands for.


@dataclass(frozen=True)
class Type:
    """The type of a parameter or a result."""

    spelling: str
    kind: Kind
    key: str = ""  # This names the type without its pointers, however it is spelt.
    pointers: int = 0
    is_reference: bool = False
    is_const: bool = False  # What its pointers lead to cannot be changed.
    target: str = ""  # This spells what it points or refers to, without `const`.
    values: tuple[tuple[str, int], ...] = ()  # those of an enum
    signature: tuple["Type", ...] = ()  # a function's result, and then its parameters

    @property
    def is_number(self) -> bool:
        """Whether it is an integer that is passed by value."""
        return self.kind is Kind.INTEGER and not self.pointers and not self.is_reference

    @property
    def is_buffer(self) -> bool:
        """Whether it points to bytes."""
        return self.kind in (Kind.BYTE, Kind.VOID) and self.pointers == 1 and not self.is_reference

    @property
    def is_object(self) -> bool:
        """Whether it is one of the library's objects, or points or refers to one."""
        return self.kind is Kind.OBJECT and self.pointers + self.is_reference <= 1


@dataclass(frozen=True)
class Parameter:
    """A parameter of a function."""

    name: str
    type: Type
    has_default: bool = False

    @cached_property
    def words(self) -> set[str]:
        """The words of its name."""
        return set(words_of(self.name))


@dataclass(frozen=True, eq=False)
class Function:
    """A public function, method, constructor or member."""

    name: str  # with its namespaces and its class
    symbol: str
    style: Style
    result: Type
    parameters: tuple[Parameter, ...]
    header: str  # as `#include` names it
    comment: str = ""
    is_inline: bool = False
    uses_files: bool = False  # It could lead to a call that opens, creates or deletes a file.

    @property
    def short_name(self) -> str:
        """Its name without its namespaces and its class."""
        return self.name.rpartition("::")[2]

    @cached_property
    def words(self) -> set[str]:
        """The words of its short name."""
        return set(words_of(self.short_name))


@dataclass
class Record:
    """What is known of a struct or a class."""

    is_complete: bool = False
    has_pointers: bool = False
    is_plain: bool = True  # It has no constructors or methods, so zeros are a valid value.
    bases: set[str] = field(default_factory=set)


@dataclass
class Api:
    """The functions that drafts in one language can call."""

    is_cxx: bool
    functions: list[Function] = field(default_factory=list)
    records: dict[str, Record] = field(default_factory=dict)

    @cached_property
    def allocated_types(self) -> set[str]:
        """The types that the library returns pointers to, and so does not expect on the stack."""
        called = (f for f in self.functions if f.style is not Style.FIELD and "get" not in f.words)
        return {f.result.key for f in called if f.result.pointers and not f.result.is_const}

    def record(self, key: str) -> Record:
        """Returns what is known of a type, which is nothing for a handle."""
        return self.records.get(key) or Record()

    def fits(self, given: Type, wanted: Type) -> bool:
        """Says whether an object can be passed for a parameter."""
        is_copied = not wanted.pointers and not wanted.is_reference
        is_alike = wanted.key == given.key or wanted.key in self.record(given.key).bases
        return (
            wanted.is_object and is_alike and (wanted.is_const or is_copied or not given.is_const)
        )


def words_of(name: str) -> list[str]:
    """Splits a name such as `readXMLFile2` or `read_file` into its words, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
