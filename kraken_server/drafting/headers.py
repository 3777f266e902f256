"""Reads a library's headers with libclang, the library of the clang that compiles them."""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from clang.cindex import (
    AccessSpecifier,
    AvailabilityKind,
    Config,
    Cursor,
    CursorKind,
    Diagnostic,
    Index,
    LibclangError,
    TranslationUnit,
    TypeKind,
)
from clang.cindex import Type as ClangType

from kraken_server.drafting.api import Api, Function, Kind, Parameter, Record, Style, Type
from kraken_server.errors import KrakenError
from kraken_server.toolchain.clang import find_clang, resource_folder
from kraken_server.util.packages import how_to_install

# Many headers expect their users to have included these.
_PRELUDE = "#include <stddef.h>\n#include <stdint.h>\n#include <stdio.h>\n"
_KINDS = {
    TypeKind.VOID: Kind.VOID,
    TypeKind.BOOL: Kind.BOOL,
    TypeKind.ENUM: Kind.ENUM,
    TypeKind.RECORD: Kind.OBJECT,
    TypeKind.FUNCTIONPROTO: Kind.FUNCTION,
    **dict.fromkeys((TypeKind.CHAR_S, TypeKind.CHAR_U, TypeKind.SCHAR, TypeKind.UCHAR), Kind.BYTE),
    **dict.fromkeys((TypeKind.SHORT, TypeKind.INT, TypeKind.LONG, TypeKind.LONGLONG), Kind.INTEGER),
    **dict.fromkeys((TypeKind.USHORT, TypeKind.UINT, TypeKind.ULONG), Kind.INTEGER),
    TypeKind.ULONGLONG: Kind.INTEGER,
    **dict.fromkeys((TypeKind.FLOAT, TypeKind.DOUBLE), Kind.REAL),
}
_STANDARD = {
    r"(struct )?_IO_FILE": Kind.FILE,
    r"std::(\w+::)?basic_string(_view)?<char\b.*": Kind.STRING,
    r"std::(\w+::)?vector<(unsigned )?char\b.*": Kind.BYTES,
    r"std::(\w+::)?basic_istream<char\b.*": Kind.ISTREAM,
    r"std::(\w+::)?basic_ostream<char\b.*": Kind.OSTREAM,
    r"std::.*|.*__va_list.*|.*\((unnamed|anonymous) .*": Kind.OTHER,
}
_GENERIC_POINTER = re.compile(r"void|ptr|pointer|buf|data", re.IGNORECASE)
_RECORDS = (CursorKind.STRUCT_DECL, CursorKind.CLASS_DECL)
_SCOPES = (CursorKind.NAMESPACE, CursorKind.LINKAGE_SPEC, CursorKind.UNEXPOSED_DECL)
_PRIVATE_NAMESPACE = re.compile(r"details?|internal|impl|priv(ate)?|_.*|", re.IGNORECASE)
# With more headers than this, which are slow to read, drafts include those that include the rest.
_MOST_CXX_HEADERS = 20
_OPERATORS = ("operator<<", "operator>>", "operator==", "operator<", "operator[]")


@cache
def _index() -> Index:
    """Loads libclang from beside clang."""
    top = Path(find_clang()).parent.parent
    names = ("libclang.so*", "libclang-[0-9]*.so*")
    found = [path for name in names for path in sorted(top.glob(f"lib*/{name}")) if path.exists()]
    remedy = how_to_install("libclang-dev")
    if not found:
        raise KrakenError(f"There is no libclang under {top}, to read headers with.", remedy)
    # The bindings are newer than some versions of libclang, and Kraken uses only their old calls.
    Config.set_compatibility_check(False)
    Config.set_library_file(str(found[0]))
    try:
        return Index.create()
    except LibclangError as error:
        raise KrakenError(f"Cannot load libclang: {error}", remedy) from None


class HeaderReader:
    """Collects the functions that public headers declare, in C or in C++."""

    def __init__(
        self,
        headers: Mapping[Path, str],
        flags: Sequence[str],
        is_cxx: bool,
        defined: Container[str],
    ) -> None:
        """`headers` gives the name to include each by. The libraries have the `defined` symbols."""
        self.api = Api(is_cxx)
        self.included: set[Path] = set()  # These headers have been read, alone or through others.
        self.skipped: dict[str, str] = {}  # These functions cannot be called, for these reasons.
        self._headers, self._defined = headers, defined
        self._flags = [*flags, "-fparse-all-comments", f"-resource-dir={resource_folder()}"]
        self._seen: set[str] = set()
        is_quick = not is_cxx or len(headers) <= _MOST_CXX_HEADERS
        self._stands_alone = cache(lambda path: is_quick and not self._parse(path)[1])
        self._resolve = cache(lambda name: Path(name).resolve())

    def read(self, header: Path) -> str | None:
        """Adds the functions of a header. Returns clang's first error, if it has one."""
        unit, error = self._parse(header)
        if error:
            return error
        self.included |= {self._resolve(each.include.name) for each in unit.get_includes()}
        for function in self._functions_in(unit.cursor, self._headers[header]):
            if function.symbol not in self._seen:
                self._seen.add(function.symbol)
                self.api.functions.append(function)
        return None

    def _parse(self, header: Path) -> tuple[TranslationUnit, str | None]:
        # The file is only in memory. Its folder is searched first, so that must not exist.
        name = f"/nonexistent/draft.{'cc' if self.api.is_cxx else 'c'}"
        source = f'{_PRELUDE}#include "{self._headers[header]}"\n'
        unit = _index().parse(name, self._flags, [(name, source)])
        errors = (each.spelling for each in unit.diagnostics if each.severity >= Diagnostic.Error)
        return unit, next(errors, None)

    def _functions_in(self, scope: Cursor, includer: str) -> Iterator[Function]:
        for cursor in scope.get_children():
            file = cursor.location.file
            if not file or (path := self._resolve(file.name)) not in self._headers:
                continue
            header = self._headers[path] if self._stands_alone(path) else includer
            if cursor.access_specifier in (AccessSpecifier.PRIVATE, AccessSpecifier.PROTECTED):
                continue
            if cursor.kind in _SCOPES:
                is_namespace = cursor.kind is CursorKind.NAMESPACE
                if not (is_namespace and _PRIVATE_NAMESPACE.fullmatch(cursor.spelling)):
                    yield from self._functions_in(cursor, header)
            elif cursor.kind in _RECORDS and cursor.is_definition():
                yield from self._read_record(cursor, header)
            elif cursor.kind is CursorKind.FIELD_DECL:
                yield from self._read_field(cursor, header)
            elif function := self._read_function(cursor, header):
                yield function

    def _read_record(self, cursor: Cursor, header: str) -> Iterator[Function]:
        own, members = self._describe(cursor.type), list(cursor.get_children())
        record = self.api.records[own.key] = Record(is_complete=True)
        kinds = {member.kind for member in members}
        record.is_plain = not kinds & {CursorKind.CONSTRUCTOR, CursorKind.CXX_METHOD}
        for member in members:
            if member.kind is CursorKind.CXX_BASE_SPECIFIER:
                base, record.is_plain = self._describe(member.type).key, False
                if member.access_specifier is AccessSpecifier.PUBLIC:
                    record.bases |= {base, *self.api.record(base).bases}
            elif member.kind is CursorKind.FIELD_DECL:
                held = self._describe(member.type)
                record.has_pointers |= "*" in member.type.get_canonical().spelling
                record.has_pointers |= self.api.record(held.key).has_pointers
                record.is_plain &= held.kind is not Kind.STRING and "std::" not in held.key
        is_exception = any("exception" in each.lower() for each in (own.key, *record.bases))
        if own.kind is Kind.OBJECT and not is_exception:
            yield from self._functions_in(cursor, header)
            is_implicit = self.api.is_cxx and CursorKind.CONSTRUCTOR not in kinds
            if is_implicit and not record.is_plain and not cursor.is_abstract_record():
                yield Function(
                    own.key, f"{own.key}()", Style.CONSTRUCTOR, own, (), header, "", True
                )

    def _read_field(self, cursor: Cursor, header: str) -> Iterator[Function]:
        """Yields a member that points to another object, or that is an array of such pointers."""
        is_array = cursor.type.kind is TypeKind.CONSTANTARRAY
        held = self._describe(cursor.type.element_type if is_array else cursor.type)
        owner = self._object_of(cursor, is_const=False)
        if held.is_object and held.pointers and cursor.spelling[:1] not in ("", "_"):
            index = f"[take_byte() % {cursor.type.element_count}]" if is_array else ""
            name = f"{owner.type.key}::{cursor.spelling}{index}"
            yield Function(name, name, Style.FIELD, held, (owner,), header, is_inline=True)

    def _read_function(self, cursor: Cursor, header: str) -> Function | None:
        styles = {
            CursorKind.FUNCTION_DECL: Style.FUNCTION,
            CursorKind.CXX_METHOD: Style.METHOD,
            CursorKind.CONSTRUCTOR: Style.CONSTRUCTOR,
        }
        spelling, owner = cursor.spelling, cursor.semantic_parent
        if cursor.kind not in styles or spelling.startswith("_"):
            return None
        if re.match(r"operator\b", spelling) and spelling not in _OPERATORS:
            return None
        style, name = styles[cursor.kind], _qualified(cursor)
        if cursor.kind is not CursorKind.FUNCTION_DECL and cursor.lexical_parent != owner:
            return None  # It is the definition of a method that its class has declared.
        is_inline = cursor.get_definition() is not None
        is_virtual = style is Style.METHOD and cursor.is_virtual_method()
        if not (is_inline or is_virtual or cursor.mangled_name in self._defined):
            return None
        if cursor.availability is not AvailabilityKind.AVAILABLE:
            self.skipped[name] = "It is deprecated."
            return None
        if cursor.type.kind is TypeKind.FUNCTIONPROTO and cursor.type.is_function_variadic():
            self.skipped[name] = "It takes a variable number of arguments."
            return None
        parameters = [
            Parameter(each.spelling, self._describe(each.type), _has_default(each))
            for each in cursor.get_arguments()
        ]
        result = self._describe(cursor.result_type)
        if style is Style.CONSTRUCTOR:
            if owner.is_abstract_record():
                return None
            result = self._describe(owner.type)
            name = result.key
        elif style is Style.METHOD and cursor.is_static_method():
            style = Style.FUNCTION
        elif style is Style.METHOD:
            parameters.insert(0, self._object_of(cursor, cursor.is_const_method()))
        symbol, comment = cursor.mangled_name or name, cursor.raw_comment or ""
        return Function(name, symbol, style, result, tuple(parameters), header, comment, is_inline)

    def _object_of(self, member: Cursor, is_const: bool) -> Parameter:
        own = self._describe(member.semantic_parent.type)
        return Parameter("this", replace(own, pointers=1, is_const=is_const, target=own.spelling))

    def _describe(self, given: ClangType) -> Type:
        canonical, spelling = given.get_canonical(), self._spell(given)
        if canonical.kind in (TypeKind.POINTER, TypeKind.LVALUEREFERENCE):
            bare, names = _without_typedefs(given)
            pointee = bare.get_pointee() if bare.kind is canonical.kind else canonical.get_pointee()
            inner = self._describe(pointee)
            target = re.sub(r"^const (?!.*\*)|(?<=\*) ?const$", "", self._spell(pointee))
            inner = replace(inner, spelling=spelling, target=target)
            if canonical.kind is TypeKind.LVALUEREFERENCE:
                return replace(inner, is_reference=True)
            if inner.kind is Kind.VOID and not inner.pointers:
                names = [*names, *_without_typedefs(pointee)[1]]
                if names and not _GENERIC_POINTER.search(names[-1]):
                    inner = replace(inner, kind=Kind.OBJECT, key=names[-1])
            return replace(inner, pointers=inner.pointers + 1)
        key = canonical.spelling.removeprefix("const ")
        kind = _KINDS.get(canonical.kind, Kind.OTHER)
        if kind is Kind.OBJECT:
            kind = next((k for name, k in _STANDARD.items() if re.fullmatch(name, key)), kind)
        elif kind is Kind.INTEGER and "bool" in spelling.lower():
            kind = Kind.BOOL
        found = Type(spelling, kind, key, is_const=canonical.is_const_qualified())
        if kind is Kind.ENUM:
            members = canonical.get_declaration().get_children()
            constants = (each for each in members if each.kind is CursorKind.ENUM_CONSTANT_DECL)
            return replace(found, values=tuple((self._name(c), c.enum_value) for c in constants))
        if kind is Kind.FUNCTION and not canonical.is_function_variadic():
            bare = _without_typedefs(given)[0]
            bare = bare if bare.kind is TypeKind.FUNCTIONPROTO else canonical
            parts = (bare.get_result(), *bare.argument_types())
            return replace(found, signature=tuple(map(self._describe, parts)))
        return found

    def _spell(self, given: ClangType) -> str:
        """Spells a type so that it can be used outside its class and its namespace."""
        if not self.api.is_cxx or re.fullmatch(r"(std::)?(s?size|u?int\d+)_t", given.spelling):
            return str(given.spelling)
        return re.sub(r"basic_(\w+)<char>", r"\1", given.get_canonical().spelling)

    def _name(self, constant: Cursor) -> str:
        return _qualified(constant) if self.api.is_cxx else str(constant.spelling)


def _without_typedefs(given: ClangType) -> tuple[ClangType, list[str]]:
    """Returns the type that a name stands for, and the names on the way to it."""
    names = []
    while given.kind in (TypeKind.TYPEDEF, TypeKind.ELABORATED):
        if given.kind is TypeKind.ELABORATED:
            given = given.get_named_type()
        else:
            names.append(given.get_declaration().spelling)
            given = given.get_declaration().underlying_typedef_type
    return given, names


def _qualified(cursor: Cursor) -> str:
    names, scope = [cursor.spelling], cursor.semantic_parent
    while scope is not None and scope.semantic_parent is not None:
        is_named = re.fullmatch(r"\w+", scope.spelling) and scope.kind is not CursorKind.ENUM_DECL
        if is_named or (scope.kind is CursorKind.ENUM_DECL and scope.is_scoped_enum()):
            names.insert(0, scope.spelling)
        scope = scope.semantic_parent
    return "::".join(names)


def _has_default(parameter: Cursor) -> bool:
    return any(token.spelling == "=" for token in parameter.get_tokens())
