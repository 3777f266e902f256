"""Inputs with options are stored as plain files, and keep their options wherever they go."""

import hashlib
import io
import json
import os
import shutil
import tarfile
from pathlib import Path

import pytest

from kraken_server.cli.baselines import load_baselines
from kraken_server.cli.campaign_folders import Skipped
from kraken_server.corpus.seed_files import list_seeds
from kraken_server.daemon import backup
from kraken_server.ipc import parts
from kraken_server.settings import Settings
from kraken_server.store.campaign_reader import CampaignReader
from kraken_server.store.input_files import write_input
from kraken_server.store.untriaged import StoredInput, Untriaged
from tests.support import codes, corpus_of, fuzz, kraken, write_seeds

PACKED = parts.join([b"text", b"", b"--loud"])


def inputs_in(*paths):
    return {file.read() for file in list_seeds(map(str, paths))}


def with_options(inputs):
    return {data for data in inputs if parts.split(data)[1:]}


@pytest.fixture(scope="module")
def target(build):
    return build("options/second_file.c")


@pytest.fixture(scope="module")
def fuzzed(target, tmp_path_factory):
    top = tmp_path_factory.mktemp("storage")
    seeds = write_seeds(top / "seeds", b"a b\n")
    fuzz(top / "out", target, "--fuzz-options", "-i", seeds, arguments=["@@"], runs=1500)
    return top / "out"


def test_the_corpus_is_plain_files_with_their_parts_beside_them(fuzzed):
    assert not with_options(corpus_of(fuzzed))
    whole = inputs_in(fuzzed / "corpus")
    assert {hashlib.sha1(data).hexdigest() for data in whole} == {*os.listdir(fuzzed / "corpus")}
    assert len(with_options(whole)) == len(os.listdir(fuzzed / "corpus.parts")) > 0
    assert inputs_in(fuzzed) == inputs_in(fuzzed / "corpus", fuzzed / "corpus.parts") == whole
    with CampaignReader(fuzzed) as reader:
        assert {"--loud", "--rules"} <= {option.name for option in reader.options()}


def test_an_archive_keeps_the_parts(fuzzed):
    with tarfile.open("seeds.tar", "w") as archive:
        for name in ("corpus", "corpus.parts"):
            archive.add(fuzzed / name, f"./{name}")
    assert inputs_in("seeds.tar") == inputs_in(fuzzed / "corpus")


def test_an_untriaged_input_is_a_plain_file(tmp_path):
    untriaged, stored = Untriaged(tmp_path), StoredInput(f"crash-{'0' * 16}", PACKED, b"seen")
    untriaged.save(stored, durable=False)
    assert [path.read_bytes() for path in untriaged.paths()] == [b"text"]
    assert untriaged.load(stored.name) == stored
    untriaged.remove(stored.name)
    assert not list(tmp_path.glob("*/*"))


def test_turning_the_flag_off_loses_and_adds_nothing(fuzzed, build, out):
    shutil.copytree(fuzzed, out)
    before = inputs_in(out / "corpus")
    rebuilt = build("options/second_file.c", "-DWITH_PLAIN_BUG")  # A new build is pruned.
    summary = fuzz(out, rebuilt, "--no-fuzz-options", arguments=["@@"], runs=1)
    after = inputs_in(out / "corpus")
    assert with_options(after) == with_options(before)
    assert after <= before
    assert codes(summary) == ["options-left-out"]
    assert not (out / "options.json").exists()
    fuzz(out, rebuilt, "--fuzz-options", arguments=["@@"], runs=1)
    assert with_options(inputs_in(out / "corpus")) == with_options(before)
    assert (out / "options.json").exists()


def test_cmin_keeps_options_or_says_that_it_cannot(fuzzed, target):
    done = kraken("cmin", "-i", fuzzed / "corpus", "-o", "small", "--", target, "@@")
    assert done.returncode == 0, done.stderr
    assert with_options(inputs_in("small"))
    assert inputs_in("small") <= inputs_in(fuzzed / "corpus")
    done = kraken("cmin", "-i", "small", "-o", "bare", "--no-confinement", "--", target, "@@")
    assert "have options, which were not run or copied" in done.stderr
    assert not Path("bare.parts").exists()


def test_options_go_to_a_daemon_and_come_back(server, target, tmp_path):
    write_input(write_seeds(tmp_path / "seeds", b"a") / "loud", PACKED, Path.write_bytes)
    access = os.environ | {"KRAKEN_URL": server.url, "KRAKEN_TOKEN": server.token}
    options = ["--json", "--fuzz-options", "-i", "seeds", "-j", 1, "--seed", 1, "--execs", 1]
    done = kraken("push", *options, "--", target, "@@", env=access)
    assert done.returncode == 0, done.stderr
    campaign = json.loads(done.stdout)["items"][0]["campaign"]["id"]
    server.wait_for_state(f"/campaigns/{campaign}", "finished")
    folder = server.folder / "campaigns" / campaign
    whole = inputs_in(folder / "corpus")
    assert PACKED in whole

    Path("corpus.tar.gz").write_bytes(server.api.get(f"/campaigns/{campaign}/corpus").content)
    backup.archives.unpack(Path("corpus.tar.gz"), Path("unpacked"))
    assert inputs_in("corpus.tar.gz") == inputs_in("unpacked") == whole

    wanted = [Settings(command=[str(target), "@@"])]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KRAKEN_TOKEN", server.token)
        for source in (server.url, str(folder)):
            (loaded,) = load_baselines(source, wanted, tmp_path, Skipped())
            assert inputs_in(*loaded.corpus) == whole

    assert kraken("export", campaign, "export.tar.gz", env=access).returncode == 0
    server.api.delete(f"/campaigns/{campaign}").raise_for_status()
    assert not folder.exists()
    assert kraken("import", "export.tar.gz", env=access).returncode == 0
    assert inputs_in(folder / "corpus") == whole
    assert (folder / "options.json").exists()

    with tarfile.open("backup.tar", "w") as archive:
        backup.add_backup(archive, server.folder)
    assert backup.restore(Path("backup.tar").absolute(), tmp_path / "restored") == (1, {})
    restored = tmp_path / "restored" / "campaigns" / campaign
    assert inputs_in(restored / "corpus") == whole
    assert (restored / "options.json").read_bytes() == (folder / "options.json").read_bytes()

    with tarfile.open(fileobj=io.BytesIO(), mode="w") as archive:
        backup.add_export(archive, server.folder, folder)
        names = {name.removeprefix(f"campaigns/{campaign}/") for name in archive.getnames()}
    assert {"options.json", f"corpus.parts/{hashlib.sha1(PACKED).hexdigest()}"} <= names
