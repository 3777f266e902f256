// Requests to the daemon, and the token for them.
import type { Page } from "./types";

export const BASE = new URL("api/v1", location.href).href;
const KEY = `kraken-token ${location.pathname}`;

export class Problem extends Error {
  /** `status` is 0 if there was no answer. */
  constructor(
    readonly status: number,
    detail: string,
    readonly fields: Record<string, string> = {},
    readonly stderr = "",
  ) {
    super(detail);
  }
}

export function asProblem(error: unknown): Problem {
  return error instanceof Problem ? error : new Problem(0, "The daemon cannot be reached.");
}

export function storedToken(): string {
  return localStorage.getItem(KEY) ?? "";
}

export function storeToken(token: string): void {
  localStorage.setItem(KEY, token.trim());
}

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

export async function json<T>(path: string, method = "GET", body?: object): Promise<T> {
  return (await request(path, method, body)).json();
}

export async function everyPage<T>(path: string): Promise<T[]> {
  const items: T[] = [];
  for (let after: string | null = "0"; after; ) {
    const page: Page<T> = await json(`${path}?limit=1000&after=${after}`);
    items.push(...page.items);
    after = page.next;
  }
  return items;
}

/** A plain link could not send the token. */
export async function download(path: string, name: string): Promise<void> {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await (await request(path)).blob());
  link.download = name;
  link.click();
  URL.revokeObjectURL(link.href);
}
