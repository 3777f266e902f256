"""Builds a Rust project's cargo-fuzz targets with stable Rust, and adds them to its campaigns."""

import json
import os
import shlex
import shutil
import subprocess
from collections.abc import Container, Sequence
from contextlib import suppress
from pathlib import Path

from kraken_server.analysis.sampling import Sample
from kraken_server.errors import KrakenError
from kraken_server.project.build import LoggedError, Say
from kraken_server.project.checkout import Checkout
from kraken_server.project.own_targets import add_dictionaries, remove_programs
from kraken_server.project.targets import Findings, NewTarget, Skip, TargetKind
from kraken_server.store.files import writing_to
from kraken_server.util.toml import read_toml

MANIFEST = "Cargo.toml"

# With a named platform, Cargo keeps the flags away from build scripts and macros.
_PLATFORM = "x86_64-unknown-linux-gnu"
_LLVM_OPTIONS = (
    "sanitizer-coverage-level=4",
    "sanitizer-coverage-inline-8bit-counters",
    "sanitizer-coverage-pc-table",
    "sanitizer-coverage-trace-compares",
    "simplifycfg-branch-fold-threshold=0",  # Each condition keeps a branch of its own.
    # A comparison of slices stays a call of memcmp(), whose operands the engine can see.
    "max-loads-per-memcmp=0",
    "max-loads-per-memcmp-opt-size=0",
)
_FLAGS = [
    *("--cfg", "fuzzing", "-Cpasses=sancov-module", "-Cdebug-assertions", "-Ccodegen-units=1"),
    *(f"-Cllvm-args=-{option}" for option in _LLVM_OPTIONS),
]
# With less debug information than this, an inlined function has only the last part of its name.
_PROFILE = {"DEBUG": "1", "STRIP": "none", "LTO": "false", "SPLIT_DEBUGINFO": "off"}
_SHOWN_LINES = 30


def fuzz_crates(checkout: Checkout) -> list[Path]:
    """Returns the manifest of each crate that holds cargo-fuzz targets."""
    found = []
    for path in (checkout.root / each for each in checkout.files if each.name == MANIFEST):
        # A project may keep manifests that are templates, or are broken on purpose.
        with suppress(KrakenError, LookupError, TypeError):
            if read_toml(path, "")["package"]["metadata"]["cargo-fuzz"]:
                found.append(path)
    return found


class CargoBuild:
    """The programs of all of a checkout's cargo-fuzz targets. Making this builds them."""

    def __init__(self, checkout: Checkout, say: Say) -> None:
        self._checkout = checkout
        self.programs: dict[Path, Path] = {}  # by their sources, from the checkout's top
        for manifest in fuzz_crates(checkout):
            say(f"Building the targets of {manifest.relative_to(checkout.root)} with Cargo.")
            self._build(manifest)

    def copy(self, source: Path, place: Path) -> None:
        """Puts a target's program in its place."""
        if source not in self.programs:
            cause = f"{source} is not the source of a cargo-fuzz target."
            raise KrakenError(cause, f"List it under [[bin]] in fuzz/{MANIFEST}, or correct it.")
        with writing_to(place.parent):
            place.parent.mkdir(parents=True, exist_ok=True)
            # The old program may be running.
            os.replace(shutil.copy(self.programs[source], f"{place}.new"), place)

    def _build(self, manifest: Path) -> None:
        if not shutil.which("cargo"):
            raise KrakenError("cargo is not installed.", "Install stable Rust, as with rustup.")
        # Two crates may have targets of one name, so each has its own folder.
        root = self._checkout.root
        folder = self._checkout.workspace / "cargo" / manifest.parent.relative_to(root)
        command = ["cargo", "build", "--release", "--bins", "--target", _PLATFORM]
        command += ["--target-dir", str(folder), "--message-format=json-render-diagnostics"]
        variables = {f"CARGO_PROFILE_RELEASE_{name}": text for name, text in _PROFILE.items()}
        flags = [*_FLAGS, *os.environ.get("RUSTFLAGS", "").split()]
        variables["CARGO_ENCODED_RUSTFLAGS"] = "\x1f".join(flags)
        done = subprocess.run(
            command,
            cwd=manifest.parent,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if done.returncode:
            raise LoggedError(
                f"`{shlex.join(command[:4])}` failed in {manifest.parent}.",
                "Check that `cargo build` works there. libfuzzer-sys also needs a C++ compiler.",
                "\n".join(done.stderr.splitlines()[-_SHOWN_LINES:]),
            )
        for message in (json.loads(line) for line in done.stdout.splitlines() if line[:1] == "{"):
            if program := message.get("executable"):
                source = os.path.relpath(message["target"]["src_path"], root)
                self.programs[Path(source)] = Path(program)


def find_cargo_targets(
    findings: Findings, build: CargoBuild, samples: Sequence[Sample], known: Container[str]
) -> None:
    """Adds each cargo-fuzz target, unless the path of its source is `known`."""
    checkout = findings.checkout
    for source, program in sorted(build.programs.items()):
        if str(source) in known:
            continue
        target = NewTarget(findings.new_name(program.name), TargetKind.HARNESS, source)
        try:
            build.copy(source, target.programs(checkout)[0])
            findings.find_seeds(target, samples)
        except KrakenError as error:
            findings.skipped.append(Skip(str(source), error.cause, is_final=False))
            remove_programs(target, checkout)
            continue
        if (checkout.root / (corpus := source.parent.parent / "corpus" / program.name)).is_dir():
            findings.warnings.append(
                f"{corpus} is often left out of version control, so {target.name} does not depend "
                "on it. To start from all of it, add it to that campaign's `seeds`."
            )
        add_dictionaries(target, checkout)
        findings.targets.append(target)
