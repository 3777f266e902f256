"""A daemon's history of builds, and the bisection of bugs over it."""

import json
from pathlib import Path

import pytest

from kraken_server.models import Build, Variant
from kraken_server.target.saved_builds import thin_history
from kraken_server.triage.bisection import search
from tests.support import kraken, wait_for, write_seeds


def build_named(number):
    variant = Variant(name="fast", command=["/gone"], environment={}, library_path=[])
    return Build(id=f"{number:012x}", revision=f"r{number}", variants=[variant])


@pytest.mark.parametrize(
    ("earlier", "ends"),
    [
        ("........", ("r7", "r8")),
        ("..xxxxxx", ("r1", "r2")),
        ("xxxxxxxx", (None, "r0")),
        ("xx...xxx", ("r4", "r5")),
        ("..??xxx?", ("r1", "r4")),
        ("." * 37 + "x" * 63, ("r36", "r37")),
        ("??", None),
    ],
)
def test_bisection_finds_the_latest_change_from_good_to_bad(earlier, ends):
    *builds, current = map(build_named, range(len(earlier) + 1))
    searching = search(builds, current)
    build = next(searching)
    with pytest.raises(StopIteration) as end:  # noqa: PT012
        for _ in range(13):
            build = searching.send({".": False, "x": True, "?": None}[earlier[int(build.id, 16)]])
    found = end.value.value
    assert (found and (found.last_good, found.first_bad)) == ends


def test_the_history_thins_with_age_and_keeps_to_its_budget(tmp_path):
    history = []
    for number in range(200):
        history.append(build := build_named(number))
        (folder := tmp_path / "saved-builds" / build.id).mkdir(parents=True)
        (folder / "program").write_bytes(b"x" * 100)
        kept = thin_history(tmp_path, history, {build_named(50).id, build.id}, 1000)
        history = [each.model_copy(update={"pruned": each not in kept}) for each in history]
    numbers = [int(each.id, 16) for each in kept]
    assert (len(numbers), 50 in numbers, numbers[-2:]) == (12, True, [198, 199])
    assert sum(n >= 180 for n in numbers) > sum(100 <= n < 180 for n in numbers) > 0


def test_a_bug_that_is_found_late_is_traced_to_the_push_that_brought_it(project, server):
    for number in range(4):
        fault = "if (size == 3000 && digits[2999] == 'z')\n    abort();"
        project.add(fault if number == 2 else f"sink = {number};")
        project.build()
        seeds = ("-i", write_seeds(Path("late"), b"#" + b"z" * 3000)) if number == 3 else ()
        options = ("-j", 1, "--execs", 1, "--revision", f"r{number}", "--json", *seeds)
        done = kraken("push", "out", *options, env=server.environment)
        path = f"/campaigns/{json.loads(done.stdout)['items'][0]['campaign']['id']}"
        server.wait_for_state(path, "finished")
    (bug,) = wait_for(lambda: server.all(f"{path}/bugs"))
    ends = [bug["introduced_in"][end] for end in ("last_good", "first_bad")]
    assert (bug["found_in_revision"], ends) == ("r3", ["r1", "r2"])
