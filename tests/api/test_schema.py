import shutil
import subprocess
from pathlib import Path

# A request that fits the schema can still be refused, as when it names no real file.
CHECKS = ["--checks=all", "--exclude-checks=positive_data_acceptance"]
CONFIGURATION = """
[parameters]
wait_s = 0
campaign_id = "{campaign}"
bug_id = "{id}"
"""
# A tiny quota on a project that is in use would make the daemon refuse other requests with a 507.
SPARE_PROJECT = """
[[operations]]
include-path = "/api/v1/projects/{name}/limits"
parameters = { name = "spare" }
"""


def test_schemathesis_finds_nothing(serve, build, receiver, tmp_path):
    """The daemon may run only our own target, and call only our own receiver."""
    (allowed := tmp_path / "allowed").mkdir()
    server = serve("--allow-path", allowed, "--webhook-host", receiver.host)
    server.api.post("/webhooks", json={"url": f"http://{receiver.host}"})
    target = shutil.copy(build("ladder.c"), allowed)
    server.wait_for_state(
        server.create(target, seeds=[server.upload(b"FUZZ")], execs=1), "finished"
    )
    (bug,) = server.all("/bugs")
    command = [
        *("schemathesis", "run", f"{server.url}/openapi.json", *CHECKS, "--seed=1"),
        *("--header", f"Authorization: Bearer {server.token}", "--max-examples=4"),
        "--generation-database=none",
    ]
    # First with a campaign and a bug that exist, and then with ones that it makes up.
    for configuration, options in [
        (CONFIGURATION.format(**bug), ["--exclude-method=DELETE", "--phases=coverage,fuzzing"]),
        ("[parameters]\nwait_s = 0", ["--phases=examples,fuzzing,stateful"]),
    ]:
        Path("schemathesis.toml").write_text(configuration + SPARE_PROJECT)
        done = subprocess.run([*command, *options], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout.partition("= WARNINGS =")[0][-6000:] + done.stderr
