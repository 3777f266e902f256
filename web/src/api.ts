// Sends requests to the daemon, and stores the access token that they need.
import type { Page } from "./types";

/** The URL that every API path is relative to. */
export const BASE = new URL("api/v1", location.href).href;
const TOKEN_KEY = `kraken-token ${location.pathname}`;

/** A failed request, with the details from the API's problem document. */
export class Problem extends Error {
  /** `status` is 0 if the daemon did not answer. */
  constructor(
    readonly status: number,
    detail: string,
    readonly fields: Record<string, string> = {},
    readonly stderr = "",
  ) {
    super(detail);
  }
}

/** Converts any error to a Problem. Other errors are taken to be network failures. */
export function asProblem(error: unknown): Problem {
  return error instanceof Problem ? error : new Problem(0, "The daemon cannot be reached.");
}

/** Returns the access token that this browser has saved, or an empty string. */
export function storedToken(): string {
  return localStorage.getItem(TOKEN_KEY) ?? "";
}

/** Saves the access token in this browser. An empty string signs out. */
export function storeToken(token: string): void {
  localStorage.setItem(TOKEN_KEY, token.trim());
}

/** Sends a request with the access token, and throws a Problem if the daemon refuses it. */
export async function request(path: string, method = "GET", body?: object): Promise<Response> {
  const headers: Record<string, string> = { Authorization: `Bearer ${storedToken()}` };
  const isFile = body instanceof Blob;
  if (body) headers["Content-Type"] = isFile ? "application/octet-stream" : "application/json";
  const response = await fetch(BASE + path, {
    method,
    headers,
    body: isFile ? body : JSON.stringify(body),
    cache: "no-store",
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  const detail = problem.detail ?? `The server answered ${response.status}.`;
  throw new Problem(response.status, detail, problem.fields, problem.stderr);
}

/** Sends a request and returns its parsed JSON response. */
export async function json<T>(path: string, method = "GET", body?: object): Promise<T> {
  return (await request(path, method, body)).json();
}

/** Fetches all the items of a paged list. */
export async function everyPage<T>(path: string): Promise<T[]> {
  const items: T[] = [];
  for (let after: string | null = "0"; after; ) {
    const page: Page<T> = await json(`${path}?limit=1000&after=${after}`);
    items.push(...page.items);
    after = page.next;
  }
  return items;
}

/** Saves an API path as a file. A plain link would not send the access token. */
export async function download(path: string, name: string): Promise<void> {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await (await request(path)).blob());
  link.download = name;
  link.click();
  URL.revokeObjectURL(link.href);
}
