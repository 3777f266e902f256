"""Turns the daemon's paths into those of a node's copy, and back."""

import os
import re
from pathlib import Path

from msgspec.structs import replace

from kraken_server.cluster.messages import Consignment
from kraken_server.executor.layout import Layout
from kraken_server.executor.records import Fault, RawFrame, Target


def ray_secrets() -> list[str]:
    """The files that a target could take the cluster's token or TLS key from."""
    named = map(os.environ.get, ("RAY_AUTH_TOKEN_PATH", "RAY_TLS_SERVER_KEY"))
    paths = [*filter(None, named), os.path.expanduser("~/.ray/auth_token")]
    return list(filter(os.path.exists, paths))


class Mirror:
    def __init__(self, consignment: Consignment, root: Path) -> None:
        self._consignment = consignment
        self._root = str(root)
        self._held = {*consignment.files, *consignment.target.fence.readable}
        self._origins = {
            os.fsencode(os.path.normpath(name)): os.fsencode(path)
            for name, path in consignment.origins.items()
        }
        self._ours = re.compile(re.escape(bytes(root)) + rb"(/[^\n]*?)(?=\+0x|$)", re.MULTILINE)

    def target(self, depot: Path) -> Target:
        target = self._consignment.target
        variables = {
            name: ":".join(map(self._here, text.split(":")))
            for name, text in target.environment.items()
        }
        return replace(
            target,
            command=list(map(self._here, target.command)),
            twins=list(map(self._here, target.twins)),
            environment=variables,
            cwd=target.cwd and self._root + target.cwd,
            fence=replace(target.fence, hidden=[str(depot), *ray_secrets()], readable=[self._root]),
        )

    def layout_at_home(self, layout: Layout) -> Layout:
        return [replace(module, path=self._at_home(module.path)) for module in layout]

    def fault_at_home(self, fault: Fault) -> Fault:
        def moved(frames: list[RawFrame]) -> list[RawFrame]:
            return [replace(each, path=each.path and self._at_home(each.path)) for each in frames]

        report = self._at_home(fault.report)
        return replace(fault, frames=moved(fault.frames), loop=moved(fault.loop), report=report)

    def _here(self, word: str) -> str:
        option, sign, value = word.partition("=") if word.startswith("-") else ("", "", word)
        is_held = value.startswith("/") and not self._held.isdisjoint(
            [value, *map(str, Path(value).parents)]
        )
        return option + sign + self._root + os.path.normpath(value) if is_held else word

    def _at_home(self, text: bytes) -> bytes:
        return self._ours.sub(lambda match: self._origins.get(match[1], match[1]), text)
