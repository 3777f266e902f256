"""Turns what `--diff` names, a Git revision or a file, into the text of a patch."""

import os
import subprocess
import sys
import tempfile

from kraken_server.cli.output import warn
from kraken_server.diff.patch import SOURCE_SUFFIXES, normalise, parse_patch
from kraken_server.errors import KrakenError
from kraken_server.settings import LONGEST_DIFF
from kraken_server.store.files import explain_os_errors
from kraken_server.util.packages import how_to_install
from kraken_server.util.text import decode_text

# These override whatever a user's configuration says about the format.
_FORMAT = (
    *("--no-color", "--no-ext-diff", "--no-textconv", "--no-relative", "--find-renames"),
    *("--unified=1", "--src-prefix=a/", "--dst-prefix=b/", "--submodule=diff", "-D"),
)
_FETCH_ALL = "Run `git fetch --unshallow`, or in CI, set `fetch-depth: 0` or `GIT_DEPTH: 0`."
_SHOWN_FILES = 3


def read_diff(name: str, source_root: str | None) -> str:
    """Returns the patch in a file or on stdin (`-`), or the changes since a Git revision."""
    if name == "-":
        raw = sys.stdin.buffer.read(LONGEST_DIFF + 1)
    elif os.path.exists(name) and not os.path.isdir(name):
        with explain_os_errors("Check the path."), open(name, "rb") as file:
            raw = file.read(LONGEST_DIFF + 1)
    else:
        raw = _Repository(source_root or ".").changes_since(name)
    text = "" if len(raw) > LONGEST_DIFF else normalise(decode_text(raw, "backslashreplace"))
    if max(len(raw), len(text)) > LONGEST_DIFF:
        remedy = "Give a patch of the files that matter: git diff REF -- PATH... > FILE"
        raise KrakenError(f"The diff is larger than {LONGEST_DIFF >> 20} MiB.", remedy)
    if not parse_patch(text):
        warn(f"the diff from {name} is empty, so there is no change to aim at.")
    return text


class _Repository:
    """The Git repository that a folder is in."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def changes_since(self, revision: str) -> bytes:
        """Returns the changes in the working tree since it branched off from a revision."""
        base = self._merge_base(revision)
        if len(patch := self._run("diff", *_FORMAT, base, "--")) > LONGEST_DIFF:
            warn(
                f"the diff is over {LONGEST_DIFF >> 20} MiB, so only its C and C++ files are read."
            )
            patch = self._run("diff", *_FORMAT, base, "--", *(f":/*{s}" for s in SOURCE_SUFFIXES))
        others = self._run("ls-files", "--others", "--exclude-standard", "--directory", "-z", ":/")
        if new := [
            name for name in os.fsdecode(others).split("\0") if name.endswith(SOURCE_SUFFIXES)
        ]:
            names = ", ".join(new[:_SHOWN_FILES]) + (" and others" if new[_SHOWN_FILES:] else "")
            warn(f"Git does not track {names}, which the diff leaves out. See `git add -N`.")
        return patch

    def _merge_base(self, revision: str) -> str:
        try:
            is_shallow = self._run("rev-parse", "--is-shallow-repository").strip() == b"true"
        except KrakenError as error:
            cause = f"--diff {revision} is no file, and cannot be read as a revision. {error.cause}"
            raise KrakenError(cause, "Give a patch, or run in a Git checkout.") from None
        try:
            commit = self._run(
                "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}"
            )
        except KrakenError:
            cause = f"--diff {revision or repr(revision)} is neither a file nor a Git revision."
            remedy = f"This clone is shallow. {_FETCH_ALL}" if is_shallow else ""
            raise KrakenError(cause, remedy or "Name one revision, and fetch it first.") from None
        try:
            return self._run("merge-base", commit.decode().strip(), "HEAD").decode().strip()
        except KrakenError:
            cause = f"{revision} and HEAD have no common ancestor"
            if is_shallow:
                raise KrakenError(f"{cause} in this shallow clone.", _FETCH_ALL) from None
            raise KrakenError(f"{cause}.", "Name the branch that this one starts from.") from None

    def _run(self, *arguments: str) -> bytes:
        """Returns git's output, cut just past the longest diff. It raises if git fails."""
        command = ["git", "-C", self._folder, *arguments]
        with (
            explain_os_errors(how_to_install("git"), "Cannot run git"),
            tempfile.TemporaryFile() as errors,
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as git,
        ):
            assert git.stdout
            if len(output := git.stdout.read(LONGEST_DIFF + 1)) > LONGEST_DIFF:
                git.kill()
            elif git.wait():
                errors.seek(0)
                raise KrakenError(f"Git says: {' '.join(os.fsdecode(errors.read()).split())}", "")
        return output
