"""The one writer of a campaign's folder.

Files appear whole, by a rename, and before the rows that refer to them. So a kill at any moment
loses nothing that was committed.
"""

import hashlib
import json
import os
import threading
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from zlib import compress

from kraken_server.errors import KrakenError
from kraken_server.models import Build, Day, FoundOption, Summary, now
from kraken_server.settings import Settings
from kraken_server.store.campaign_reader import (
    DATABASE,
    MIGRATIONS,
    MOST_POINTS,
    OPTION_LIST,
    OPTIONS,
    BugFiles,
    CampaignReader,
    reading,
)
from kraken_server.store.changes import Changes
from kraken_server.store.database import lock_folder, open_for_writing
from kraken_server.store.files import write_whole, writing_to
from kraken_server.store.input_files import remove_input, write_bug_input, write_input

_STORED_POINTS = 20_000  # Beyond this, every other point of the coverage curve is dropped.
_OUTBOX_EVENTS = 10_000  # This is ample, since a daemon copies the events at each commit.
_MOST_SAMPLES = 16  # per bug
_MOST_REVISIONS = 100  # per build
# The row of an input that has left the corpus is kept until this many others have been added.
KEPT_LINEAGE = 10_000


class CampaignWriter(CampaignReader):
    """Locks a campaign's folder, making it if need be, and writes to it. All its calls block."""

    def __init__(self, folder: Path) -> None:
        self._made_folder = not folder.exists()
        self._lock = lock_folder(folder)
        with ExitStack() as undo:
            undo.callback(os.close, self._lock)
            with reading(folder):
                super().__init__(folder, open_for_writing(folder / DATABASE, MIGRATIONS))
            undo.callback(self._db.close)
            self.verify()
            undo.pop_all()
        self._incoming = f"{folder}/.incoming"
        self._stored_options: list[FoundOption] | None = None
        self._stored_settings: Settings | None = None

    def close(self) -> None:
        """Unlocks the folder. A campaign that never started leaves nothing behind."""
        unused = False
        with suppress(KrakenError):
            unused = self.summary() is None and not any(self.corpus.glob("*"))
        super().close()
        if unused:
            with suppress(OSError):
                (self.folder / DATABASE).unlink()
                if self._made_folder:
                    self.folder.rmdir()
        os.close(self._lock)

    def commit(self, settings: Settings, summary: Summary, changes: Changes) -> None:
        """Stores the changes: first their files, and then their rows in one transaction."""
        with reading(self.folder), writing_to(self.folder):
            self._write_files(changes)
            with self._db:
                self._write_rows(settings, summary, changes)
                self._trim(changes, summary.corpus_size)
            self._stored_settings = settings
            for name in changes.triaged:
                self.untriaged.remove(name)

    def add_seed(self, data: bytes) -> Path:
        """Stores a seed at once, without waiting for a commit, and returns its path."""
        path = self.added_seeds / hashlib.sha1(data).hexdigest()
        with writing_to(self.folder):
            self.added_seeds.mkdir(exist_ok=True)
            temporary = f"{self._incoming}-seed-{threading.get_ident()}"
            write_input(path, data, partial(write_whole, temporary, durable=False))
        return path

    def relocate(self, old: str, new: str) -> None:
        """Replaces the prefix `old` with `new` in the stored paths, after files have moved."""
        columns = [("campaign", "settings"), ("campaign", "summary"), ("builds", "body")]
        in_json = [json.dumps(text, ensure_ascii=False)[1:-1] for text in (old, new)]
        with writing_to(self.folder), self._db:
            for table, column in columns:
                self._db.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", in_json)
            query = "UPDATE coverage SET path = CAST(replace(path, ?, ?) AS BLOB)"
            self._db.execute(query, (old, new))

    def forget_events(self) -> None:
        """Deletes the stored events, so that no daemon copies them and sends them again."""
        with writing_to(self.folder), self._db:
            self._db.execute("DELETE FROM outbox")

    def _write_files(self, changes: Changes) -> None:
        quickly, durably = (partial(self._place, durable=each) for each in (False, True))
        self.corpus.mkdir(exist_ok=True)
        for name, data, _ in changes.inputs:
            if name not in changes.removed_inputs:
                write_input(self.corpus / name, data, quickly)
        for name in changes.removed_inputs:
            remove_input(self.corpus / name)
        if changes.options is not None and changes.options != self._stored_options:
            self._write_options(changes.options)
        for bug, data in changes.originals.items():
            if not (path := BugFiles(self.folder, bug).original).exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                # A stored bug may have a reproducer but no original. That is its oldest input.
                write_bug_input(path, self.reproducer(bug) or data, durably)
        for (bug, name), data in changes.samples.items():
            BugFiles(self.folder, bug).samples.mkdir(parents=True, exist_ok=True)
            names = {path.name for path in self.samples(bug)}
            if name not in names and len(names) < _MOST_SAMPLES:
                write_input(BugFiles(self.folder, bug).samples / name, data, quickly)
        for bug, (data, report, stacks) in changes.reproducers.items():
            files = BugFiles(self.folder, bug)
            write_bug_input(files.reproducer, data, durably)
            durably(files.report, report.encode())
            durably(files.stacks, stacks.model_dump_json().encode())

    def _write_options(self, options: list[FoundOption]) -> None:
        path = self.folder / OPTIONS
        if options:
            self._place(path, OPTION_LIST.dump_json(options, indent=2), durable=False)
        else:
            with suppress(OSError, ValueError):  # Any other file of that name is the user's.
                if OPTION_LIST.validate_json(path.read_bytes()):
                    path.unlink()
        self._stored_options = options

    def _place(self, path: Path | str, data: bytes, durable: bool) -> None:
        write_whole(self._incoming, path, data, durable)

    def _trim(self, changes: Changes, corpus_size: int) -> None:
        """Drops old rows from the tables that would otherwise grow without limit."""
        for table, most in (("degrees", MOST_POINTS), ("outbox", _OUTBOX_EVENTS)):
            self._db.execute(
                f"DELETE FROM {table} WHERE rowid <= (SELECT max(rowid) - {most} FROM {table})"
            )
        if changes.points:
            (count,) = self._db.execute("SELECT count(*) FROM points").fetchone()
            if count > _STORED_POINTS:
                rows = self._db.execute("SELECT rowid FROM points ORDER BY rowid").fetchall()
                self._db.executemany("DELETE FROM points WHERE rowid = ?", rows[1:-1:2])
        if changes.removed_inputs:
            self._trim_lineage(corpus_size)

    def _trim_lineage(self, corpus_size: int) -> None:
        """Drops the old rows of inputs that are gone, once enough have gathered."""
        (count,) = self._db.execute("SELECT count(*) FROM inputs").fetchone()
        if count > corpus_size + 2 * KEPT_LINEAGE:
            present = set(os.listdir(self.corpus))
            rows = self._db.execute("SELECT name FROM inputs ORDER BY rowid").fetchall()
            gone = [row for row in rows[:-KEPT_LINEAGE] if row[0] not in present]
            self._db.executemany("DELETE FROM inputs WHERE name = ?", gone)

    def _with_history(self, build: Build) -> Build:
        """Returns a build with the first revision that it was stored under, and a list of all."""
        stored = self._select(Build, "body FROM builds WHERE id = ?", build.id)
        given = [name for each in (*stored, build) for name in (each.revision, *each.revisions)]
        names = list(dict.fromkeys(filter(None, given)))
        del names[1 : -_MOST_REVISIONS + 1]
        update = {"revision": next(iter(names), None), "revisions": names, "last_used_at": now()}
        return build.model_copy(update=update)

    def _write_totals(self, summary: Summary, has_run_corpus: bool) -> None:
        """Stores the figures of today and of the current build.

        Until a build has run the corpus, the summary's coverage is partial or the last build's.
        """
        day = Day(day=now().date(), **summary.model_dump(include=set(Day.model_fields)))
        body, build = day.model_dump_json(), (day.build, day.revision or "")
        self._db.execute("REPLACE INTO days VALUES (?, ?)", (str(day.day), body))
        if has_run_corpus:
            self._db.execute(
                "INSERT INTO build_totals VALUES (?, ?, ?, ?) "
                "ON CONFLICT (build, revision) DO UPDATE SET body = excluded.body",
                (*build, now().isoformat(), body),
            )
        else:
            self._db.execute(
                "UPDATE build_totals SET body = json_set(body, '$.bugs', ?) "
                "WHERE build = ? AND revision = ?",
                (day.bugs, *build),
            )

    def _write_coverage(self, changes: Changes) -> None:
        for build in (*changes.pruned_builds, *changes.coverage):
            self._db.execute("DELETE FROM coverage WHERE build = ?", (build,))
        for build, modules in changes.coverage.items():
            self._db.executemany(
                "INSERT INTO coverage VALUES (?, ?, ?, ?, ?, ?)",
                [(*m[:3], compress(m.edges, 1), compress(m.regions, 1), build) for m in modules],
            )
        for suggestion, is_dismissed in changes.dismissals.items():
            adding, removing = (
                "REPLACE INTO dismissed VALUES (?)",
                "DELETE FROM dismissed WHERE id = ?",
            )
            self._db.execute(adding if is_dismissed else removing, (suggestion,))

    def _write_rows(self, settings: Settings, summary: Summary, changes: Changes) -> None:
        insert = self._db.executemany
        if settings is not self._stored_settings:
            insert("REPLACE INTO diff VALUES (1, ?)", [(settings.diff,)])
        if verdict := changes.changed_lines:
            insert("REPLACE INTO changed_lines VALUES (1, ?)", [(verdict.model_dump_json(),)])
        row = (settings.model_dump_json(exclude={"diff"}), summary.model_dump_json())
        insert("REPLACE INTO campaign VALUES (1, ?, ?)", [row])
        if summary.build and summary.edges_total:
            self._write_totals(summary, has_run_corpus=bool(changes.points))
        insert(
            "UPDATE builds SET body = json_set(body, '$.pruned', json('true')) WHERE id = ?",
            [(build,) for build in changes.pruned_builds],
        )
        for build in changes.builds:
            self._db.execute(
                "INSERT INTO builds VALUES (?, ?) "
                "ON CONFLICT (id) DO UPDATE SET body = excluded.body",
                (build.id, self._with_history(build).model_dump_json()),
            )
        insert(
            "INSERT OR IGNORE INTO inputs VALUES (?, ?, ?, ?)",
            [(new.name, new.parent, summary.build, summary.elapsed_s) for new in changes.inputs],
        )
        if changes.scaling:
            insert("REPLACE INTO scaling VALUES (1, ?)", [(changes.scaling.model_dump_json(),)])
        if changes.reviewed_rules is not None:
            insert("REPLACE INTO rules VALUES (1, ?)", [(json.dumps(changes.reviewed_rules),)])
        self._write_coverage(changes)
        insert("INSERT INTO points VALUES (?)", [(p.model_dump_json(),) for p in changes.points])
        insert("INSERT INTO degrees VALUES (?)", [(d.model_dump_json(),) for d in changes.degrees])
        insert(
            "INSERT INTO bugs VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET body = excluded.body",
            [(bug.id, bug.model_dump_json()) for bug in changes.bugs.values()],
        )
        insert(
            "INSERT INTO bug_history VALUES (?, ?)",
            [(bug, change.model_dump_json()) for bug, change in changes.history],
        )
        insert("INSERT OR IGNORE INTO signatures VALUES (?, ?)", changes.signatures.items())
        insert(
            "INSERT INTO outbox (time, type, data) VALUES (?, ?, ?)",
            [(time.isoformat(), kind, json.dumps(data)) for time, kind, data in changes.events],
        )
