"""What the tests of each language share."""

import re
from pathlib import Path

from tests.support import TARGETS, bugs_in, fuzz

SOURCES = TARGETS / "languages"


def by_title(folder):
    return {bug["title"]: bug for bug in bugs_in(folder)}


def report_of(folder, bug):
    return Path(folder, "bugs", bug["id"], "report.txt").read_text()


def fix_one_bug_and_add_another(path, fixed):
    """Edits the lines that are marked so, and moves all the others down."""
    text = re.sub(r"\S.* (#|//) FIXED", fixed, path.read_text())
    path.write_text("\n\n" + re.sub(r"(#|//) NEW_BUG ", "", text))


def check_the_next_build(folder, target, fixed, new, **how):
    """`folder` has three bugs of an earlier build. The target lacks one, and has another."""
    before = by_title(folder)
    kept = before.keys() - {fixed}
    assert len(kept) == 2

    fuzz("gate", target, "--baseline", folder, **how)
    standings = {title: bug["baseline"] for title, bug in by_title("gate").items()}
    assert standings == dict.fromkeys(kept, "known") | {new: "new"}

    fuzz(folder, target, **how)
    after = by_title(folder)
    assert {title: after[title]["id"] for title in before} == {
        t: b["id"] for t, b in before.items()
    }
    statuses = {title: bug["status"] for title, bug in after.items()}
    assert statuses == dict.fromkeys([*kept, new], "open") | {fixed: "fixed"}
