// Runs an OpenID Connect provider on loopback. Its one argument is JSON; see support.py.
import Provider from "oidc-provider";

const { issuer, keys, redirect } = JSON.parse(process.argv[1]);
const provider = new Provider(issuer, {
  jwks: { keys },
  cookies: { keys: ["only for tests"] },
  pkce: { required: () => true },
  claims: { email: ["email"], groups: ["groups"] },
  clients: [
    { client_id: "dashboard", client_secret: "dashboard-secret", redirect_uris: [redirect] },
    {
      client_id: "ci",
      client_secret: "ci-secret",
      grant_types: ["client_credentials"],
      redirect_uris: [],
      response_types: [],
    },
  ],
  features: {
    clientCredentials: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo: () => ({ scope: "", audience: "kraken", accessTokenFormat: "jwt" }),
    },
  },
  findAccount: (_, id) => ({
    accountId: id,
    claims: () => ({ sub: id, email: `${id}@example.test`, groups: id.split("+") }),
  }),
});
provider.listen(Number(new URL(issuer).port), "127.0.0.1", () => console.log("ready"));
