// The parts of the API's objects that the page uses.

export type Role = "reader" | "triager" | "operator";
export type State =
  "queued" | "starting" | "running" | "paused" | "finished" | "stopped" | "interrupted" | "failed";
export type BugStatus = "open" | "ignored" | "fixed";

export interface Page<T> {
  items: T[];
  next: string | null;
}
export interface Token {
  name: string;
  role: Role;
}
export interface Notice {
  code: string;
  message: string;
  remedy: string;
  stderr: string;
}
export interface Upload {
  id: string;
  is_archive: boolean;
  file_count: number;
  files: string[];
}
export interface Build {
  id: string;
  revision: string | null;
  variants: { name: string; command: string[] }[];
}

export interface Campaign {
  id: string;
  name: string;
  project: string | null;
  labels: string[];
  command: string[];
  state: State;
  error: string | null;
  created_at: string;
  build: string | null;
  revision: string | null;
  push_error: string | null;
  health: "growing" | "saturated" | "unhealthy";
  health_evidence: string[];
  runner: string | null;
  elapsed_s: number;
  duration_s: number | null;
  execs: number;
  execs_per_s: number;
  edges: number;
  edges_total: number;
  regions: number;
  regions_total: number;
  corpus_size: number;
  last_find_at: string | null;
  bugs: number;
  degree: number;
  max_cores: number | null;
  confinement: string[];
  untriaged: number;
  warnings: Notice[];
}

export interface Point {
  build: string;
  time: string;
  elapsed_s: number;
  execs: number;
  edges: number;
  regions: number;
}

export interface Parallelism {
  ceiling: number;
  share: number;
  contribution_ratio: number | null;
  curve: { degree: number; speedup: number }[];
  history: { time: string; elapsed_s: number; degree: number; reason: string }[];
}

export interface Node {
  name: string;
  address: string | null;
  state: string;
  error: string | null;
  cores: number;
  degree: number;
}
export interface NodeList extends Page<Node> {
  cluster: { address: string; connected: boolean; error: string | null } | null;
}

export interface Worker {
  id: number;
  node: string;
  state: string;
  execs: number;
  execs_per_s: number;
  finds: number;
  collisions: number;
  unique_regions: number;
}

export interface CoreUse {
  cores: number;
  changes: { time: string; campaign: string; degree: number }[];
}

export interface Frame {
  function: string;
  file: string | null;
  line: number | null;
}

export interface Bug {
  id: string;
  campaign: string;
  title: string;
  detail: string;
  severity: "low" | "medium" | "high";
  status: BugStatus;
  status_reason: string | null;
  duplicate_of: string | null;
  linked_to: string | null;
  found_in: string;
  found_in_revision: string | null;
  fixed_in: string | null;
  fixed_in_revision: string | null;
  note: string;
  external_ref: string | null;
  location: { file: string; line: number } | null;
  snippet: { first_line: number; lines: string[] } | null;
  frames: Frame[];
  variant: string;
  count: number;
  reproduction: { attempts: number; crashes: number };
  flaky: boolean;
  minimised: boolean;
  input_size: number;
  first_seen_at: string;
  last_seen_at: string;
}

/** A function: its name, line, regions reached, regions in all, and the worker that found most. */
export type MappedFunction = [string, number, number, number, number | null];
export interface MappedFile {
  file: string;
  functions: MappedFunction[];
}

export interface SourceLine {
  number: number;
  text: string;
  inputs?: number | null;
  edges?: number;
  edges_total?: number;
}
export interface Source {
  file: string;
  lines: SourceLine[];
}

export interface Blocker {
  file: string;
  line: number;
  function: string;
  text: string | null;
  inputs: number;
  edges_behind: number;
}

export type KrakenEvent = { cursor: string; time: string; campaign: string } & (
  | { type: "stats"; data: Campaign }
  | { type: "campaign.state"; data: { state: State } }
  | { type: "campaign.deleted" }
  | { type: `bug.${"found" | "linked" | "updated" | "fixed" | "reopened"}`; data: Bug }
  | { type: "build.pushed"; data: { build: string; revision: string | null } }
  | { type: "build.failed"; data: { revision: string | null } }
  | { type: "region.covered"; data: { indexes: number[]; module: string } }
  | { type: "parallelism.changed"; data: { degree: number; reason: string } }
  | { type: "worker.restarted"; data: { worker: number; cause: string } }
);
