"""A folder of targets, such as OSS-Fuzz's $OUT, stands for a campaign on each."""

import logging
import os

from kraken_server.errors import KrakenError
from kraken_server.ipc.binary_info import binary_info_of
from kraken_server.ipc.startup import REBUILD
from kraken_server.settings import Settings
from kraken_server.util.text import is_utf8

log = logging.getLogger(__name__)


def is_folder_of_targets(settings: Settings) -> bool:
    return os.path.isdir(settings.command[0])


def find_targets(folder: str) -> list[str]:
    """The names of its harnesses; or if it has none, of its instrumented programs."""
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise KrakenError(f"Cannot read {folder}: {error.strerror}.", "Check the path.") from None
    found = {
        name: marks
        for name in names
        if os.path.isfile(path := os.path.join(folder, name))
        if not name.startswith("afl-") and not name.endswith((".so", ".o")) and ".so." not in name
        if (marks := binary_info_of(path)).is_instrumented or marks.is_harness
    }
    if not found:
        raise KrakenError(f"The folder {folder} holds no target.", REBUILD)
    return [name for name, marks in found.items() if marks.is_harness] or list(found)


def settings_by_target(settings: Settings) -> dict[str, Settings]:
    """Twins are folders too, and are paired by name. A target need not have one in each."""
    folder, *arguments = settings.command
    if files := [path for path in settings.sanitized if not os.path.isdir(path)]:
        cause = f"{folder} is a folder of targets, but the twin {files[0]} is not a folder."
        raise KrakenError(cause, "Name a folder of twins with the same names.")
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
