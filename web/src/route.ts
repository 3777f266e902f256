// Every view, with its options, is named by the address's fragment: #/a/b?option=value.

export interface Route {
  parts: string[];
  query: URLSearchParams;
}

export function currentRoute(): Route {
  const [path = "", query] = location.hash.slice(1).split("?");
  return {
    parts: path.split("/").filter((part) => /^\w+$/.test(part)),
    query: new URLSearchParams(query),
  };
}

export function linkTo(parts: string[], query: Record<string, string | number> = {}): string {
  const pairs = Object.entries(query).filter(([, value]) => value !== "");
  const text = new URLSearchParams(pairs.map(([name, value]) => [name, `${value}`])).toString();
  return `#/${parts.join("/")}${text && `?${text}`}`;
}

export function campaignLink(id: string, ...parts: string[]): string {
  return linkTo(["campaigns", id, ...parts]);
}

export function sourceLink(id: string, file: string, line: number | null): string {
  return linkTo(["campaigns", id, "source"], { file, line: line || "" });
}

export function option(name: string): string {
  return currentRoute().query.get(name) ?? "";
}

/** This view, with some of its options changed. */
export function withOptions(changes: Record<string, string | number>): string {
  const { parts, query } = currentRoute();
  return linkTo(parts, { ...Object.fromEntries(query), ...changes });
}
