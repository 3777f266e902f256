"""The seeds may lie in the campaign's own folder."""

import hashlib
import os
from pathlib import Path

from kraken_server.corpus.seed_files import list_seeds, list_seeds_and_corpus
from kraken_server.store.campaign_reader import CampaignReader
from kraken_server.store.campaign_writer import CampaignWriter
from tests.support import fuzz, titles


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def names(files, folder):
    return sorted(os.path.relpath(file.path, folder) for file in files)


def test_only_krakens_own_files_are_skipped(out):
    users = ["a", "bugs/report-1/input", "bugs/b", "copies/c", "corpus/d", "deep/kraken.sarif"]
    krakens = ["campaign.db", "campaign.db-wal", ".incoming", ".incoming-seed", "kraken.sarif"]
    krakens += ["bugs/0123456789ab/input", "untriaged/e", "copies/campaign-format-1.db"]
    write(out, dict.fromkeys(users + krakens, b""))
    assert names(list_seeds([str(out)]), out) == sorted(users)


def test_the_summary_of_several_campaigns_is_no_seed(out):
    write(out, dict.fromkeys(["a", "kraken.sarif", "one/campaign.db"], b""))
    assert names(list_seeds([str(out)]), out) == ["a"]


def test_seeds_in_the_campaigns_folder_are_used_once_and_kept(build, out):
    hashed = f"corpus/{hashlib.sha1(b'a long seed').hexdigest()}"  # as libFuzzer names them
    users = {"top": b"open sesame", "corpus/own": b"x" * 99, hashed: b"a long seed", "seeds/s": b""}
    write(out, users)
    with CampaignWriter(Path(out.name)) as store:
        seeds, stored = list_seeds_and_corpus([str(out)], store)
    assert (names(seeds, out), stored) == (sorted(users), [])

    fuzz(out, build("hashed.c"), "-i", out, runs=1)
    assert titles(out) == ["abort in sesame"]
    write(out, later := {"bugs/later": b"hocus pocus"})
    fuzz(out, build("hashed.c"), "-i", out, runs=1)
    assert titles(out) == ["abort in sesame", "ill in pocus"]

    for target in ("maze.c", "ladder.c"):  # Each new build prunes the corpus.
        fuzz(out, build(target), "-i", out, runs=2000)
    assert {name: (out / name).read_bytes() for name in users | later} == users | later
    with CampaignReader(Path(out.name)) as store:
        seeds, stored = list_seeds_and_corpus([str(out)], store)
    assert names(seeds, out) == ["bugs/later", "corpus/own", "seeds/s", "top"]
    assert names(stored, out / "corpus") == sorted(set(os.listdir(out / "corpus")) - {"own"})
