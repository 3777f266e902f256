"""Chooses the arguments of one call: the input, live objects, outputs, flags and other values."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import pairwise

from kraken_server.drafting import vocabulary as words
from kraken_server.drafting.api import Api, Function, Kind, Parameter, Style, Type, words_of
from kraken_server.drafting.steps import Argument, Chain, Origin, Product, Step

_NULL = Argument("NULL")
_MOST_LISTED = 6  # the most values of an enum that a draft spells out
_NOT_A_VALUE = {"count", "max", "last", "num", "end", "invalid", "force"}


class Caution(Enum):
    """How freely arguments are chosen."""

    FREE = auto()  # Numbers, flags and strings come from the input.
    CAREFUL = auto()  # Numbers are small and not zero, and an index stays below a count.
    CONSTANT = auto()  # Only booleans and enums come from the input. Strings are null.
    CONSTANT_TEXT = auto()  # It is the same, with constant strings.


@dataclass(frozen=True)
class Choices:
    """The decisions that make one way to call a function."""

    subject: int | None = None  # The call must use the object of this step of the chain.
    input_at: int | None = None  # This parameter gets the input.
    as_path: bool = False  # It gets it as the path of a file.
    caution: Caution = Caution.FREE
    counter: Function | None = None  # This gives the number of the subject's items.
    callbacks_return: int = 0
    fills_struct: bool = False  # A struct is an output, although a function could set it up.


class UnsupportedError(Exception):
    """A draft cannot supply one of a function's parameters."""

    def __init__(self, parameter: Parameter) -> None:
        super().__init__(f"A draft cannot supply its `{parameter.type.spelling}` argument.")


class MissingObjectError(Exception):
    """The call needs an object that an earlier step must make."""

    def __init__(self, wanted: Type) -> None:
        self.wanted = wanted


def ways_to_take_input(function: Function) -> Iterator[Choices]:
    """Yields each way in which a function may take the input. Its name may rule some out."""
    is_writer = bool(function.words & words.WRITERS and not function.words & words.READERS)
    for index, parameter in enumerate(function.parameters):
        kind, choices = parameter.type.kind, Choices(input_at=index)
        is_text = _is_text(parameter) or _is_cxx_text(parameter.type)
        is_read = parameter.type.is_const or function.words & words.READERS
        is_read = is_read or parameter.words & words.INPUTS
        if parameter.words & words.OUTPUTS:
            continue
        if parameter.type.is_buffer and _size_after(function, index):
            if not is_read:
                continue
            yield choices
        elif is_text and _names_file(function, parameter):
            if function.uses_files and not is_writer and not parameter.words & words.FOLDERS:
                yield replace(choices, as_path=True)
            if is_writer:
                return
            continue  # It may only name a text that a later parameter has.
        elif is_text or kind is Kind.ISTREAM or (kind is Kind.BYTES and parameter.type.is_const):
            yield choices
        elif parameter.type.is_buffer and kind is Kind.BYTE and len(function.parameters) == 1:
            yield choices  # It changes a string in place.
        elif not is_writer and (kind is Kind.FILE or _is_descriptor(parameter)):
            yield choices
        else:
            continue
        if not parameter.words & {"name", "key", "mode", "encoding"}:
            return


class CallBuilder:
    """Fills in the arguments of a function that is to follow a chain."""

    def __init__(
        self, api: Api, function: Function, chain: Chain, choices: Choices, makeable: Container[str]
    ) -> None:
        """The library has functions that make objects of the types that `makeable` names."""
        self._api, self._function, self._chain = api, function, chain
        self._choices, self._makeable = choices, makeable
        self._is_constant = choices.caution in (Caution.CONSTANT, Caution.CONSTANT_TEXT)
        self._used: list[int] = []
        self._product: Product | None = None

    def step(self) -> Step:
        """Returns the call. It raises UnsupportedError or MissingObjectError if it cannot."""
        function, choices = self._function, self._choices
        result, arguments, index = function.result, list[Argument](), 0
        if result.is_object or result.is_buffer:
            self._product = Product(result, Origin.RESULT, is_pointer=bool(result.pointers))
        if size := _stray_size(function):
            raise UnsupportedError(size)
        while index < len(function.parameters):
            parameter = function.parameters[index]
            try:
                argument, count = self._argument(index, parameter)
            except UnsupportedError:
                if parameter.has_default and index > (choices.input_at or -1):
                    break
                raise
            name = "_".join(words_of(parameter.name))
            arguments.append(replace(argument, name=name or argument.name))
            index += count
        if choices.subject is not None and choices.subject not in self._used:
            raise UnsupportedError(function.parameters[0])
        if len(self._used) > 1 and self._may_transfer():
            raise UnsupportedError(function.parameters[1])
        takes_input = choices.input_at is not None
        return Step(function, tuple(arguments), self._product, takes_input=takes_input)

    def _may_transfer(self) -> bool:
        objects = [each.type for each in self._function.parameters if each.type.is_object]
        changeable = sum(not each.is_const and bool(each.pointers) for each in objects)
        return changeable > 1 and bool(self._function.words & words.TRANSFERS)

    def _argument(self, index: int, parameter: Parameter) -> tuple[Argument, int]:
        """Returns the argument for a parameter, and how many parameters that covers."""
        given, size = parameter.type, _size_after(self._function, index)
        if index == self._choices.input_at and (size or not self._may_be_array(index)):
            return self._input(parameter, size), 1 + bool(size and given.is_buffer)
        if given.is_buffer and size and not (given.kind is Kind.VOID and "user" in parameter.name):
            return self._buffer(parameter, size), 2
        is_counted = size and size.type.is_number and size.words & words.SIZES
        is_single = given.kind in (Kind.FILE, Kind.FUNCTION) or (
            given.is_object and not (index and self._api.record(given.key).is_complete)
        )
        if given.pointers and is_counted and not is_single:
            raise UnsupportedError(parameter)  # It is an array.
        if self._may_be_array(index):
            raise UnsupportedError(parameter)
        if given.is_object:
            return self._object(parameter), 1
        if given.kind is Kind.FUNCTION:
            return self._callback(parameter), 1
        if given.pointers or (given.is_reference and not given.is_const):
            return self._pointer(parameter), 1
        return self._value(parameter), 1

    def _may_be_array(self, index: int) -> bool:
        """Says whether a parameter points to plain data, whose size one before it may give."""
        given, earlier = self._function.parameters[index].type, self._function.parameters[:index]
        record = self._api.record(given.key)
        is_plain = record.is_complete and not record.has_pointers and given.is_const
        is_data = is_plain or given.kind in (Kind.BYTE, Kind.VOID)
        has_size = bool(earlier) and earlier[-1].type.is_number and _is_named_size(earlier[-1])
        is_paired = index > 1 and earlier[-2].type.is_buffer
        return given.pointers == 1 and is_data and has_size and not is_paired

    def _input(self, parameter: Parameter, size: Parameter | None) -> Argument:
        given = parameter.type
        if self._choices.as_path:
            return Argument("std::string(path)" if given.kind is Kind.STRING else "path")
        if given.kind is Kind.STRING:
            return Argument("$v", ("const std::string $v((const char *)data, size);",), name="text")
        if given.kind is Kind.BYTES:
            return Argument("$v", (f"const {given.target or given.key} $v(data, data + size);",))
        if given.kind is Kind.ISTREAM:
            made = "std::istringstream $v(std::string((const char *)data, size));"
            return Argument("&$v" if given.pointers else "$v", (made,), name="stream")
        if given.kind is Kind.FILE:
            return Argument("$v", ('FILE *$v = fopen(path, "rb");',), ("fclose($v);",), "file")
        if given.is_number:
            return Argument("$v", ("int $v = open(path, O_RDONLY);",), ("close($v);",), "fd")
        if given.is_const and not size:
            return Argument(_cast(given, "text", "const char *"))
        own = Argument(_cast(given, "data", "const uint8_t *", "const void *"))
        if not given.is_const:
            copy = "copy_bytes" if size else "copy_text"
            made = f"{declare(given.spelling, '$v')} = ({given.spelling}){copy}(data, size);"
            own = Argument("$v", (made,), ("free($v);",), "copy")
        return _with_size(own, size, "size") if size else own

    def _buffer(self, parameter: Parameter, size: Parameter) -> Argument:
        given = parameter.type
        if self._is_constant and parameter.has_default:
            raise UnsupportedError(parameter)
        if given.is_const:
            text = '""' if self._is_constant else "take_text()"
            code = _cast(given, "$v", "const char *", "const void *")
            return _with_size(Argument(code, (f"const char *$v = {text};",)), size, "strlen($v)")
        free = self._choices.caution is Caution.FREE
        before = (
            f"size_t ${{v}}_size = {'256 - take_byte()' if free else '4096'};",
            f"{declare(given.spelling, '$v')} = ({given.spelling})calloc(${{v}}_size, 1);",
        )
        return _with_size(Argument("$v", before, ("free($v);",), "buffer"), size, "${v}_size")

    def _object(self, parameter: Parameter) -> Argument:
        wanted, record = parameter.type, self._api.record(parameter.type.key)
        live = [
            number
            for number, step in reversed(list(enumerate(self._chain)))
            if step.product and self._api.fits(step.product.type, wanted) and self._can_see(number)
        ]
        live.sort(key=lambda number: (number in self._used, number != self._choices.subject))
        is_this = parameter.name == "this"
        if live and (live[0] not in self._used or (wanted.is_const and not self._may_make(wanted))):
            self._used.append(live[0])
            form = "m" if is_this else "p" if wanted.pointers else "r"
            return Argument(f"${form}{live[0]}")
        is_struct = record.is_complete and record.is_plain and not is_this
        is_creator = bool(self._function.words & words.INITIALISERS)
        is_creator &= not self._used and not self._product
        is_struct &= is_creator or wanted.key not in self._api.allocated_types
        is_output = is_struct and not wanted.is_const and (wanted.pointers or wanted.is_reference)
        if self._may_make(wanted) and not (is_output and self._choices.fills_struct):
            if parameter.has_default and self._is_constant:
                raise UnsupportedError(parameter)
            raise MissingObjectError(wanted)
        names = {*parameter.words, *words_of(wanted.key)}
        is_safe = not record.has_pointers or names & (words.OUTPUTS | words.OPTIONS)
        is_reader = self._choices.input_at is not None and not self._function.words & words.WRITERS
        is_filled = is_output and (self._used or is_reader or is_creator)
        if is_struct and (is_safe or is_filled):
            spelling, zero = wanted.target or wanted.spelling, "{}" if self._api.is_cxx else "{0}"
            variable = "$v"
            if is_output and not self._product and not names & {"err", "error"}:
                self._product, variable = Product(wanted, Origin.ARGUMENT, False), "$out"
            code = f"&{variable}" if wanted.pointers else variable
            return Argument(code, (f"{spelling} {variable} = {zero};",))
        if parameter is self._function.parameters[0] and not self._function.words & words.CREATORS:
            raise UnsupportedError(parameter)
        return self._null(parameter)

    def _may_make(self, wanted: Type) -> bool:
        return wanted.key in self._makeable

    def _can_see(self, number: int) -> bool:
        """Says whether a step's object is in scope, which in a callback only its own is."""
        later = (step.product for step in self._chain[number + 1 :])
        return not any(each and each.origin is Origin.CALLBACK for each in later)

    def _null(self, parameter: Parameter) -> Argument:
        """Returns a null pointer, if the function's comment or its purpose makes that likely."""
        comment = self._function.comment.lower()
        is_allowed = self._is_constant or "null" in comment or "optional" in comment
        is_allowed &= bool(parameter.type.pointers) and parameter.name != "this"
        if parameter.has_default or not is_allowed:
            raise UnsupportedError(parameter)
        return _NULL

    def _callback(self, parameter: Parameter) -> Argument:
        given = parameter.type
        if self._is_constant or given.pointers != 1 or not given.signature:
            return self._null(parameter)
        result, *taken = given.signature
        has_size = any(each.is_number for each in taken)
        # A callback that is to fill a buffer, or to allocate one, cannot be an empty function.
        fills = has_size and any(t.is_buffer and not t.is_const for t in taken[:-1])
        if (
            result.pointers
            or result.kind in (Kind.OBJECT, Kind.OTHER)
            or (fills and result.key != "void")
        ):
            return self._null(parameter)
        first = taken[0] if taken else None
        if first and first.is_object and first.pointers and not self._product and self._used:
            owners = [self._chain[number].product for number in self._used]
            if all(each and each.type.key != first.key for each in owners):
                self._product = Product(first, Origin.CALLBACK, is_pointer=True)
        value = _cast(result, str(self._choices.callbacks_return), "int")
        return Argument("$v", callback=given, returns="" if result.kind is Kind.VOID else value)

    def _pointer(self, parameter: Parameter) -> Argument:
        given, function = parameter.type, self._function
        variable = "&$v" if not given.is_reference else "$v"
        if _is_text(parameter):
            return self._text(parameter)
        if given.kind is Kind.VOID and given.pointers == 1:
            has_callback = any(each.type.kind is Kind.FUNCTION for each in function.parameters)
            return _NULL if has_callback or "user" in parameter.name else self._null(parameter)
        if given.kind is Kind.FILE and given.pointers == 1 and not function.words & words.READERS:
            opened = 'FILE *$v = fopen(output_path(), "wb");'
            return Argument("$v", (opened,), ("fclose($v);",), "file")
        if given.kind is Kind.OSTREAM:
            return Argument(variable, ("std::ostringstream $v;",), name="stream")
        if given.pointers + given.is_reference == 2 and given.kind in (
            Kind.OBJECT,
            Kind.BYTE,
            Kind.VOID,
        ):
            declared = declare(given.target, "$v")
            if given.is_const and given.kind is not Kind.OBJECT:
                return Argument(variable, (f"{declared} = NULL;",))
            if self._product or parameter.words & {"argv", "args", "array", "items", "list"}:
                return self._null(parameter)
            held = replace(given, spelling=given.target, pointers=1, is_reference=False)
            self._product = Product(held, Origin.ARGUMENT, True, "_".join(words_of(parameter.name)))
            made = f"{declare(given.target, '$out')} = NULL;"
            return Argument(variable.replace("$v", "$out"), (made,))
        is_single = given.pointers + given.is_reference == 1 and not given.is_const
        if is_single and given.kind in (Kind.STRING, Kind.BYTES):
            return Argument(variable, (f"{given.target} $v;",))
        is_flag = given.kind is Kind.BYTE and given.is_reference
        if is_single and (is_flag or given.kind in (Kind.BOOL, Kind.INTEGER, Kind.REAL, Kind.ENUM)):
            zero = f"({given.target})0" if given.kind is Kind.ENUM else "0"
            return Argument(variable, (f"{given.target} $v = {zero};",))
        if given.kind is Kind.BYTE and not given.is_const:
            raise UnsupportedError(parameter)  # Nothing says how large this buffer must be.
        return self._null(parameter)

    def _text(self, parameter: Parameter) -> Argument:
        given, function = parameter.type, self._function
        if parameter.has_default and (self._is_constant or self._choices.input_at is not None):
            raise UnsupportedError(parameter)
        if _names_file(function, parameter) and self._choices.input_at is None:
            # A path never comes from the input, so a draft cannot harm a real file.
            if not function.words & words.WRITERS or parameter.words & words.FOLDERS:
                raise UnsupportedError(parameter)
            text = "output_path()"
        elif parameter.words & {"mode"}:
            text = '"w"' if function.words & words.WRITERS else '"r"'
        elif self._choices.caution is Caution.CONSTANT and given.kind is Kind.BYTE:
            return _NULL
        elif self._is_constant or _names_file(function, parameter):
            text = '"input"'
        elif parameter.words & {"format", "fmt"}:
            raise UnsupportedError(parameter)
        else:
            text = "take_text()"
        if given.kind is Kind.STRING:
            return Argument(f"std::string({text})")
        return Argument(_cast(given, text, "const char *"))

    def _value(self, parameter: Parameter) -> Argument:
        given, caution = parameter.type, self._choices.caution
        if given.kind is Kind.STRING:
            return self._text(parameter)
        if given.kind is Kind.BOOL:
            code = "take_byte() & 1"
            return Argument(f"(bool)({code})" if given.key == "bool" else code)
        if given.kind is Kind.ENUM and given.values:
            return self._enum(given)
        if given.kind not in (Kind.INTEGER, Kind.BYTE, Kind.REAL):
            raise UnsupportedError(parameter)
        if _is_descriptor(parameter) or (parameter.has_default and caution is not Caution.FREE):
            raise UnsupportedError(parameter)
        is_flags = parameter.words & words.FLAGS or "flag" in given.spelling.lower()
        if caution is Caution.FREE:
            is_wide = is_flags or given.kind is Kind.REAL or parameter.words & words.VALUES
            code = "take_index()" if parameter.words & words.INDEXES else "take_byte()"
            code = "take_number()" if is_wide else code
            code = "take_number() / 16.0" if given.kind is Kind.REAL else code
        elif is_flags:
            code = "0"
        elif (counter := self._choices.counter) and self._used:
            return self._index(given, counter)
        elif parameter.words & words.INDEXES and not self._is_constant:
            raise UnsupportedError(parameter)
        else:
            code = "1 + take_byte() % 8" if caution is Caution.CAREFUL else "0"
            code = "16" if self._is_constant and parameter.words & words.SIZES else code
        # In C++, the type of an argument chooses between functions of one name.
        return Argument(_cast(given, code) if self._api.is_cxx else code)

    def _index(self, given: Type, counter: Function) -> Argument:
        subject = self._used[0]
        count = f"{counter.name}($p{subject})"
        if counter.style is Style.METHOD:
            count = f"${{m{subject}}}{counter.short_name}()"
        spelling = given.spelling.removeprefix("const ")
        loop = f"for ({spelling} $v = 0; $v < ({spelling}){count} && $v < 8; $v++) {{"
        return Argument("$v", (loop,), ("}",), "i")

    def _enum(self, given: Type) -> Argument:
        named = {n: name for name, n in reversed(given.values)}
        last = max(named)
        if len(named) > 2 and set(words_of(named[last])[-1:]) & _NOT_A_VALUE:
            del named[last]
        numbers = sorted(named)
        if self._choices.caution is Caution.CAREFUL or len(numbers) == 1:
            return Argument(given.values[0][0])
        first = f"{named[numbers[0]]} + " if numbers[0] and not self._api.is_cxx else ""
        if numbers == list(range(numbers[0], numbers[-1] + 1)) and (first or not numbers[0]):
            return Argument(_cast(given, f"{first}take_byte() % {len(numbers)}"))
        if len(numbers) > _MOST_LISTED and numbers[0] >= 0:
            return Argument(_cast(given, f"take_number() % {numbers[-1] + 1}u"))
        listed = ", ".join(named[number] for number in numbers[:_MOST_LISTED])
        table = f"const {given.key if self._api.is_cxx else 'int'} $v[] = {{{listed}}};"
        return Argument(f"$v[take_byte() % {min(len(numbers), _MOST_LISTED)}]", (table,))


def declare(spelling: str, name: str) -> str:
    """Returns the declaration of a variable."""
    if "(*)" in spelling:
        return spelling.replace("(*)", f"(*{name})", 1)
    return f"{spelling}{name}" if spelling.endswith(("*", "&")) else f"{spelling} {name}"


def _cast(wanted: Type, code: str, *needless: str) -> str:
    """Converts code to a type, unless that is spelt as one of those that need no cast."""
    spelling = wanted.spelling.removesuffix("const").removesuffix("restrict").strip()
    if not wanted.pointers:
        spelling = spelling.removeprefix("const ").removesuffix(" &")
    if spelling in needless:
        return code
    return f"({spelling})({code})" if " " in code else f"({spelling}){code}"


def _with_size(buffer: Argument, size: Parameter, length: str) -> Argument:
    if size.type.is_buffer:
        return replace(buffer, code=f"{buffer.code}, {buffer.code} + {length}")
    if size.type.is_number:
        return replace(buffer, code=f"{buffer.code}, {_cast(size.type, length, 'size_t')}")
    variable = f"{size.type.target} ${{v}}_length = {length};"
    code = f"{buffer.code}, {'&' if size.type.pointers else ''}${{v}}_length"
    return replace(buffer, code=code, before=(*buffer.before, variable))


def _is_named_size(parameter: Parameter) -> bool:
    return bool(parameter.words & words.SIZES) or parameter.name.lower().endswith(("len", "size"))


def _stray_size(function: Function) -> Parameter | None:
    """Returns a size that may belong to a buffer other than the one just before it."""
    buffers = [each for each in function.parameters if each.type.is_buffer]
    for before, size in pairwise([None, *function.parameters]):
        if size and size.type.is_number and _is_named_size(size) and buffers:
            if not before or not before.type.is_buffer:
                return None if size.has_default else size
            own = size.words - before.words - words.SIZES
            if any(own & each.words for each in buffers if each is not before):
                return size
    return None


def _size_after(function: Function, index: int) -> Parameter | None:
    """Returns the next parameter, if it may give the length or the end of this one."""
    own, following = function.parameters[index].type, function.parameters[index + 1 : index + 2]
    if not following:
        return None
    size = following[0]
    if size.type.is_buffer:
        return size if size.words & words.ENDS and size.type.key == own.key else None
    if size.type.kind is not Kind.INTEGER:
        return None
    is_named = _is_named_size(size)
    if size.type.is_number:
        is_likely = "size_t" in size.type.spelling and not size.words & (
            words.FLAGS | words.INDEXES
        )
        return size if is_named or is_likely else None
    return size if is_named and not own.is_const and size.type.pointers <= 1 else None


def _is_text(parameter: Parameter) -> bool:
    """Says whether a parameter is a string. Unsigned bytes are one only if a name says so."""
    given = parameter.type
    own_words = {*parameter.words, *words_of(given.spelling.replace("unsigned char", ""))}
    is_string = given.key == "char" or bool(own_words & words.TEXTS)
    return given.is_buffer and given.kind is Kind.BYTE and given.is_const and is_string


def _is_cxx_text(given: Type) -> bool:
    is_read_only = given.is_const or not given.is_reference
    return given.kind is Kind.STRING and not given.pointers and is_read_only


def _is_descriptor(parameter: Parameter) -> bool:
    return parameter.type.is_number and bool(parameter.words & words.DESCRIPTORS)


def _names_file(function: Function, parameter: Parameter) -> bool:
    """Says whether a string is a file's path. A `path` may also be one within a document."""
    if parameter.words & words.PATHS:
        return function.uses_files or parameter.words != {"path"}
    is_vague = not parameter.words or parameter.words <= {"name", "f", "fn"}
    is_about_files = any(word in function.short_name.lower() for word in words.FILE_CALLS)
    return is_vague and function.uses_files and is_about_files
