// Starts the dashboard, and redraws it when the route, the data or the theme changes.
import "uplot/dist/uPlot.min.css";
import "./style/theme.css";
import "./style/layout.css";
import "./style/components.css";
import "./style/code.css";
import { render } from "preact";
import { storeToken } from "./api";
import { live } from "./data";
import { currentRoute } from "./route";
import { applyTheme, systemTheme } from "./theme";
import { App } from "./views/App";

// Times such as "3m ago" must advance even when no events arrive.
const CLOCK_MS = 5000;

/** Saves the access token from the link, if it has one, and removes it from the address bar. */
function takeToken(): boolean {
  const token = /^#token=(.+)/.exec(location.hash)?.[1];
  if (!token) return false;
  storeToken(token.replace(/(%[0-7][0-9a-f])+/gi, decodeURIComponent));
  history.replaceState(null, "", "#/");
  return true;
}

const root = document.body.appendChild(document.createElement("div"));
const draw = () => render(<App route={currentRoute()} />, root);
let shown = currentRoute().parts.join();

addEventListener("hashchange", () => {
  if (takeToken()) return location.reload();
  draw();
  if (shown === currentRoute().parts.join()) return;
  shown = currentRoute().parts.join();
  scrollTo(0, 0);
  if (document.activeElement === document.body) root.querySelector("main")?.focus();
});
systemTheme.addEventListener("change", () => {
  applyTheme();
  draw();
});
setInterval(draw, CLOCK_MS);

takeToken();
applyTheme();
live.onChange = draw;
live.connect();
draw();
