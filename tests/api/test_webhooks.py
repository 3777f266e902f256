import json

from standardwebhooks import Webhook

from tests.daemon import problem
from tests.support import wait_for


def find_a_bug(server, build):
    path = server.create(build("ladder.c"), seeds=[server.upload(b"FUZZ")])
    server.wait_until(path, lambda campaign: campaign["bugs"])
    return path


def test_a_failed_delivery_is_repeated_after_a_kill_and_a_bug_is_told_once(serve, receiver, build):
    server = serve("--webhook-host", receiver.host)
    body = {"url": f"http://{receiver.host}/hook", "types": ["bug.found"]}
    hook = server.api.post("/webhooks", json=body).json()
    assert "secret" not in server.all("/webhooks")[0]
    receiver.statuses = [500]
    path = find_a_bug(server, build)
    route = f"/webhooks/{hook['id']}/deliveries"
    wait_for(lambda: server.all(route)[0]["outcome"] == "HTTP 500")
    server.restart()
    wait_for(lambda: server.all(route)[0]["state"] == "delivered")
    (bug,) = server.all("/bugs")
    wait_for(lambda: server.all(f"{path}/bugs")[0]["count"] > bug["count"])

    (delivery,) = server.all(route)
    assert [headers["webhook-id"] for headers, _ in receiver.messages] == [delivery["id"]] * 2
    for headers, body in receiver.messages:
        message = Webhook(hook["secret"]).verify(body, headers)
        assert (message["type"], message["data"]["id"]) == ("bug.found", bug["id"])


def test_a_redirect_is_a_failure_and_410_disables_it(serve, receiver, build):
    server = serve("--webhook-host", "127.0.0.1")
    hook = server.api.post("/webhooks", json={"url": f"http://{receiver.host}"}).json()
    receiver.statuses = [307, 410]
    find_a_bug(server, build)
    wait_for(lambda: not server.api.get(f"/webhooks/{hook['id']}").json()["enabled"])
    deliveries = server.all(f"/webhooks/{hook['id']}/deliveries")
    assert [each["outcome"] for each in deliveries[:2]] == ["HTTP 307", "HTTP 410"]
    assert json.loads(receiver.messages[0][1])["type"] == "campaign.state"
    assert len(receiver.messages) == 2


def test_only_listed_hosts_are_called(serve, receiver, build):
    server = serve("--webhook-host", receiver.host)
    for url, status in [
        (f"http://localhost:{receiver.server_port}/", 403),
        (f"http://127.0.0.1:{server.port}/", 403),
        (f"http://{receiver.host}@127.0.0.1:{server.port}/", 422),
        (f"ftp://{receiver.host}/", 422),
        ("http://a:b", 422),
    ]:
        problem(server.api.post("/webhooks", json={"url": url}), status)
    hook = server.api.post("/webhooks", json={"url": f"http://{receiver.host}"}).json()
    server.options = ()
    server.restart()
    find_a_bug(server, build)
    route = f"/webhooks/{hook['id']}/deliveries"
    assert "may not call" in wait_for(lambda: server.all(route)[0]["outcome"])
    assert receiver.messages == []


def test_an_odd_redirect_is_one_failed_attempt(serve, build, receiver):
    receiver.statuses, receiver.location = [302], "mailto:x"
    server = serve("--webhook-host", receiver.host)
    hook = server.api.post("/webhooks", json={"url": f"http://{receiver.host}"}).json()
    server.create(build("maze.c"), execs=10)
    deliveries = f"/webhooks/{hook['id']}/deliveries"
    wait_for(lambda: "delivered" in [each["state"] for each in server.all(deliveries)])
    assert "HTTP 302" in [line.get("outcome") for line in server.logged()]
