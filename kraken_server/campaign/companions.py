"""The files that OSS-Fuzz puts beside a target T: T.dict, T.options and T_seed_corpus.zip."""

import configparser
import os
from typing import Any

from pydantic import ValidationError

from kraken_server.models import Notice
from kraken_server.settings import Settings
from kraken_server.text import decode_text, printable

_SANITIZERS = ("asan", "lsan", "msan", "ubsan")
_LIBFUZZER = {  # its option's setting, and the unit; 0 stands for its default
    "max_len": ("max_len", 1),
    "timeout": ("timeout_s", 1),
    "rss_limit_mb": ("memory_bytes", 1 << 20),
}
_LARGEST = {"max_len": 1 << 20, "timeout_s": 3600}
_NEEDLESS = {"close_fd_mask", "len_control", "use_value_profile", "print_final_stats", "verbosity"}


def with_companions(settings: Settings) -> tuple[Settings, list[Notice]]:
    """The user's own settings win. The notices tell of options that have no effect."""
    program = settings.command[0]
    options, unused = _read_options(f"{program}.options")
    engine = options.pop("libfuzzer", {})
    named = engine.pop("dict", None)
    dictionary = os.path.join(os.path.dirname(program), named) if named else f"{program}.dict"
    unused += [f"dict = {named}"] if named and not os.path.exists(dictionary) else []
    variables = options.pop("env", {}) | {
        f"{name.upper()}_OPTIONS": ":".join(map("=".join, options.pop(name).items()))
        for name in _SANITIZERS
        if name in options
    }
    asan = variables.get("ASAN_OPTIONS", "").split(":")
    if engine.pop("detect_leaks", "1") == "0" or "detect_leaks=0" in asan:
        settings = settings.model_copy(update={"leaks": False})
    for name in engine.keys() - _NEEDLESS:
        try:
            settings = _with_option(settings, name, engine[name])
        except (KeyError, ValueError, ValidationError):
            unused.append(f"{name} = {engine[name]}")
    update: dict[str, Any] = {"environment": variables | settings.environment}
    for field, path in (("seeds", f"{program}_seed_corpus.zip"), ("dictionaries", dictionary)):
        given = getattr(settings, field)
        update[field] = given + [path] * (path not in given and os.path.isfile(path))
    message = printable(f"{program}.options: Kraken does not use {', '.join(sorted(unused))}.")
    notice = Notice(code="options", message=message, remedy="Check that the target can do without.")
    return settings.model_copy(update=update), [notice] * bool(unused)


def companions_of(program: str) -> dict[str, str]:
    """Their paths, by their names within the target's folder."""
    name, folder = os.path.basename(program), os.path.dirname(program)
    named = _read_options(f"{program}.options")[0].get("libfuzzer", {}).get("dict", ".")
    names = [f"{name}.dict", f"{name}.options", f"{name}_seed_corpus.zip", os.path.normpath(named)]
    paths = {each: os.path.join(folder, each) for each in names if not each.startswith(("/", ".."))}
    return {each: path for each, path in paths.items() if os.path.isfile(path)}


def _read_options(path: str) -> tuple[dict[str, dict[str, str]], list[str]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.optionxform = str  # type: ignore[method-assign,assignment]
    unused = []
    try:
        if os.path.isfile(path):
            with open(path, "rb") as file:
                parser.read_string(decode_text(file.read()).replace("\0", ""))
    except configparser.ParsingError as error:  # it has read the other lines
        numbers = [number for number, _ in getattr(error, "errors", [])]
        unused += [f"line {number}" for number in numbers] or ["it: it has no [section]"]
    except (OSError, UnicodeError, configparser.Error):
        unused.append("it: it cannot be read")
    return {name.lower(): dict(parser[name]) for name in parser.sections()}, unused


def _with_option(settings: Settings, name: str, text: str) -> Settings:
    field, unit = _LIBFUZZER[name]
    value = min(int(text) * unit, _LARGEST.get(field, 2**62))
    if not value or getattr(settings, field) != Settings.model_fields[field].default:
        return settings
    return Settings.model_validate(settings.given() | {field: value})
