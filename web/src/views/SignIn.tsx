import { useEffect, useState } from "preact/hooks";
import { asProblem, fieldError, withQuery } from "../api";
import { Field, Form, textOf } from "../components/Field";
import { useAction } from "../data";
import { live } from "../live";

const REFUSED = "The daemon does not accept that token.";
const PROBLEM_COOKIE = "kraken-sign-on-problem";
const RETRY_MS = 2000;

/** Returns why single sign-on has just failed, if it has. The daemon leaves that in a cookie. */
function takeProblem(): string {
  const text = new RegExp(`(?:^|; )${PROBLEM_COOKIE}=([^;]*)`).exec(document.cookie)?.[1] ?? "";
  // biome-ignore lint/suspicious/noDocumentCookie: the Cookie Store API needs HTTPS
  if (text) document.cookie = `${PROBLEM_COOKIE}=; max-age=0; path=${location.pathname}`;
  return decodeURIComponent(text);
}

/** The form that asks for a token, and the button for single sign-on if the daemon has that. */
export function SignIn() {
  const action = useAction();
  const [problem] = useState(takeProblem);
  const [issuer, setIssuer] = useState<string | null>(null);
  useEffect(() => {
    // The daemon may be restarting, so it is asked until it answers.
    const ask = async () => {
      const response = await fetch("sign-on").catch(() => null);
      if (!response?.ok) return;
      clearInterval(timer);
      setIssuer((await response.json()).issuer);
    };
    const timer = setInterval(ask, RETRY_MS);
    void ask();
    return () => clearInterval(timer);
  }, []);
  const signIn = async (token: string) => {
    if (!/^[ -~]+$/.test(token))
      throw fieldError("token", "Enter a token. It has only ASCII characters.");
    await live.signIn(token).catch((error) => {
      throw asProblem(error).status === 401 ? fieldError("token", REFUSED) : error;
    });
    location.reload();
  };
  const hasSessionEnded = live.token?.issuer || live.refusal.includes("session");
  const refusal = hasSessionEnded
    ? "Your session has ended. Sign in again."
    : `${REFUSED} ${live.refusal.includes("expired") ? "It has expired." : "It may have been revoked."}`;
  return (
    <Form
      class="card narrow"
      action={action}
      fields={["token"]}
      button="Sign in"
      busy="Signing in…"
      onSubmit={(form) => action.run(() => signIn(textOf(form, "token")))}
    >
      <h1>Sign in</h1>
      {(problem || live.connection === "refused") && !action.problem && (
        <p class="notice warn" role="alert">
          {problem || refusal}
        </p>
      )}
      {issuer && (
        <p>
          <a
            class="button primary"
            href={withQuery("sign-on/start", { view: location.hash.slice(1) })}
          >
            Sign in at {new URL(issuer).host}
          </a>
        </p>
      )}
      <Field
        name="token"
        label="Token"
        hint="Use the daemon's KRAKEN_TOKEN, the token that it printed on its first start, or a token from an operator."
        input={{ type: "password" }}
      />
    </Form>
  );
}
