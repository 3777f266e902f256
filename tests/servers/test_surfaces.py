"""A server's bug is a conversation wherever it is shown, and a server's mistakes are explained."""

import json
import shutil
import socket
import subprocess
import tarfile
import tomllib
from pathlib import Path

import pytest

from kraken_server.client import Client
from kraken_server.daemon.bug_bundle import BugBundle
from kraken_server.ipc.parts import split_messages
from kraken_server.store.campaign_reader import CampaignReader
from kraken_server.store.uploads import Uploads
from tests.servers.support import STEPS, TCP, messages_of, seed_folder
from tests.support import TARGETS, bugs_in, codes, fuzz, kraken, reproducer

SHOWN = ["< 220 shop\\r\\n", "> LOGIN", "< 230 welcome\\r\\n", "> ORDER", "< 250 ordered\\r\\n"]


@pytest.fixture(scope="module")
def styles(build):
    return build("servers/styles.c", "-w")


@pytest.fixture(scope="module")
def fuzzed(styles, tmp_path_factory):
    top = tmp_path_factory.mktemp("server")
    wordy = [b"HELLO", b"LOGIN me\r\n", b"LOGIN again", b"ORDER 12", b"REFUND all", b"QUIT"]
    seeds = seed_folder(top / "seeds", wordy)
    fuzz(top / "out", styles, "--socket", "auto", "-i", seeds, arguments=["select"], runs=2000)
    return top / "out"


def lines_of(text):
    return [line.strip() for line in text.splitlines() if line.strip()[:2] in ("< ", "> ")]


def test_a_bug_is_minimised_and_shown_with_the_replies(fuzzed):
    (bug,) = bugs_in(fuzzed)
    assert (bug["conversation"]["socket"], reproducer(fuzzed, bug)) == (TCP, b"".join(STEPS))
    assert lines_of(kraken("bugs", fuzzed).stdout) == [*SHOWN, "> REFUND"]
    done = kraken("repro", fuzzed, bug["id"])
    assert (done.returncode, lines_of(done.stderr)) == (1, [*SHOWN, "> REFUND"])


def test_a_bundle_replays_the_conversation_without_kraken(fuzzed, tmp_path):
    with CampaignReader(fuzzed) as store, tarfile.open("bundle.tar", "w") as archive:
        (bug,) = store.bugs()
        BugBundle(store, bug, Uploads(tmp_path / "uploads"), True).fill(archive, True)
    subprocess.run(["tar", "xf", "bundle.tar"], check=True)
    done = subprocess.run([f"bug-{bug.id}/run.sh"], capture_output=True, text=True)
    assert (done.returncode, lines_of(done.stderr)[-2:]) == (
        134,
        ["< b'250 ordered\\r\\n'", "> b'REFUND'"],
    )


def test_gdb_stops_at_the_bug(fuzzed):
    done = kraken("repro", fuzzed, bugs_in(fuzzed)[0]["id"], "--gdb", input="run\nbt\n", fresh=True)
    assert "in refund" in done.stdout


def test_a_corpus_keeps_its_messages_through_cmin_and_a_resume(fuzzed, styles, out):
    arguments = ["--socket", TCP, "--", styles, "select"]
    assert kraken("cmin", "-i", fuzzed / "corpus", "-o", "small", *arguments).returncode == 0
    assert list(Path("small.parts").iterdir())
    edges = json.loads(kraken("cover", fuzzed, "--json").stdout)["total"]["edges"]
    fuzz(out, styles, "--socket", TCP, "-i", "small", arguments=["select"], runs=1)
    assert kraken("fuzz", "-o", out, "--execs", 2).returncode in (0, 1)
    report = json.loads(kraken("cover", out, "--json").stdout)
    assert report["total"]["edges"] >= edges
    started = (each for file in report["files"] for each in file["functions"])
    assert next(each["lines"] for each in started if each["name"] == "open_at") > 0


def test_a_gate_shows_the_conversation(fuzzed, styles, out):
    fuzz(out, styles, "--socket", TCP, "--baseline", fuzzed, arguments=["select"], status=0)
    assert lines_of((out / "kraken.md").read_text()) == [*SHOWN, "> REFUND"]
    assert "are: `LOGIN`, `ORDER`, `REFUND`" in (out / "kraken.sarif").read_text()


def test_a_bug_is_not_fixed_because_another_socket_is_fuzzed(styles, out):
    seeds = seed_folder(Path("seeds"), STEPS)
    fuzz(out, styles, "--socket", "udp:7070", "-i", seeds, arguments=["udp"], runs=1)
    fuzz(out, styles, "--socket", TCP, arguments=["long"], runs=1)
    (bug,) = bugs_in(out)
    assert bug["status_reason"] == "It was found on udp:7070, which is no longer fuzzed."
    assert kraken("repro", out, bug["id"]).returncode == 1


def test_try_keeps_messages_apart_and_says_what_it_leaves_out(styles, out):
    seeds = seed_folder(Path("seeds"), STEPS)
    fuzz(out, styles, "--socket", TCP, "-i", seeds, "--max-len", 8, arguments=["select"], runs=1)
    Path("more").mkdir()
    for name in ("hello", "old.pcap.gz"):
        Path("more", name).write_bytes(b"HELLO")
    tried = json.loads(kraken("try", out, seeds / "seed", "more", "--json").stdout)
    assert [each["outcome"] for each in tried["items"]] == ["crashed", "ran"]
    assert tried["notes"] == ["more/old.pcap.gz is left out, because it is compressed. Unpack it."]


def test_a_daemon_gives_and_takes_whole_conversations(server, styles, out, monkeypatch):
    monkeypatch.setenv("KRAKEN_URL", server.url)
    monkeypatch.setenv("KRAKEN_TOKEN", server.token)
    seed = seed_folder(Path("seeds"), STEPS) / "seed"
    options = ["--socket", TCP, "-i", seed, "--execs", 1, "--", styles, "select", "seeds"]
    assert "seeds is not sent" in kraken("start", *options, fresh=True).stderr
    with Client(server.url, server.token) as client:
        (campaign,) = client.campaigns()
        server.wait_for_state(f"/campaigns/{campaign.id}", "finished")
        (bug,) = client.bugs(campaign.id)
        assert client.reproducer(bug) == b"".join(STEPS)
        assert split_messages(client.reproducer(bug, packed=True)) == STEPS
    assert kraken("watch", f"default/{campaign.name}", fresh=True).returncode != 2


def test_a_program_gets_a_conversation_as_a_plain_file(build, out):
    seeds = seed_folder(Path("seeds"), [b"two ", b"words"])
    fuzz(out, build("options/second_file.c"), "-i", seeds, arguments=["@@"], runs=1)
    assert b"two words" in [path.read_bytes() for path in (out / "corpus").iterdir()]
    assert not (out / "corpus.parts").exists()


def test_workers_do_not_clash_with_each_other_or_open_a_port(styles, out):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as ours:
        ours.bind(("127.0.0.1", 7070))
        ours.setblocking(False)
        options = ["-j", 2, "--parallelism", "fixed", "--until-bug", "--socket", "udp:7070"]
        assert kraken("fuzz", "-o", out, *options, "--", styles, "udp").returncode == 1
        with pytest.raises(BlockingIOError):
            ours.recv(1)
    assert len(messages_of(out)) == 3


def test_a_server_without_the_flag_is_told_its_port(styles, out):
    done = kraken("fuzz", "-o", out, "--execs", 3000, "--", styles, "udp")
    assert (done.returncode, "Fuzz it with --socket udp:7070" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--socket tcp:80 -- S poll", "listens on tcp:7070, but not on tcp:80."),
        ("--socket auto -- S backend", "listens on tcp:7070 and udp:7071. Name one"),
        ("--socket tcp:7070 -- S none", "never waited for a client on tcp:7070"),
        ("--socket localhost:80 -- S", "--socket: It must be tcp:PORT"),
        ("--socket tcp:70000 -- S", "A port is from 1 to 65535"),
        ("--socket auto -- S @@", "A server has no input file."),
        ("--socket auto --network -- S", "cannot be given the network"),
        ("--socket auto --fuzz-options -- S", "its options cannot be fuzzed"),
    ],
)
def test_a_mistake_is_explained(styles, out, words, cause):
    done = kraken(
        "fuzz", "-o", out, "--execs", 1, *(styles if w == "S" else w for w in words.split())
    )
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr


def test_what_is_not_emulated_is_named(styles, out):
    summary = fuzz(out, styles, "--socket", " TCP:07070", arguments=["backend"], runs=10)
    assert codes(summary) == ["server-other-listeners", "server-outgoing"]


def test_init_offers_a_server(tmp_path):
    for name in ("styles.c", "shop.h"):
        shutil.copy(TARGETS / "servers" / name, name)
    Path("Makefile").write_text("shopd: styles.c\n\t$(CC) -w -o shopd styles.c\n")
    done = kraken("init")
    assert done.returncode == 0, done.stderr
    assert tomllib.loads(Path("kraken.toml").read_text())["campaigns"]["shopd"]["socket"] == TCP
    assert kraken("fuzz", "-o", "out", "--until-bug", "-j", 1).returncode == 1
