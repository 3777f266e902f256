"""A provider's JWTs open the API, and only the right ones do."""

import base64
import hmac
import json
import os
import time
from pathlib import Path

import pytest
from websockets.sync.client import connect

from tests.daemon import problem
from tests.support import ROOT, kraken, wait_for
from tests.teams.support import make_team


@pytest.fixture
def daemon(serve, provider):
    provider.start()
    return serve("--sign-on", provider.write_file())


def status(daemon, token):
    return daemon.client(token).get("/whoami").status_code


def with_algorithm(token, name, key=None):
    def encode(data):
        return base64.urlsafe_b64encode(data).decode().rstrip("=")

    header = json.loads(base64.urlsafe_b64decode(token.split(".")[0] + "==")) | {"alg": name}
    signed = f"{encode(json.dumps(header).encode())}.{token.split('.')[1]}"
    return f"{signed}.{encode(hmac.digest(key, signed.encode(), 'sha256')) if key else ''}"


def test_a_token_with_anything_wrong_is_refused(daemon, provider):
    now, good = int(time.time()), provider.sign()
    impostor = provider.new_key().as_dict(private=True) | {"kid": provider.keys[0].kid}
    wrong = {
        "issuer": provider.sign(iss="https://other.example"),
        "audience": provider.sign(aud="dashboard"),
        "no audience": provider.sign(aud=None),
        "signature": provider.sign(type(provider.keys[0]).import_key(impostor)),
        "unknown key": provider.sign(provider.new_key()),
        "changed claims": ".".join([*provider.sign(sub="8").split(".")[:2], good.split(".")[2]]),
        "no algorithm": with_algorithm(good, "none"),
        "public key as a secret": with_algorithm(good, "HS256", provider.keys[0].as_pem(False)),
        "expired": provider.sign(exp=now - 120),
        "no expiry": provider.sign(exp=None),
        "expiry as text": provider.sign(exp="never"),
        "not yet valid": provider.sign(nbf=now + 120),
        "issued later": provider.sign(iat=now + 120),
        "not a JWT": "a.b.c",
    }
    assert {name: status(daemon, token) for name, token in wrong.items()} == dict.fromkeys(
        wrong, 401
    )
    skewed = [provider.sign(exp=now - 20), provider.sign(nbf=now + 30, iat=now + 30)]
    assert [
        status(daemon, each) for each in (good, *skewed, provider.sign(aud=["a", "kraken"]))
    ] == [200] * 4
    refusal = daemon.client(provider.sign(groups=["sales"])).get("/whoami")
    assert "dev@example.test has no role" in problem(refusal, 403)["detail"]


def test_keys_rotate_and_a_provider_may_be_down(daemon, provider):
    old, new = provider.keys[0], provider.new_key()
    assert status(daemon, provider.sign(old)) == 200
    provider.stop()
    wait_for(lambda: status(daemon, provider.sign(new)) == 503)
    assert (status(daemon, provider.sign(old)), status(daemon, daemon.token)) == (200, 200)
    provider.keys = [new]
    provider.start()
    wait_for(lambda: status(daemon, provider.sign(new)) == 200)
    assert status(daemon, provider.sign(old)) == 401
    provider.stop()
    daemon.restart()
    assert provider.issuer in problem(daemon.client(provider.sign()).get("/whoami"), 503)["detail"]


def test_groups_give_roles_and_changes_name_the_person(daemon, provider, build):
    shop, bank = (make_team(daemon, name, build("ladder.c")) for name in ("shop", "bank"))
    both = daemon.client(provider.sign(groups=["shop-dev", "bank-dev"]))
    edit = {"note": "Mine."}
    assert (
        both.patch(f"/bugs/{shop.bug['id']}", json=edit).json()["updated_by"] == "dev@example.test"
    )
    problem(both.patch(f"/bugs/{bank.bug['id']}", json=edit), 403)
    assert list(both.patch("/bugs", json={"ids": [bank.bug["id"]], "edit": edit}).json()["refused"])
    assert len(both.get("/bugs").json()["items"]) == 2
    problem(daemon.client(provider.sign()).get(bank.path), 404)
    security = daemon.client(provider.sign(groups=["security", "shop-dev"]))
    assert security.get("/nodes").is_success
    assert security.patch(f"/bugs/{shop.bug['id']}", json={"note": "Ours."}).is_success
    problem(security.patch(f"/bugs/{bank.bug['id']}", json=edit), 403)
    entry = shop.api.get("/audit").json()["items"][-1]
    assert (entry["token"], entry["issuer"]) == ("dev@example.test", provider.issuer)
    history = daemon.all(f"{shop.path}/bugs/{shop.bug['id']}/history")
    assert history[-1]["author"] == "dev@example.test"
    with connect(daemon.events_url, subprotocols=[provider.sign()]) as socket:
        assert json.loads(socket.recv())["campaign"] == shop.campaign["id"]

    job = os.environ | {"KRAKEN_URL": daemon.url, "KRAKEN_TOKEN": provider.token_for_ci()}
    pushed = kraken("push", build("dozes.c"), "--json", env=job)
    assert json.loads(pushed.stdout)["items"][0]["campaign"]["project"] == "shop"
    assert (
        "no project bank" in kraken("push", build("dozes.c"), "--project", "bank", env=job).stderr
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (("https://login", "http://login"), "must start with https://"),
        (("client_id", "clientid"), "Did you mean client_id?"),
        (('"triager"', '"admin"'), "role: It must be"),
        (('{ groups = "security" }', "{}"), "claims: It must not be empty"),
    ],
)
def test_the_manuals_file_is_read_and_a_faulty_one_is_explained(change, words):
    from kraken_server.daemon.sign_on_file import read_providers

    text = (ROOT / "docs/teams.md").read_text().partition("```toml\n")[2].partition("```")[0]
    Path("sign-on.toml").write_text(text, encoding="utf-16")
    assert len(read_providers(Path("sign-on.toml"))) == 2
    Path("sign-on.toml").write_text(text.replace(*change))
    done = kraken("serve", "--port", 0, "--sign-on", "sign-on.toml")
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr
