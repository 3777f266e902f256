"""Where each peer's tools are, and how they get there."""

import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from benchmarks.work import WORK, digest, run, update

_SCRIPTS = Path(__file__).parent


@dataclass(frozen=True)
class Tool:
    """A peer that the script of the same name builds from source."""

    name: str
    version: str

    @property
    def folder(self) -> Path:
        return WORK / "tools" / self.name

    @property
    def identity(self) -> str:
        return digest([self._script], self.version)

    @property
    def _script(self) -> Path:
        return _SCRIPTS / f"{self.name}.sh"

    def install(self) -> None:
        update(
            WORK / "tools" / f"{self.name}.stamp",
            self.identity,
            f"{self.name} {self.version}",
            lambda: run(["bash", self._script, self.folder], {"VERSION": self.version}),
        )


AFL_TOOLS = Tool("aflplusplus", "4.21c")
LIBAFL_RUNTIME = Tool("libafl", "0.16.1")
LIBFUZZER_CLANG = "clang-22"


@cache
def clang_version(clang: str) -> str:
    return subprocess.check_output([clang, "-dumpversion"], text=True).strip()
