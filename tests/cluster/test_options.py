import os

import pytest

from tests.support import kraken


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--ray", "ray://127.0.0.1:1"], "HOST:PORT"),
        (["--ray", "127.0.0.1"], "HOST:PORT"),
        (["--cores", "0"], "add --ray"),
    ],
)
def test_mistakes_are_explained(options, words):
    done = kraken("serve", "--port", 0, *options)
    assert (done.returncode, words in done.stderr) == (2, True)


def test_without_ray_the_extra_is_named(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['ray'] = None")
    done = kraken("serve", "--ray", "auto", env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert (done.returncode, "`ray` extra" in done.stderr) == (2, True)


def test_a_daemon_by_itself_has_one_node(server):
    nodes = server.api.get("/nodes").json()
    assert (nodes["cluster"], [(n["name"], n["cores"]) for n in nodes["items"]]) == (
        None,
        [("local", 2)],
    )
