"""A bad JSON body is refused cheaply, on every route that takes one."""

import json
import re
from pathlib import Path

import httpx

from tests.daemon import problem
from tests.support import write_seeds

HEADERS = {"Content-Type": "application/json"}


def bad_bodies(schema):
    """Each is nearly as large as a body may be."""
    yield {f"{number:x}": 0 for number in range(100_000)}
    yield {"x" * 1_000_000: 0}
    yield [[]] * 300_000
    yield ["ab"] * 200_000
    yield ["\n" * 500_000]
    for name, field in schema["properties"].items():
        kinds = {option.get("type") for option in field.get("anyOf", [field])}
        if "array" in kinds:
            yield {name: [0] * 500_000}
        if "object" in kinds:
            yield {name: {f"{number:x}": 0 for number in range(100_000)}}
            yield {name: {"\0" + "x" * 1_000_000: 0}}


def peak_mib(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) >> 10


def test_bad_bodies_take_little_memory_and_get_short_answers(server, build, tmp_path):
    seeds = write_seeds(tmp_path / "seeds", b"FUZZ")
    path = server.create(build("ladder.c"), seeds=[str(seeds)], execs=10)
    server.wait_for_state(path, "finished")
    (bug,) = server.all("/bugs")
    document = httpx.get(f"{server.url}/openapi.json").json()
    before, routes = peak_mib(server.process), 0
    for template, operations in document["paths"].items():
        for method, operation in operations.items():
            content = operation.get("requestBody", {}).get("content", {})
            if "application/json" not in content:
                continue
            routes += 1
            model = content["application/json"]["schema"]["$ref"].rpartition("/")[2]
            subjects = {"campaign_id": bug["campaign"], "bug_id": bug["id"], "name": "shop"}
            url = server.url + template.format(**subjects)
            for body in bad_bodies(document["components"]["schemas"][model]):
                text = json.dumps(body, separators=(",", ":"))
                answer = server.api.request(method, url, content=text, headers=HEADERS)
                problem(answer, 422)
                assert len(answer.content) < 30_000, (template, text[:30])
                assert peak_mib(server.process) - before < 50, (template, text[:30])
    assert routes >= 10
