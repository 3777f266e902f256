import json
import os
import shutil
from pathlib import Path

import pytest

from tests.daemon import problem
from tests.support import TARGETS, codes, corpus_of, run, write_seeds


def uploads_by(server):
    return [entry for entry in server.all("/audit") if entry["action"] == "create_upload"]


def test_pushing_twice_sends_and_changes_nothing(ci):
    ci.compile(name="one"), ci.compile("COUNTING", name="two")
    ci.compile(name="one", folder="asan", asan=True)
    assert ci.push("a", "--sanitized", "asan") == ["created", "created"]
    before, sent = ci.server.all("/campaigns"), len(uploads_by(ci.server))
    builds = [ci.server.api.get(f"/campaigns/{each['id']}/build").json() for each in before]
    assert [len(build["variants"]) for build in builds] == [2, 1]
    assert ci.push("a", "--sanitized", "asan") == ["unchanged", "unchanged"]
    assert (ci.server.all("/campaigns"), len(uploads_by(ci.server))) == (before, sent)

    ci.compile("SHALLOW", name="two")
    assert ci.push("b", "--sanitized", "asan") == ["unchanged", "updated"]
    assert len(uploads_by(ci.server)) == sent + 1
    assert ci.push("b", "--project", "other") == ["created", "created"]
    problem(ci.server.api.patch(ci.path, json={"name": "one"}), 409)


@pytest.mark.parametrize("tag", ["--disable-new-dtags", "--enable-new-dtags", "by path"])
def test_each_twin_gets_its_own_libraries_from_a_container_that_is_gone(ci, tmp_path, tag):
    # Only the seed has this hash. Each of the twin's crashes would cost a process.
    Path("library.c").write_text(f"""
        #include "{TARGETS}/harness.h"
        void library_parse(const uint8_t *data, size_t size) {{
          uint64_t hash = 14695981039346656037U;
          for (size_t i = 0; i < size; i++)
            hash = (hash ^ data[i]) * 1099511628211U;
          sink = hash == 0x973571b0f8a8c691 && data[size];
        }}""")
    for folder, flags in (("build", []), ("asan", ["-fsanitize=address"])):
        (place := tmp_path / "container" / folder).mkdir(parents=True), os.mkdir(folder)
        run("kraken-cc", *flags, "-shared", "-fPIC", "library.c", "-o", place / "libsame.so")
        link = [f"-L{place}", "-lsame", f"-Wl,-rpath,{place},{tag}"]
        link = [place / "libsame.so"] if tag == "by path" else link
        harness = [TARGETS / "uses_library.c", "-fsanitize=fuzzer", "-o", f"{folder}/parser"]
        run("kraken-cc", *flags, *harness, *link)
    ci.push("a", "--sanitized", "asan", "-i", write_seeds(tmp_path / "seeds", b"open sesame"))
    for library in tmp_path.glob("container/*/libsame.so"):
        library.write_text("another job's")
    (bug,) = ci.bugs().values()
    assert (bug["title"], bug["variant"]) == ("heap-buffer-overflow in library_parse", "address")
    assert ci.kraken("repro", f"{ci.server.url}/api/v1/bugs/{bug['id']}").returncode == 1


def test_a_broken_build_is_reported_and_the_last_one_goes_on(ci, build):
    ci.compile(name="one"), ci.compile(name="two")
    assert ci.kraken("push", "build", "--revision", "good", "-j", 1).returncode == 0
    shutil.copy(build("always_aborts.c"), "build/one"), ci.compile("COUNTING", name="two")
    done = ci.kraken("push", "build", "--revision", "bad", "-j", 1)
    assert (done.returncode, "one: " in done.stderr, "always crashes" in done.stderr) == (2, 1, 1)
    one, two = ci.server.all("/campaigns")
    assert (one["revision"], one["health"], two["revision"]) == ("good", "unhealthy", "bad")
    path = f"/campaigns/{one['id']}"
    ci.server.wait_until(path, lambda campaign: campaign["execs"] > one["execs"])
    assert ci.events("build.failed") == ["build.failed"]
    first = ci.kraken("status").stdout.splitlines()
    assert (first[0].split()[:2], "refused" in first[1]) == (["unhealthy", "default/one"], True)

    ci.compile(name="one")
    assert ci.kraken("push", "build", "--revision", "mended", "-j", 1).returncode == 0
    assert ci.server.api.get(path).json()["push_error"] is None


def test_old_builds_go_unless_an_open_bug_needs_them(ci):
    for revision, macros in enumerate([["SHALLOW"], ["FLAKY"], ["COUNTING"], ["DEEP"], []]):
        ci.compile(*macros)
        ci.push(str(revision))
    builds = ci.server.all(f"{ci.path}/builds")
    assert [build["revision"] for build in builds if not build["pruned"]] == ["1", "3", "4"]
    for build in builds:
        assert os.path.exists(build["variants"][0]["command"][0]) != build["pruned"]


def test_a_new_build_prunes_the_finds_that_it_has_no_use_for(ci, tmp_path):
    seeds = write_seeds(tmp_path / "seeds", b"C" * 20)
    ci.compile("COUNTING", "DEEP")
    ci.push("a", "-i", seeds)
    folder = ci.server.folder / ci.path[1:]
    before = corpus_of(folder)
    ci.compile("DEEP")
    ci.push("b", "-i", seeds)
    after = ci.server.api.get(ci.path).json()
    counting = [[data for data in each if data[:1] == b"C"] for each in (before, corpus_of(folder))]
    assert len(counting[0]) > 3
    assert (b"C" * 20 in counting[1], len(counting[1]) < 3) == (True, True)
    assert after["corpus_size"] == len(corpus_of(folder))
    (*_, day) = ci.server.all(f"{ci.path}/days")
    assert (day["revision"], day["execs"], day["edges"]) == ("b", 60_000, after["edges"])
    (listed,) = json.loads(ci.kraken("status", "--json").stdout)["items"]
    assert f"{after['edges']} of {after['edges_total']} edges" in listed["health_evidence"][0]


def test_a_build_that_covers_far_less_prunes_nothing(ci):
    ci.compile(), ci.push("a")
    before = corpus_of(folder := ci.server.folder / ci.path[1:])
    ci.compile("DEAF"), ci.push("b")
    assert set(before) <= set(corpus_of(folder))
    assert "coverage-dropped" in codes(ci.server.api.get(ci.path).json())


def test_a_campaign_that_was_started_takes_a_push_and_closes_its_bugs(ci):
    ci.compile("SHALLOW")
    assert ci.kraken("start", "-j", 1, "--until-bug", "--", "build").returncode == 0
    (started,) = ci.server.all("/campaigns")
    assert ci.server.wait_for_state(f"/campaigns/{started['id']}", "finished")["bugs"] == 1
    ci.compile()
    assert ci.push("b") == ["updated"]
    (campaign,) = ci.server.all("/campaigns")
    assert (campaign["id"], campaign["project"]) == (started["id"], "default")
    assert [bug["status"] for bug in ci.bugs().values()] == ["fixed"]
    assert ci.push("b", "--project", "another") == ["created"]
