"""Packs a bug with all that reproduces it on another machine, even one without Kraken."""

import os
import shlex
import tarfile

from kraken_server.errors import ConflictError
from kraken_server.ipc.binary_info import binary_info_of
from kraken_server.ipc.launch import own_libraries
from kraken_server.ipc.option_input import OptionInput
from kraken_server.ipc.protocol import SECOND_SUFFIX
from kraken_server.models import Bug, Variant
from kraken_server.settings import Settings
from kraken_server.store.campaign_reader import BugFiles, CampaignReader
from kraken_server.store.files import explain_os_errors
from kraken_server.store.input_files import bug_input_files, read_bug_input
from kraken_server.store.packing import add_bytes, add_tree
from kraken_server.store.uploads import Uploads
from kraken_server.target.command import (
    INPUT_FILE,
    shell_command,
    standalone_command,
    with_input_file,
)
from kraken_server.target.files import FileSet, program_file_set, read_portably
from kraken_server.target.oss_fuzz import with_oss_fuzz_files
from kraken_server.triage import kinds
from kraken_server.triage.repro import (
    CLIENT_SCRIPT,
    HERE,
    MESSAGES,
    BundleManifest,
    choose_build,
    message_files,
)
from kraken_server.util.text import hide_values

_REPLAY_SETTINGS = {"timeout_s", "memory_bytes", "pinning", "extension", "cwd", "socket"}
_SANITIZER_OPTIONS = "abort_on_error=1:halt_on_error=1:print_stacktrace=1:handle_abort=1"


class BugBundle:
    """The files that reproduce one bug: its inputs, its report, its build and a script.

    The constructor blocks. Environment variables may be secret, so their values are included only
    if `with_secrets` is set.
    """

    def __init__(
        self, store: CampaignReader, bug: Bug, uploads: Uploads, with_secrets: bool
    ) -> None:
        self._bug = bug
        self._files = BugFiles(store.folder, bug.id)
        stored, variant = choose_build(store, bug)
        program = variant.command[0]
        if not os.path.isfile(program):
            raise ConflictError(f"The build's file {program} is gone.", "Push a new build.")
        self._secrets = secrets = {} if with_secrets else stored.environment
        given = {name: text for name, text in stored.environment.items() if name not in secrets}
        stored = stored.model_copy(update={"command": variant.command, "environment": given})
        stored = with_oss_fuzz_files(stored)[0]
        variables = {
            name: text
            for name, text in stored.environment.items()
            if name != "LD_LIBRARY_PATH" and (with_secrets or name.endswith("SAN_OPTIONS"))
        }
        named = uploads.named_in([*variant.command, stored.cwd, *variables.values()])
        self._trees = {uploads.content(each): f"files/{i}" for i, each in enumerate(sorted(named))}
        self._file_set: FileSet = {}
        libraries = variant.library_path
        # An interpreter is no use without its environment, so the bundle names it by its path.
        if not uploads.named_in([program]) and not binary_info_of(program).is_python:
            self._file_set = program_file_set(program, libraries)
            program = f"{HERE}/build/{os.path.basename(program)}"
            libraries = [f"{program}.libs"]
        variables["LD_LIBRARY_PATH"] = ":".join(libraries or own_libraries(program))
        fields = stored.model_dump(include=_REPLAY_SETTINGS)
        fields |= {"command": [program, *variant.command[1:]], "environment": variables}
        text = Settings.model_validate(fields).model_dump_json()
        for folder, name in self._trees.items():
            text = text.replace(str(folder), f"{HERE}/{name}")
        withheld = sorted({*secrets, *(stored.environment.keys() - variables.keys())})
        self._manifest = BundleManifest(
            bug=bug, settings=Settings.model_validate_json(text), withheld=withheld
        )
        # The inputs are read once, since the script must go with them and they may be replaced.
        with explain_os_errors("Repair it, or remove it."):
            paths = filter(os.path.exists, (self._files.reproducer, self._files.original))
            self._inputs = {path.name: read_bug_input(path) for path in paths}
        reproducer = OptionInput.parse(self._inputs.get(self._files.reproducer.name, b""))
        self._script = _write_script(self._manifest, variant, reproducer)

    def fill(self, archive: tarfile.TarFile, with_build: bool) -> None:
        """Adds the files to the archive. The build and its script are added only `with_build`."""
        top = f"bug-{self._bug.id}"
        add_bytes(archive, f"{top}/recipe.json", self._manifest.model_dump_json(indent=2).encode())
        for stem, data in self._inputs.items():
            for name, content in bug_input_files(stem, data).items():
                add_bytes(archive, f"{top}/{name}", content)
        if self._bug.conversation:
            for name, message in message_files(self._inputs.get("input", b"")).items():
                add_bytes(archive, f"{top}/{MESSAGES}/{name}", message)
            add_bytes(archive, f"{top}/{CLIENT_SCRIPT.name}", CLIENT_SCRIPT.read_bytes())
        if (report := self._files.report).exists():
            text = hide_values(report.read_bytes().decode(errors="replace"), self._secrets)
            add_bytes(archive, f"{top}/{report.name}", text.encode())
        if with_build:
            add_bytes(archive, f"{top}/run.sh", self._script.encode(), 0o755)
            for folder, name in self._trees.items():
                add_tree(archive, folder, f"{top}/{name}")
            for name, path in self._file_set.items():
                add_bytes(archive, f"{top}/build/{name}", read_portably(path), 0o755)


def _write_script(manifest: BundleManifest, variant: Variant, reproducer: OptionInput) -> str:
    """Returns the text of `run.sh`, which runs the bug's input as Kraken did."""

    def quote(word: str) -> str:
        quoted = "'" + word.replace("'", "'\\''") + "'"
        return with_input_file(quoted.replace(HERE, "'\"$here\"'"), "'\"$input\"'")

    settings, kind = manifest.settings, manifest.bug.kind
    variables = dict(settings.environment)
    command = standalone_command(settings.command, variant.command[0])
    options = f"{_SANITIZER_OPTIONS}:detect_leaks={int(kind == kinds.LEAK)}"
    lines = [f"# {var} was set too. Its value is for operators only." for var in manifest.withheld]
    if variant.sanitizers:
        if kind == kinds.OUT_OF_MEMORY:
            options += f":hard_rss_limit_mb={settings.memory_bytes >> 20}"
        for name in ("ASAN_OPTIONS", "MSAN_OPTIONS", "UBSAN_OPTIONS"):
            variables[name] = ":".join(filter(None, [variables.get(name), options]))
    elif kind == kinds.OUT_OF_MEMORY:
        lines.append(f"ulimit -v {settings.memory_bytes >> 10}")
    limit = f"timeout {(settings.timeout_s or 1) + 5} " if kind == kinds.TIMEOUT else ""
    extension = (settings.extension or "").lstrip(".")
    line = shell_command(command, quote, reproducer.words(INPUT_FILE), beside='"$input"')
    copies = ['cp "${1:-$here/input}" "$input" || exit']
    if reproducer.uses_second_file:
        copies.append(f'cp "${{2:-$here/input{SECOND_SUFFIX}}}" "$input{SECOND_SUFFIX}" || exit')
    if conversation := manifest.bug.conversation:
        client = f'python3 "$here/{CLIENT_SCRIPT.name}" {quote(conversation.socket)}'
        line = f'{client} "${{1:-$here/{MESSAGES}}}" {line}'
        copies = [': > "$input"']
    if reproducer.options:
        lines.append("# Fuzzing chose some of the arguments below. Read them before you run this.")
    return "\n".join(
        [
            "#!/bin/sh",
            f"# Runs the input of bug {manifest.bug.id}, in a scratch folder. It is not confined.",
            'here=$(cd "$(dirname "$0")" && pwd)',
            "scratch=$(mktemp -d) || exit",
            "trap 'rm -rf \"$scratch\"' EXIT",
            f"input=$scratch/input{shlex.quote(f'.{extension}') if extension else ''}",
            *copies,
            f"cd {quote(settings.cwd) if settings.cwd else '$scratch'} || exit",
            "fixed=$(setarch -R true 2>/dev/null && echo setarch -R) # for older sanitizers",
            *lines,
            *(f"export {name}={quote(text)}" for name, text in variables.items() if text),
            f'{limit}$fixed {line} < "$input"\n',
        ]
    )
