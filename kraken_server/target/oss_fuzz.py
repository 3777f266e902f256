"""Applies the files that OSS-Fuzz puts beside a target T: T.dict, T.options, T_seed_corpus.zip.

Each option in T.options that does not take effect as it is written gets a warning that says why.
"""

import configparser
import itertools
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from kraken_server.coverage.elf import open_module
from kraken_server.errors import KrakenError
from kraken_server.ipc.launch import enforced_options
from kraken_server.models import Notice
from kraken_server.settings import Settings
from kraken_server.util.text import decode_text, printable

Options = dict[str, str]

_SANITIZERS = {san: f"{san.upper()}_OPTIONS" for san in ("asan", "lsan", "msan", "tsan", "ubsan")}
_SECTIONS = ("libfuzzer", "env", *_SANITIZERS)
_NO_SECTION = "\0"  # It holds the lines before the first heading.
_LIMITS = {  # libFuzzer's options, each with Kraken's setting, its flag, and a unit
    "max_len": ("max_len", "--max-len", 1),
    "timeout": ("timeout_s", "--timeout", 1),
    "rss_limit_mb": ("memory_bytes", "--memory", 1 << 20),
}
_LARGEST = {"max_len": (1 << 20, "1 MiB (1,048,576 bytes)"), "timeout": (3600, "3,600 seconds")}
_NO_MEMORY_LIMIT = 2**63 - 1  # the most that Settings takes
_NEEDLESS = {"close_fd_mask", "len_control", "use_value_profile", "print_final_stats", "verbosity"}
_SANITIZER_OPTION = re.compile(r"""(?=[^\s:,])([^\s:,=]*)(?:=("[^"]*"|'[^']*'|[^\s:,]*))?""")
_MOST_NAMED = 10  # in one notice
_LONGEST_QUOTE = 100  # characters


class _Remarks:
    """Collects the options that were not used as written. Those with one cause share a warning."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._subjects: dict[tuple[str, str, str], list[str]] = {}

    def add(self, subject: str, cause: str, remedy: str, source: str | None = None) -> None:
        """Records why `subject` is not used. `source` names its origin, if not the options file."""
        if len(subject) > _LONGEST_QUOTE:
            subject = f"{subject[:_LONGEST_QUOTE]}..."
        self._subjects.setdefault((source or self._path, cause, remedy), []).append(subject)

    def overridden(self, subject: str, by: str) -> None:
        """Records that `subject` is not used because the user has set `by`."""
        remedy = "Leave your setting out to use the file's value."
        self.add(subject, f"your own {by} overrides it", remedy)

    def notices(self) -> list[Notice]:
        """Returns one warning for each cause."""
        found = []
        for (source, cause, remedy), subjects in self._subjects.items():
            named, more = ", ".join(subjects[:_MOST_NAMED]), len(subjects) - _MOST_NAMED
            named += f" and {more:,} more" if more > 0 else ""
            message = printable(f"{source}: Kraken does not use {named}, because {cause}.")
            found.append(Notice(code="options", message=message, remedy=printable(remedy)))
        return found


def with_oss_fuzz_files(settings: Settings) -> tuple[Settings, list[Notice]]:
    """Returns the settings with the target's OSS-Fuzz files applied, and warnings about them.

    The user's own settings win over the files.
    """
    program = settings.command[0]
    remarks = _Remarks(f"{program}.options")
    sections = _read_options(f"{program}.options", remarks)
    _check_twins(settings, sections, remarks)
    engine = sections.get("libfuzzer", {})
    if settings.isolated:
        _drop_server_paths(sections, remarks)
    dictionary = _dictionary(program, engine.pop("dict", None), remarks)
    sanitizers = {name: _sanitizer_options(name, sections, remarks) for name in _SANITIZERS}
    leaks = _wants_leaks(settings, [engine, sanitizers["asan"], sanitizers["lsan"]], remarks)
    update: dict[str, Any] = {"leaks": leaks}
    for name, text in engine.items():
        update |= _limit(settings, name, text, remarks)
    update["environment"] = _variables(settings, sections.get("env", {}), remarks)
    for name, options in sanitizers.items():
        _check_sanitizer_options(settings, _SANITIZERS[name], options, leaks, remarks)
    update["environment"] |= _joined_variables(settings, sanitizers)
    update |= {"seeds": [*settings.seeds], "dictionaries": [*settings.dictionaries]}
    for field, path in (("seeds", f"{program}_seed_corpus.zip"), ("dictionaries", dictionary)):
        if path not in update[field] and os.path.isfile(path):
            update[field].append(path)
    return settings.model_copy(update=update), remarks.notices()


def oss_fuzz_files_of(program: str) -> dict[str, str]:
    """Returns the paths of a target's OSS-Fuzz files, by their names within its folder."""
    name, folder = os.path.basename(program), os.path.dirname(program)
    named = _read_options(f"{program}.options", _Remarks("")).get("libfuzzer", {}).get("dict", ".")
    names = [f"{name}.dict", f"{name}.options", f"{name}_seed_corpus.zip", os.path.normpath(named)]
    paths = {each: os.path.join(folder, each) for each in names if not each.startswith(("/", ".."))}
    return {each: path for each, path in paths.items() if os.path.isfile(path)}


# Reading the file


class _Parser(configparser.RawConfigParser):
    """An INI parser that numbers each key, so that a repeated one does not hide the first."""

    # The standard pattern would drop an option that is on the same line as a heading.
    SECTCRE = re.compile(r"\[(?P<header>[^]]+)\]\s*(?:[#;].*)?$")

    def __init__(self) -> None:
        self._numbers = itertools.count()
        marks = ("#", ";", "//")
        super().__init__(
            strict=False, comment_prefixes=marks, inline_comment_prefixes=marks, default_section=""
        )

    def optionxform(self, optionstr: str) -> str:
        """Puts a serial number of nine digits before the key."""
        return f"{next(self._numbers):09}{optionstr}"

    def rows(self) -> list[tuple[str, str, str]]:
        """Returns each option's section, name and value, in the order of the file."""
        rows = ((key, name, text) for name in self.sections() for key, text in self.items(name))
        return [(section, key[9:], text) for key, section, text in sorted(rows) if key[9:]]


def _read_options(path: str, remarks: _Remarks) -> dict[str, Options]:
    # Without its indent, a line is not taken for the rest of the value above it.
    lines = [line.strip() for line in _read_text(path, remarks).splitlines()]
    parser = _Parser()
    try:
        parser.read_file([f"[{_NO_SECTION}]", *lines])
    except configparser.ParsingError as error:  # It has read the other lines.
        for number, _ in error.errors:
            cause = "a line must be a [section] or have the form name = value"
            remedy = "Correct the line, or put # before it."
            remarks.add(f"line {number - 1} ({lines[number - 2]})", cause, remedy)
    sections: dict[str, Options] = {}
    for heading, name, text in parser.rows():
        section, text = heading.strip().lower(), _unquoted(text)
        if section != "env":
            name = name.lstrip("-").lower()
        if section == _NO_SECTION:
            remedy = "Put a heading such as [libfuzzer] on a line of its own above it."
            remarks.add(name, "no [section] comes before it", remedy)
        elif section not in _SECTIONS:
            remedy = _suggestion(section, _SECTIONS) or f"The sections are {', '.join(_SECTIONS)}."
            remarks.add(name, f"it does not know the section [{heading[:_LONGEST_QUOTE]}]", remedy)
        elif section == "env" and name in _SANITIZERS.values():
            options = sections.setdefault(section, {})
            options[name] = f"{options.get(name, '')}:{text}"
        else:
            _set(sections.setdefault(section, {}), name, text, remarks)
    return sections


def _read_text(path: str, remarks: _Remarks) -> str:
    try:
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return decode_text(file.read()).replace("\0", "").replace("\ufeff", "")
        if os.path.lexists(path):
            remarks.add("any of it", "it is not a file", "Replace it with one, or remove it.")
    except OSError as error:
        remarks.add("any of it", f"it cannot be read ({error.strerror})", "Check its permissions.")
    except UnicodeError:
        remarks.add("any of it", "its encoding is neither UTF-8 nor UTF-16", "Save it as UTF-8.")
    return ""


def _set(options: Options, name: str, text: str, remarks: _Remarks) -> None:
    if options.get(name, text) != text:
        remarks.add(f"an earlier value of {name}", "the file sets it again", "Keep only one.")
    options[name] = text


def _unquoted(text: str) -> str:
    return text[1:-1] if re.fullmatch(r""""[^"]*"|'[^']*'""", text) else text


def _suggestion(word: str, known: Iterable[str]) -> str:
    return "".join(f"Did you mean {close}?" for close in get_close_matches(word, known, 1, 0.75))


def _truth(text: str) -> bool | None:
    return configparser.RawConfigParser.BOOLEAN_STATES.get(text.lower())


def _is_valid(settings: Settings, **fields: Any) -> bool:
    with suppress(ValidationError):
        return bool(Settings(command=settings.command, **fields))
    return False


def _check_twins(settings: Settings, sections: dict[str, Options], remarks: _Remarks) -> None:
    for path in (f"{twin}.options" for twin in settings.sanitized):
        if _read_options(path, _Remarks(path)) not in ({}, sections):
            remedy = f"Put its options in {settings.command[0]}.options."
            remarks.add("this file", "a sanitized build uses the target's options", remedy, path)


# The section [libfuzzer]


def _drop_server_paths(sections: dict[str, Options], remarks: _Remarks) -> None:
    """Leaves out the options by which an isolated target could have Kraken read other files."""
    for options in sections.values():
        for name, text in list(options.items()):
            leaves_folder = name == "dict" and (os.path.isabs(text) or ".." in text.split("/"))
            if leaves_folder or name == "LD_LIBRARY_PATH" or "/uploads/sha256-" in text:
                del options[name]
                remarks.add(name, "an isolated target cannot name the server's paths", "Remove it.")


def _dictionary(program: str, named: str | None, remarks: _Remarks) -> str:
    if named is not None:
        if os.path.isfile(path := os.path.join(os.path.dirname(program), named)):
            return path
        remedy = "Give the path from the target's folder."
        remarks.add(f"dict = {named}", "there is no such file", remedy)
    return f"{program}.dict"


def _limit(settings: Settings, name: str, text: str, remarks: _Remarks) -> dict[str, int]:
    """Returns the setting that a libFuzzer option stands for, or nothing if it cannot be used."""
    option = f"{name} = {text}"
    if name in _NEEDLESS:
        remarks.add(option, "it has no need of that option", "Keep it only for libFuzzer.")
        return {}
    if name not in _LIMITS:
        remedy = _suggestion(name, [*_LIMITS, "dict", "detect_leaks"])
        remedy = remedy or "Check that the target works without it."
        remarks.add(option, "it has no such option", remedy)
        return {}
    if not re.fullmatch(r"\+?[0-9]{1,30}", text):
        remarks.add(option, "the value must be a whole number, 0 or more", "Write only digits.")
        return {}
    field, flag, unit = _LIMITS[name]
    value, own = int(text) * unit, getattr(settings, field)
    if name == "rss_limit_mb":
        value = min(value or _NO_MEMORY_LIMIT, _NO_MEMORY_LIMIT)
    if own != Settings.model_fields[field].default:
        if own != value:
            remarks.overridden(option, f"setting ({flag})")
        return {}
    if not value:  # For max_len, this asks for the fuzzer's default.
        if name == "timeout":
            cause = "every run has a time limit, which stays at 1 second"
            remarks.add(option, cause, "Give a number of seconds, up to 3600.")
        return {}
    if name in _LARGEST and value > _LARGEST[name][0]:
        value, words = _LARGEST[name]
        cause = f"{name} can be at most {words}, and has been lowered to that"
        remarks.add(option, cause, "Check that this is enough for the target.")
    if not _is_valid(settings, **{field: value}):
        remarks.add(option, "the value is too small", "Raise it, or give 0 for no limit.")
        return {}
    if own != value:
        _check_spelt_default(settings, field, flag, option, remarks)
    return {field: value}


def _check_spelt_default(
    settings: Settings, field: str, flag: str, option: str, remarks: _Remarks
) -> None:
    """Warns if the file replaces a default that the user gave explicitly.

    Stored settings do not record which defaults were explicit, so the file must win over those.
    Otherwise a campaign would resume, and its bugs would replay, with other limits.
    """
    is_stored = settings.model_fields_set >= {"runner", "pinning", "network", "confinement"}
    if field in settings.model_fields_set and getattr(settings, field) and not is_stored:
        cause = f"it only repeats the default, which {option} replaces"
        remarks.add(f"your own setting ({flag})", cause, "Remove that line from the file.")


def _wants_leaks(settings: Settings, sources: list[Options], remarks: _Remarks) -> bool:
    """Says whether to detect leaks, and removes detect_leaks from each source. One no wins."""
    texts = [options.pop("detect_leaks") for options in sources if "detect_leaks" in options]
    own = _user_options(settings, "ASAN_OPTIONS") | _user_options(settings, "LSAN_OPTIONS")
    insists = bool(_truth(own.get("detect_leaks", "")))
    leaks = settings.leaks and (insists or False not in map(_truth, texts))
    for text in texts:
        option = f"detect_leaks = {text}"
        if _truth(text) is None:
            remarks.add(option, "the value must be 0, 1, no, yes, false or true", "Correct it.")
        elif _truth(text) == leaks:
            if settings.leaks and not leaks:
                _check_spelt_default(settings, "leaks", "--leaks", option, remarks)
        elif insists or not settings.leaks:
            remarks.overridden(option, f"setting ({'--env' if settings.leaks else '--no-leaks'})")
        else:
            remarks.add(option, "another section turns it off", "Keep only one.")
    return leaks


# The section [env], and those of the sanitizers


def _variables(settings: Settings, wanted: Options, remarks: _Remarks) -> Options:
    """Adds [env] to the user's variables. Warnings leave out the values, which may be secret."""
    variables = dict(settings.environment)
    for name, text in wanted.items():
        if name in ("TMPDIR", "PWD"):
            remarks.add(name, "it chooses the target's folders itself", "See --cwd and --writable.")
        elif name in _SANITIZERS.values():
            continue
        elif variables.get(name, text) != text:
            remarks.overridden(name, "setting (--env)")
        elif _is_valid(settings, environment=variables | {name: text}):
            variables[name] = text
        else:
            cause = "a target has at most 200 variables, named with letters, digits and _"
            remarks.add(name, cause, "Correct it, or remove it.")
    return variables


def _user_options(settings: Settings, variable: str) -> Options:
    text = settings.environment.get(variable, "")
    return {name: _unquoted(value) for name, value in _SANITIZER_OPTION.findall(text)}


def _sanitizer_options(section: str, sections: dict[str, Options], remarks: _Remarks) -> Options:
    """Returns a sanitizer's options from its variable in [env], and then from its own section."""
    in_variable = _SANITIZER_OPTION.findall(sections.get("env", {}).get(_SANITIZERS[section], ""))
    options: Options = {}
    for name, text in [*in_variable, *sections.get(section, {}).items()]:
        if re.fullmatch(r"\w+", name) and text and not {'"', "'"} <= set(text):
            _set(options, name, _unquoted(text), remarks)
        else:
            cause = f"an option for [{section}] must have the form name = value"
            remarks.add(f"{name} = {text}", cause, "Correct it.")
    return options


def _check_sanitizer_options(
    settings: Settings, variable: str, options: Options, leaks: bool, remarks: _Remarks
) -> None:
    own = _user_options(settings, variable)
    enforced = enforced_options(variable) | {"detect_leaks": str(int(leaks))}
    runtimes = _runtimes_reading(variable, settings) if options else []
    for name, text in (options | own).items():
        source = variable if name in own else None
        if name in enforced and not _is_same(text, _unquoted(enforced[name])):
            cause = "it sets that sanitizer option itself, so that every bug is seen and reported"
            remedy = "Remove it. To silence a bug, mark it ignored; for leaks, give --no-leaks."
            remarks.add(name if source else f"{name} = {text}", cause, remedy, source)
        if name not in options:
            continue
        option = f"{name} = {options[name]}"
        if not _is_same(text, options[name]):
            remarks.overridden(option, variable)
        elif runtimes and not any(f"{name}\0".encode() in strings for strings in runtimes):
            remarks.add(option, "the target's sanitizer has no such option", "Check its spelling.")


def _is_same(one: str, other: str) -> bool:
    return one == other or (_truth(one) is not None and _truth(one) == _truth(other))


def _runtimes_reading(variable: str, settings: Settings) -> list[bytes]:
    """Returns the .rodata of each build whose sanitizer reads the variable.

    Those strings include the name of every option that the sanitizer knows.
    """
    found = []
    for program in filter(os.path.isfile, [settings.command[0], *settings.sanitized]):
        with suppress(KrakenError), open_module(os.fsencode(program)) as elf:
            strings = elf.section(".rodata").data
            if b"allocator_may_return_null\0" in strings and f"{variable}\0".encode() in strings:
                found.append(strings)
    return found


def _joined_variables(settings: Settings, sanitizers: dict[str, Options]) -> Options:
    """Returns each sanitizer's variable, with the user's options last so that they win."""
    # ASan reads LSAN_OPTIONS after its own variable, and would find Kraken's default there.
    asan = sanitizers["asan"] | _user_options(settings, "ASAN_OPTIONS")
    shared = {name: asan[name] for name in asan.keys() & {"allocator_may_return_null"}}
    variables = {}
    for section, options in (sanitizers | {"lsan": shared | sanitizers["lsan"]}).items():
        variable = _SANITIZERS[section]
        parts = [f"{name}={_spelt_for_sanitizer(text)}" for name, text in options.items()]
        if parts:
            own = settings.environment.get(variable)
            variables[variable] = ":".join([*parts, own] if own else parts)
    return variables


def _spelt_for_sanitizer(text: str) -> str:
    """Formats a value for a sanitizer, which refuses `True` and splits at unquoted separators."""
    if (truth := _truth(text)) is not None:
        return str(int(truth))
    quote = "'" if '"' in text else '"'
    return f"{quote}{text}{quote}" if re.search(r"[\s:,]", text) else text
