from tests.support import wait_for, write_seeds


def test_source_coverage_over_http(server, build):
    path = server.create(build("gate.c"), execs=20_000, seed=1, max_cores=1)
    campaign = server.wait_until(path, lambda campaign: campaign["state"] == "finished")
    files = server.api.get(f"{path}/regions").json()["items"]
    assert sum(file["regions"] for file in files) == campaign["regions"]
    top = server.api.get(f"{path}/blockers", params={"limit": 1}).json()["items"][0]
    source = server.api.get(f"{path}/source", params={"file": top["file"]}).json()
    assert "the gate" in source["lines"][top["line"] - 1]["text"]
    assert server.api.get(f"{path}/lcov").text.endswith("end_of_record\n")
    for name in ("README.md", "/etc/passwd", "../../etc/passwd", "a\0b"):
        assert server.api.get(f"{path}/source", params={"file": name}).status_code == 404


def test_rules_and_marks_apply_while_it_runs_and_after(server, build, tmp_path):
    seeds = write_seeds(tmp_path / "seeds", b"1#!!", b"2#!!")
    path = server.create(build("two_lines.c"), seeds=[str(seeds)], max_cores=1)
    server.wait_until(path, lambda campaign: campaign["bugs"] and campaign["execs"])
    server.api.patch(path, json={"split_functions": ["*"]})
    server.wait_until(path, lambda campaign: campaign["bugs"] == 2)
    first, second = (
        f"{path}/bugs/{bug['id']}" for bug in server.api.get(f"{path}/bugs").json()["items"]
    )
    assert len(server.api.get(f"{path}/sarif").json()["runs"][0]["results"]) == 2
    assert server.api.get(f"{first}/original").content == b"1#!!"

    assert server.api.patch(second, json={"status": "ignored"}).json()["status"] == "ignored"
    assert server.api.get(path).json()["bugs"] == 1
    server.api.post(f"{path}/stop")
    marked = server.api.patch(first, json={"duplicate_of": second.split("/")[-1]})
    assert marked.json()["status"] == "ignored"
    assert server.api.get(path).json()["bugs"] == 0
    assert server.api.patch(second, json={"duplicate_of": "nosuchbug"}).status_code == 422


def test_a_constant_crash_leaves_the_api_answering_and_the_disk_flat(server, build):
    path = server.create(build("shallow.c"))
    folder = server.folder / path.lstrip("/")

    def files_after(hits):
        def is_there():
            bugs = server.api.get(f"{path}/bugs").json()["items"]
            return (
                len(bugs) == 2 and all(bug["minimised"] for bug in bugs) and bugs[0]["count"] > hits
            )

        wait_for(is_there)
        return sum(file.stat().st_size for file in (folder / "bugs").rglob("*") if file.is_file())

    early = files_after(20_000)
    assert files_after(200_000) <= 2 * early
