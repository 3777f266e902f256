"""Finds the targets in a folder, such as OSS-Fuzz's $OUT, so that each gets a campaign."""

import logging
import os

from kraken_server.errors import KrakenError
from kraken_server.ipc.binary_info import binary_info_of
from kraken_server.ipc.startup import REBUILD
from kraken_server.languages import python
from kraken_server.settings import Settings
from kraken_server.store.files import explain_os_errors
from kraken_server.util.text import is_utf8

log = logging.getLogger(__name__)


def find_targets(folder: str) -> list[str]:
    """Returns the names of a folder's harnesses or, if it has none, its instrumented programs."""
    with explain_os_errors("Check the path.", f"Cannot read {folder}"):
        names = sorted(os.listdir(folder))
    found = {
        name: info
        for name in names
        if os.path.isfile(path := os.path.join(folder, name))
        if not name.startswith("afl-") and not name.endswith((".so", ".o")) and ".so." not in name
        if not python.is_interpreter(name)
        if (info := binary_info_of(path)).is_instrumented or info.is_harness
    }
    if not found:
        raise KrakenError(f"The folder {folder} holds no target.", REBUILD)
    return [name for name, info in found.items() if info.is_harness] or list(found)


def settings_by_target(settings: Settings) -> dict[str, Settings]:
    """Returns the settings for each target in the folder that the command names.

    The sanitized builds are given as folders too, and are paired with targets by name. A target
    need not have a build in each of them.
    """
    folder, *arguments = settings.command
    if files := [path for path in settings.sanitized if not os.path.isdir(path)]:
        cause = f"{folder} is a folder of targets, but {files[0]} is not a folder."
        raise KrakenError(cause, "Give a folder of sanitized builds with the same names.")
    found = {}
    for name in find_targets(folder):
        path = os.path.join(folder, name)
        if not is_utf8(name):
            log.warning("warning: %s is left out, because its name is not UTF-8. Rename it.", path)
            continue
        if set(name) & set('"\r\n'):
            log.warning(
                "warning: the bugs of %s will be named by offset, because the symbolizer cannot "
                "take a path with a line break or a double quote. Rename it.",
                path,
            )
        twins = (os.path.join(other, name) for other in settings.sanitized)
        update = {
            "name": f"{settings.name}/{name}" if settings.name else name,
            "command": [path, *arguments],
            "sanitized": list(filter(os.path.isfile, twins)),
        }
        found[name] = settings.model_copy(update=update)
    if not found:
        raise KrakenError(f"No target in {folder} has a name in UTF-8.", "Rename them.")
    return found
