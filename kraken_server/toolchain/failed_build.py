"""Remembers that the LLVM pass did not build, so that not every source file tries it again."""

import json
import os
import re
import time
from contextlib import suppress

from kraken_server.errors import KrakenError

# This outlasts most builds, yet allows a retry if the cause left no trace, as a full disk does.
_REMEMBERED_S = 3600
_SEARCH_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "CCC_OVERRIDE_OPTIONS")
# This matches the folders in which `clang -v` says that it looks for headers and the C++ library.
_SEARCHED_FOLDER = re.compile(
    r'^(?: |ignoring nonexistent directory "|Selected GCC installation: )(/[^"\n]*)"?$',
    re.MULTILINE,
)
_MISSING_HEADER = re.compile(r"error: '([^']+)' file not found")


def paths_that_matter(clang_output: str) -> list[str]:
    """Lists the folders and files that would change if what this build lacked were installed."""
    folders = _SEARCHED_FOLDER.findall(clang_output)
    headers = _MISSING_HEADER.findall(clang_output)
    return folders + [os.path.join(folder, header) for folder in folders for header in headers]


def remember_failure(record: str, error: KrakenError, paths: list[str]) -> None:
    """Writes the failure to the file `record`. It stays valid until one of `paths` changes."""
    contents = {"cause": error.cause, "remedy": error.remedy, "paths": paths}
    with suppress(OSError), open(record, "w") as file:
        json.dump(contents | {"state": _state_of(paths)}, file)


def recall_failure(record: str) -> KrakenError | None:
    """Returns the remembered failure, unless another attempt could now end differently."""
    try:
        age_s = time.time() - os.stat(record).st_mtime
        with open(record) as file:
            contents = json.load(file)
    except (OSError, ValueError):
        return None
    if abs(age_s) > _REMEMBERED_S or contents["state"] != _state_of(contents["paths"]):
        return None
    return KrakenError(contents["cause"], contents["remedy"])


def _state_of(paths: list[str]) -> list[object]:
    return [*map(os.environ.get, _SEARCH_VARIABLES), *map(_time_of_change, paths)]


def _time_of_change(path: str) -> int | None:
    try:
        return os.stat(path).st_ctime_ns  # Package managers set the modification time back.
    except OSError:
        return None
