// Short names for the API's types. `npm run types` generates openapi.d.ts from the API's OpenAPI
// document. Only the type checker reads that file, so the page can be bundled without it.
import type { components } from "./openapi";

/** Every schema of the API, by its name in the OpenAPI document. */
export type Schemas = components["schemas"];

export type Bug = Schemas["Bug"];
export type BugPage = Page<Bug>;
export type Build = Schemas["Build"];
export type Campaign = Schemas["Summary"];
export type MappedFile = Schemas["MappedFile"];
export type Role = Schemas["Role"];

/** A function's name, line, regions reached, total regions, and the worker that found the most. */
export type MappedFunction = MappedFile["functions"][number];

/** One page of a list. */
export type Page<T> = Omit<Schemas["Page_Bug_"], "items"> & { items: T[] };

/** An event. The OpenAPI document leaves `data` untyped, so its shapes are listed here. */
export type KrakenEvent = Omit<Schemas["Event"], "type" | "data"> &
  (
    | { type: "stats"; data: Campaign }
    | { type: "campaign.state"; data: Pick<Campaign, "state"> }
    | { type: "campaign.deleted" }
    | { type: `bug.${"found" | "linked" | "updated" | "fixed" | "reopened"}`; data: Bug }
    | { type: "build.pushed"; data: { build: string; revision: string | null } }
    | { type: "build.failed"; data: { revision: string | null } }
    | { type: "region.covered"; data: { indexes: number[]; module: string } }
    | { type: "parallelism.changed"; data: Pick<Schemas["DegreeChange"], "degree" | "reason"> }
    | { type: "worker.restarted"; data: { worker: number; cause: string } }
  );
