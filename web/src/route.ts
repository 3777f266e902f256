// Reads and builds links. The URL's fragment names the view and its options: #/a/b?option=value.
import { withQuery } from "./api";

/** A view's path and options. */
export interface Route {
  parts: string[];
  query: URLSearchParams;
}

/** Returns the route in the address bar. */
export function currentRoute(): Route {
  const [path = "", query] = location.hash.slice(1).split("?");
  return {
    parts: path.split("/").filter((part) => /^\w+$/.test(part)),
    query: new URLSearchParams(query),
  };
}

/** Returns the link to a view. Empty options are left out. */
export function linkTo(parts: string[], query: Record<string, string | number> = {}): string {
  return withQuery(`#/${parts.join("/")}`, query);
}

/** Returns the link to a campaign, or to one of its views. */
export function campaignLink(id: string, ...parts: string[]): string {
  return linkTo(["campaigns", id, ...parts]);
}

/** Returns the link to a bug's page. */
export function bugLink(bug: { campaign: string; id: string }): string {
  return campaignLink(bug.campaign, "bugs", bug.id);
}

/** Returns the link to a line of a campaign's source. */
export function sourceLink(id: string, file: string, line: number | null): string {
  return linkTo(["campaigns", id, "source"], { file, line: line || "" });
}

/** Returns an option of the current view, or an empty string. */
export function option(name: string): string {
  return currentRoute().query.get(name) ?? "";
}

/** Returns the link to the current view, with some of its options changed. */
export function withOptions(changes: Record<string, string | number>): string {
  const { parts, query } = currentRoute();
  return linkTo(parts, { ...Object.fromEntries(query), ...changes });
}
