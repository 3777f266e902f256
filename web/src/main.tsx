// Starts the dashboard, and redraws it when the route, the data or the theme changes.
import "uplot/dist/uPlot.min.css";
import "./style/theme.css";
import "./style/layout.css";
import "./style/components.css";
import "./style/code.css";
import "./style/print.css";
import { render } from "preact";
import { asProblem, storedToken, storeToken, TOKEN_KEY } from "./api";
import { keepFocusWithin } from "./focus";
import { live } from "./live";
import { currentRoute } from "./route";
import { applyTheme, systemTheme } from "./theme";
import { App } from "./views/App";

// Times such as "3m ago" must advance even when no events arrive.
const CLOCK_MS = 5000;
const TOKEN_IN_LINK = /[#?&]token=(.+)/;

/** Takes the access token out of the link. One that is refused does not replace a stored one. */
async function takeToken(): Promise<void> {
  const written = TOKEN_IN_LINK.exec(location.hash)?.[1];
  if (!written) return;
  history.replaceState(null, "", location.hash.replace(TOKEN_IN_LINK, "") || "#/");
  const token = written.replace(/(%[0-7][0-9a-f])+/gi, decodeURIComponent);
  try {
    await live.signIn(token);
  } catch (error) {
    live.hasBadLink = asProblem(error).status === 401;
    if (!storedToken()) storeToken(token); // The daemon may only be out of reach for now.
  }
}

const root = document.body.appendChild(document.createElement("div"));
const draw = () => render(<App route={currentRoute()} />, root);
let shown = currentRoute().parts.join();

addEventListener("hashchange", () => {
  if (TOKEN_IN_LINK.test(location.hash)) return location.reload();
  draw();
  if (shown === currentRoute().parts.join()) return;
  shown = currentRoute().parts.join();
  scrollTo(0, 0);
  if (document.activeElement === document.body) root.querySelector("main")?.focus();
});
// Another tab has signed in or out.
addEventListener("storage", ({ key }) => (key === TOKEN_KEY || !key) && location.reload());
systemTheme.addEventListener("change", () => {
  applyTheme();
  draw();
});
setInterval(draw, CLOCK_MS);

keepFocusWithin(root);
applyTheme();
live.onChange = draw;
takeToken().then(() => live.connect());
draw();
