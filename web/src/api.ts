// Sends requests to the daemon, and stores the access token that they need.
import type { Page } from "./types";

/** The URL that every API path is relative to. */
export const BASE = new URL("api/v1", location.href).href;
export const TOKEN_KEY = `kraken-token ${location.pathname}`;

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

  /** Whether the same request may succeed later. */
  get isTemporary(): boolean {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

/** Converts any error to a Problem. Other errors are taken to be network failures. */
export function asProblem(error: unknown): Problem {
  return error instanceof Problem ? error : new Problem(0, "The daemon did not answer. Try again.");
}

/** Returns a Problem that is shown beside one field of a form. */
export function fieldError(field: string, text: string): Problem {
  return new Problem(422, text, { [field]: text });
}

/** Returns the access token that this browser has saved, or an empty string. */
export function storedToken(): string {
  return localStorage.getItem(TOKEN_KEY) ?? "";
}

/** Saves the access token in this browser. An empty string signs out. */
export function storeToken(token: string): void {
  localStorage.setItem(TOKEN_KEY, token);
}

interface RequestOptions {
  method?: string;
  body?: object;
  headers?: Record<string, string>;
  /** By default, the page waits for as long as the connection lasts. */
  timeoutMs?: number;
}

/** Sends a request with the access token, and throws a Problem if the daemon refuses it. */
export async function request(path: string, options: RequestOptions = {}): Promise<Response> {
  const { method, body, timeoutMs } = options;
  const headers = new Headers({ Authorization: `Bearer ${storedToken()}`, ...options.headers });
  const isFile = body instanceof Blob;
  if (body) headers.set("Content-Type", isFile ? "application/octet-stream" : "application/json");
  const response = await fetch(BASE + path, {
    method: method ?? (body ? "POST" : "GET"),
    headers,
    body: isFile ? body : JSON.stringify(body),
    cache: "no-store",
    signal: timeoutMs ? AbortSignal.timeout(timeoutMs) : null,
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  const detail = problem.detail ?? `The server answered ${response.status}.`;
  throw new Problem(response.status, detail, problem.fields, problem.stderr);
}

/** Sends a request and returns its parsed JSON response. */
export async function json<T>(path: string, options: RequestOptions = {}): Promise<T> {
  return (await request(path, options)).json();
}

/** Returns a path with a query. Empty values are left out. */
export function withQuery(path: string, query: Record<string, string | number>): string {
  const pairs = Object.entries(query).filter(([, value]) => value !== "");
  const text = new URLSearchParams(pairs.map(([name, value]) => [name, `${value}`])).toString();
  return text ? `${path}?${text}` : path;
}

/** Fetches all the items of a paged list. */
export async function everyPage<T>(path: string, options: RequestOptions = {}): Promise<T[]> {
  const items: T[] = [];
  for (let after: string | null = "0"; after; ) {
    const page: Page<T> = await json(`${path}?limit=1000&after=${after}`, options);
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
