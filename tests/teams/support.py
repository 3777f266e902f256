"""Two teams on one daemon, and a real provider of single sign-on."""

import json
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import httpx
from joserfc import jwt
from joserfc.jwk import RSAKey

from tests.support import ROOT

ROLES = ("reader", "triager", "operator")


def upload(api, content, name="file"):
    return (
        api.post("/uploads", content=content, params={"name": name}).raise_for_status().json()["id"]
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@dataclass
class Team:
    name: str
    tokens: dict
    api: httpx.Client  # the operator's
    campaign: dict
    bug: dict
    uploads: list

    @property
    def path(self):
        return f"/campaigns/{self.campaign['id']}"


def make_team(server, name, target, /, **fields):
    """Pushes a campaign with one bug. All its names and contents have the team's name in them."""
    tokens = {role: server.issue(f"{name}-{role}", role, [name]) for role in ROLES}
    api = server.client(tokens["operator"])
    uploads = [
        upload(api, Path(target).read_bytes(), f"{name}-program"),
        upload(api, f"FUZZ {name}-crash".encode(), f"{name}-crash"),
        upload(api, f"FU {name}-seed".encode(), f"{name}-seed"),
    ]
    body = {"command": uploads[:1], "seeds": uploads[1:], "execs": 1, "labels": [f"{name}-label"]}
    body |= {"environment": {"KEY": f"{name}-secret"}, "revision": f"{name}-revision"} | fields
    campaign = api.post("/builds", json=body).raise_for_status().json()["campaign"]
    server.wait_for_state(f"/campaigns/{campaign['id']}", "finished")
    (bug,) = api.get("/bugs").json()["items"]
    api.patch(f"/bugs/{bug['id']}", json={"note": f"{name}-note"}).raise_for_status()
    return Team(name, tokens, api, campaign, bug, uploads)


class Provider:
    """npm's oidc-provider on loopback. Whoever signs in is in the groups that their login lists."""

    def __init__(self):
        self.issuer = f"http://127.0.0.1:{free_port()}"
        self.keys = [self.new_key()]
        self.redirect_url = "http://127.0.0.1/unused"
        self.process = None

    @staticmethod
    def new_key():
        return RSAKey.generate_key(2048, auto_kid=True)

    def start(self):
        keys = [key.as_dict(private=True) for key in self.keys]
        settings = json.dumps({"issuer": self.issuer, "keys": keys, "redirect": self.redirect_url})
        script = Path(__file__).with_name("provider.mjs").read_text()
        self.process = subprocess.Popen(
            ["node", "--input-type=module", "-e", script, settings],
            cwd=ROOT / "web",
            stdout=subprocess.PIPE,
            text=True,
        )
        assert any(line.startswith("ready") for line in self.process.stdout)

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.communicate()
            self.process = None

    def token_for_ci(self):
        """The provider itself issues this one."""
        form = {"grant_type": "client_credentials", "resource": "urn:kraken"}
        answer = httpx.post(f"{self.issuer}/token", data=form, auth=("ci", "ci-secret"))
        return answer.raise_for_status().json()["access_token"]

    def sign(self, key=None, **claims):
        key, now = key or self.keys[0], int(time.time())
        usual = {"iss": self.issuer, "aud": "kraken", "sub": "7", "iat": now, "exp": now + 300}
        usual |= {"email": "dev@example.test", "groups": ["shop-dev"]}
        given = {name: value for name, value in (usual | claims).items() if value is not None}
        return jwt.encode({"alg": "RS256", "kid": key.kid}, given, key)

    def write_file(self, session="8h"):
        Path("sign-on.toml").write_text(f"""
            [[providers]]
            issuer = "{self.issuer}"
            audience = "kraken"
            client_id = "dashboard"
            client_secret = "dashboard-secret"
            scopes = ["email", "groups"]
            session = "{session}"
            grants = [
              {{ claims = {{ groups = "shop-dev" }}, role = "triager", projects = ["shop"] }},
              {{ claims = {{ groups = "bank-*" }}, role = "reader", projects = ["bank"] }},
              {{ claims = {{ groups = "security" }}, role = "reader" }},
              {{ claims = {{ client_id = "ci" }}, role = "operator", projects = ["shop"] }},
            ]
        """)
        return Path("sign-on.toml").absolute()
