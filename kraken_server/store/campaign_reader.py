"""The files and tables of a campaign's folder, and a reader that is safe while it runs."""

import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, TypeAdapter

from kraken_server.errors import ConflictError, DamagedError, KrakenError
from kraken_server.models import (
    Bug,
    BugChange,
    Build,
    ChangeCoverage,
    CoveragePoint,
    Day,
    DegreeChange,
    FoundOption,
    Scaling,
    Stacks,
    Summary,
)
from kraken_server.settings import Runner, Settings
from kraken_server.store.changes import ModuleCoverage, NewEvent
from kraken_server.store.database import open_for_reading
from kraken_server.store.files import CorruptDatabaseError
from kraken_server.store.input_files import read_bug_input, read_input
from kraken_server.store.untriaged import Untriaged

M = TypeVar("M", bound=BaseModel)

DATABASE = "campaign.db"
SARIF, MARKDOWN = "kraken.sarif", "kraken.md"  # `kraken fuzz` writes its reports here by default.
SAVED_BUILDS = "saved-builds"
COVERAGE_CACHE = "coverage.cache"
OPTIONS = "options.json"  # Only a campaign that fuzzes options has this file.
OPTION_LIST = TypeAdapter(list[FoundOption])
_SIGNATURES = TypeAdapter(dict[str, str])  # A damaged row may hold a value of any type.

# A `body` is the JSON of the model that the table is named for.
#
# The `outbox` table holds the events that the daemon has yet to copy into its own database. They
# are committed with the changes that they report, so a kill loses none. The daemon remembers the
# last number that it copied, and old rows are dropped as new ones come.
MIGRATIONS = [
    """
    CREATE TABLE campaign (only INTEGER PRIMARY KEY, settings TEXT NOT NULL, summary TEXT NOT NULL);
    CREATE TABLE builds (id TEXT PRIMARY KEY, body TEXT NOT NULL);
    CREATE TABLE inputs (name TEXT PRIMARY KEY, parent TEXT, build TEXT, elapsed_s REAL NOT NULL);
    CREATE TABLE points (body TEXT NOT NULL);
    CREATE TABLE degrees (body TEXT NOT NULL);
    CREATE TABLE bugs (id TEXT PRIMARY KEY, body TEXT NOT NULL);
    CREATE TABLE signatures (signature TEXT PRIMARY KEY, bug TEXT NOT NULL REFERENCES bugs);
    CREATE TABLE outbox (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        time TEXT NOT NULL, type TEXT NOT NULL, data TEXT NOT NULL
    )
    """,
    "CREATE TABLE scaling (only INTEGER PRIMARY KEY, body TEXT NOT NULL)",
    # The edges and the regions are compressed with zlib.
    """
    CREATE TABLE coverage (
        path BLOB NOT NULL, id BLOB NOT NULL, has_regions INTEGER NOT NULL,
        edges BLOB NOT NULL, regions BLOB NOT NULL
    )
    """,
    # `rules` holds the deduplication rules under which the bugs' samples were last replayed.
    """
    CREATE TABLE rules (only INTEGER PRIMARY KEY, body TEXT NOT NULL);
    UPDATE bugs
    SET body = json_set(body, '$.campaign', (SELECT json_extract(summary, '$.id') FROM campaign))
    """,
    "CREATE TABLE days (day TEXT PRIMARY KEY, body TEXT NOT NULL)",
    # The settings' diff may be large, so it is kept out of the row that every commit writes.
    """
    CREATE TABLE diff (only INTEGER PRIMARY KEY, patch TEXT);
    CREATE TABLE changed_lines (only INTEGER PRIMARY KEY, body TEXT NOT NULL)
    """,
    # A row of `build_totals` is a `Day`: the last of that build, under that revision or ''.
    """
    CREATE TABLE bug_history (bug TEXT NOT NULL, body TEXT NOT NULL);
    CREATE INDEX history_by_bug ON bug_history (bug);
    INSERT INTO bug_history SELECT id, json_object(
        'time', json_extract(body, '$.first_seen_at'), 'action', 'found', 'author', NULL,
        'build', json_extract(body, '$.found_in'),
        'revision', json_extract(body, '$.found_in_revision')
    ) FROM bugs;
    CREATE TABLE build_totals (
        build TEXT, revision TEXT, since TEXT NOT NULL, body TEXT NOT NULL,
        PRIMARY KEY (build, revision)
    );
    INSERT INTO build_totals
    SELECT json_extract(body, '$.build'), coalesce(json_extract(body, '$.revision'), ''),
        day || 'T00:00:00+00:00', body
    FROM days WHERE true ORDER BY day
    ON CONFLICT (build, revision) DO UPDATE SET body = excluded.body
    """,
    # Each build that is kept has its coverage. `dismissed` holds the ids of hidden suggestions.
    """
    ALTER TABLE coverage ADD COLUMN build TEXT;
    UPDATE coverage SET build = (SELECT json_extract(summary, '$.build') FROM campaign);
    CREATE TABLE dismissed (id TEXT PRIMARY KEY)
    """,
]

MOST_POINTS = 1000  # A chart gets at most this many points.

# These errors come from the machine's state, and say nothing against the file.
_TRANSIENT_ERRORS = {
    *(sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL),
    *(sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_FULL),
}


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Raises DamagedError if the campaign's database, or a value in it, cannot be read."""
    try:
        yield
    except CorruptDatabaseError as error:
        raise _damaged(folder, error.reason) from None
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _TRANSIENT_ERRORS:
            raise ConflictError(f"Cannot read {folder}: {error}.", "Try again.") from None
        raise _damaged(folder, str(error)) from None
    except (ValueError, TypeError, MemoryError, zlib.error):  # Their text could quote a secret.
        raise DamagedError(folder, f"{DATABASE} holds a value that cannot be read") from None


def _damaged(folder: Path, reason: str) -> DamagedError:
    return DamagedError(folder, f"SQLite reports '{reason}' for {DATABASE}")


class BugFiles:
    """The paths of a bug's files, within its campaign's folder."""

    def __init__(self, campaign_folder: Path, bug: str) -> None:
        folder = campaign_folder / "bugs" / bug
        # These two are plain files. `read_bug_input` gives them with their options.
        self.reproducer = folder / "input"  # the best input known, which is minimised in time
        self.original = folder / "original"  # the input with which the bug was first found
        self.samples = folder / "samples"  # a folder of inputs that reach it by different stacks
        self.report = folder / "report.txt"  # its stack and the sanitizer's output
        self.stacks = folder / "stacks.json"  # each stack of that report, with its source


class CampaignReader:
    """Reads a stored campaign. It takes no lock, and all its calls block."""

    def __init__(self, folder: Path, connection: sqlite3.Connection | None = None) -> None:
        if connection is None and not (folder / DATABASE).is_file():
            raise KrakenError(
                f"{folder} holds no campaign.", "Name the folder that `kraken fuzz -o` was given."
            )
        self.folder = folder
        self.corpus = folder / "corpus"
        self.added_seeds = folder / "seeds"
        self.untriaged = Untriaged(folder)
        with reading(folder):
            self._db = connection or open_for_reading(folder / DATABASE, MIGRATIONS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the database."""
        self._db.close()

    def settings(self) -> Settings | None:
        """Returns the campaign's settings, or None before its first commit."""
        query = "json_set(settings, '$.diff', (SELECT patch FROM diff)) FROM campaign"
        return next(iter(self._select(Settings, query)), None)

    def changed_lines(self) -> ChangeCoverage | None:
        """Returns the verdict on the diff's lines, or None without a diff or a verdict."""
        if not ((summary := self.summary()) and summary.changed_lines):
            return None
        return next(iter(self._select(ChangeCoverage, "body FROM changed_lines")), None)

    def summary(self) -> Summary | None:
        """Returns the campaign's state and figures, or None before its first commit."""
        return next(iter(self._select(Summary, "summary FROM campaign")), None)

    def scaling(self) -> Scaling:
        """Returns what the autoscaler last recorded about the number of workers."""
        return next(iter(self._select(Scaling, "body FROM scaling")), Scaling())

    def options(self) -> list[FoundOption]:
        """Returns the options that the target was found to have, if the campaign fuzzes them."""
        if not ((settings := self.settings()) and settings.fuzz_options):
            return []
        try:
            return OPTION_LIST.validate_json((self.folder / OPTIONS).read_bytes())
        except FileNotFoundError:
            return []
        except (OSError, ValueError):
            cause = f"Cannot read {self.folder / OPTIONS}."
            raise KrakenError(cause, "Run the campaign again, which writes it anew.") from None

    def bugs(self) -> list[Bug]:
        """Returns every bug, whatever its status, oldest first."""
        return self._select_bugs("ORDER BY rowid")

    def bug(self, bug_id: str) -> Bug | None:
        """Returns the bug with this id, if there is one."""
        return next(iter(self._select_bugs("WHERE id = ?", bug_id)), None)

    def history(self, bug: str) -> list[BugChange]:
        """Returns what has happened to a bug, oldest first."""
        return self._select(BugChange, "body FROM bug_history WHERE bug = ? ORDER BY rowid", bug)

    def stacks(self, bug: str) -> Stacks | None:
        """Returns the stacks of a bug's report, or None for a bug that release 1.0 stored."""
        path = BugFiles(self.folder, bug).stacks
        try:
            return Stacks.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return None
        except (OSError, ValueError):
            raise ConflictError(f"Cannot read {path}.", "Restore it, or remove it.") from None

    def reproducer(self, bug: str) -> bytes | None:
        """Returns the best input for a bug, or None if its file cannot be read."""
        try:
            return read_bug_input(BugFiles(self.folder, bug).reproducer)
        except OSError:
            return None

    def inputs_of(self, bug: str) -> list[bytes]:
        """Returns the distinct stored inputs that have hit a bug, with its reproducer first."""
        files = BugFiles(self.folder, bug)
        found: dict[bytes, None] = {}
        for path in (files.reproducer, files.original, *self.samples(bug)):
            read = read_input if path.parent == files.samples else read_bug_input
            with suppress(OSError):
                found[read(path)] = None
        return list(found)

    def samples(self, bug: str) -> list[Path]:
        """Returns the paths of a bug's samples, in order of name."""
        return sorted(BugFiles(self.folder, bug).samples.glob("*"))

    def build(self) -> Build | None:
        """Returns the current build, under the revision that it was last given with."""
        if not (summary := self.summary()):
            return None
        found = self._select(Build, "body FROM builds WHERE id = ?", summary.build)
        return found[0].model_copy(update={"revision": summary.revision}) if found else None

    def builds(self) -> list[Build]:
        """Returns every build that the campaign has had, oldest first."""
        return self._select(Build, "body FROM builds ORDER BY rowid")

    def days(self) -> list[Day]:
        """Returns the campaign's figures for each day, oldest first."""
        return self._select(Day, "body FROM days ORDER BY day")

    def build_totals(self) -> list[tuple[datetime, Day]]:
        """Returns when each build was first fuzzed, and its last figures, oldest first."""
        rows = self._rows("since, body FROM build_totals ORDER BY rowid")
        with reading(self.folder):
            return [(datetime.fromisoformat(at), Day.model_validate_json(day)) for at, day in rows]

    def finds(self) -> set[str]:
        """Returns the names of the inputs that fuzzing found, as opposed to seeds."""
        return {name for (name,) in self._rows("name FROM inputs WHERE parent > ''")}

    def last_point(self) -> CoveragePoint | None:
        """Returns the latest point of the coverage curve, if there is one."""
        query = "body FROM points ORDER BY rowid DESC LIMIT 1"
        return next(iter(self._select(CoveragePoint, query)), None)

    def measured_builds(self) -> list[str]:
        """Returns the ids of the builds whose coverage is stored, ending with the latest."""
        return [
            each for (each,) in self._rows("build FROM coverage GROUP BY 1 ORDER BY max(rowid)")
        ]

    def dismissed(self) -> set[str]:
        """Returns the ids of the suggestions that have been dismissed."""
        return {each for (each,) in self._rows("id FROM dismissed")}

    def coverage(self, build: str | None = None) -> list[ModuleCoverage]:
        """Returns the coverage of a build, or of the latest. It refuses one built for AFL++."""
        if (summary := self.summary()) and summary.runner == Runner.AFL:
            cause = "A target that was built for AFL++ does not say where its edges are."
            raise KrakenError(cause, "Rebuild it with kraken-cc.")
        rows = self._rows(
            "path, id, has_regions, edges, regions FROM coverage WHERE build IS "
            "coalesce(?, (SELECT build FROM coverage ORDER BY rowid DESC LIMIT 1)) ORDER BY rowid",
            build,
        )
        with reading(self.folder):
            return [
                ModuleCoverage(path, module, bool(has_regions), *map(zlib.decompress, counts))
                for path, module, has_regions, *counts in rows
            ]

    def signatures(self) -> dict[str, str]:
        """Returns the id of the bug that each signature leads to."""
        with reading(self.folder):
            return _SIGNATURES.validate_python(dict(self._rows("signature, bug FROM signatures")))

    def reviewed_rules(self) -> list[list[str]]:
        """Returns the deduplication rules under which the bugs' samples were last replayed."""
        with reading(self.folder):
            return next((json.loads(body) for (body,) in self._rows("body FROM rules")), [])

    def degrees(self) -> list[DegreeChange]:
        """Returns the latest changes in the number of workers, oldest first."""
        query = f"body FROM degrees ORDER BY rowid DESC LIMIT {MOST_POINTS}"
        return self._select(DegreeChange, query)[::-1]

    def points(self, most: int = MOST_POINTS) -> list[CoveragePoint]:
        """Returns the coverage curve, thinned evenly to `most` points with both ends kept."""
        rows = [row for (row,) in self._rows("rowid FROM points ORDER BY rowid")]
        kept = json.dumps(rows[:: len(rows) // (most - 1) + 1] + rows[-1:])
        query = "body FROM points WHERE rowid IN (SELECT value FROM json_each(?)) ORDER BY rowid"
        return self._select(CoveragePoint, query, kept)

    def outbox(self, after: int) -> dict[int, NewEvent]:
        """Returns the events whose numbers are above `after`, by number."""
        rows = self._rows("* FROM outbox WHERE number > ? ORDER BY number", after)
        with reading(self.folder):
            return {
                number: NewEvent(datetime.fromisoformat(time), kind, json.loads(data))
                for number, time, kind, data in rows
            }

    def verify(self) -> None:
        """Reads every page of the database, and raises DamagedError if one is not sound."""
        with reading(self.folder):
            (verdict,) = self._db.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise _damaged(self.folder, verdict.splitlines()[-1])

    def _select_bugs(self, clause: str, *values: object) -> list[Bug]:
        """Returns the bugs that a clause selects, each with the campaign's current project."""
        project = "(SELECT json_extract(summary, '$.project') FROM campaign)"
        query = f"json_set(body, '$.project', {project}) FROM bugs {clause}"
        return self._select(Bug, query, *values)

    def _select(self, model: type[M], query: str, *values: object) -> list[M]:
        with reading(self.folder):
            return [model.model_validate_json(body) for (body,) in self._rows(query, *values)]

    def _rows(self, query: str, *values: object) -> list[Any]:
        with reading(self.folder):
            return self._db.execute(f"SELECT {query}", values).fetchall()
