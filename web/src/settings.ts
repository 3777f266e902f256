// Describes the fields of the forms that start and change a campaign. Most have the names of the
// API's fields, so that each of its errors appears beside the right input.
import { fieldError } from "./api";
import type { Texts } from "./draft";
import { duration } from "./format";
import {
  joinList,
  parseDuration,
  parseNumber,
  parseSize,
  parseVariables,
  splitLines,
  splitList,
  splitWords,
} from "./parse";
import type { Campaign } from "./types";

/** One field of a form. */
export interface Setting {
  label: string;
  hint: string;
  /** The default is one line of text. A list gives the choices. */
  kind?: "file" | "files" | "checkbox" | "lines" | string[];
  /** Turns its text into the API's value. By default, the text is the value. */
  parse?: (text: string) => unknown;
  /** The API's value for an empty text. By default, it is null. */
  empty?: unknown;
}

const LIST = { parse: splitList, empty: [] };
const FLAG = { kind: "checkbox", parse: Boolean } as const;

export const SETTINGS = {
  command: {
    label: "Target",
    kind: "file",
    hint: "A program built with kraken-cc, or a tar or zip file of the program, its libraries and its source.",
  },
  path: {
    label: "Path",
    hint: "The program's path in the archive. If you upload no file, give its path on the server.",
  },
  arguments: {
    label: "Arguments",
    hint: "@@ stands for the input file. Without it, the program reads stdin.",
    parse: splitWords,
    empty: [],
  },
  sanitized: {
    label: "Sanitized twins",
    kind: "files",
    hint: "Builds of the same target with sanitizers. New inputs are replayed on them.",
  },
  seeds: { label: "Seeds", kind: "files", hint: "Example inputs, or archives of them." },
  dictionaries: {
    label: "Dictionaries",
    kind: "files",
    hint: "Files of tokens, in the format of AFL++ and libFuzzer.",
  },
  tokens: {
    label: "Dictionary tokens",
    kind: "lines",
    hint: "Keywords of the input's format, one on each line, without quotes.",
    parse: splitLines,
    empty: [],
  },
  diff: {
    label: "Diff",
    kind: "file",
    hint: "A patch that leads to this build. Fuzzing aims at its lines.",
  },
  fuzz_options: {
    label: "Fuzz options",
    hint: "Find the program's command-line options, and fuzz them with its input.",
    ...FLAG,
  },
  skip_options: {
    label: "Options to skip",
    hint: "Options or subcommands that must never be added, between spaces.",
    ...LIST,
  },
  socket: {
    label: "Server's socket",
    hint: "If the target is a server: tcp:PORT, udp:PORT, unix:PATH or auto. No port is opened.",
  },
  name: { label: "Name", hint: "The default is the target's name." },
  project: {
    label: "Project",
    hint: "The campaigns of a project share a trend, and their common bugs are linked.",
  },
  revision: { label: "Revision", hint: "The commit or version that the target was built from." },
  labels: {
    label: "Labels",
    hint: "Words that help you find the campaign later, between spaces.",
    ...LIST,
  },
  duration_s: {
    label: "Duration",
    hint: "For example, 10m or 8h. If empty, the campaign runs until you stop it.",
    parse: parseDuration,
  },
  plateau_s: {
    label: "Plateau",
    hint: "Stop after fuzzing for this long with no new edge, such as 2h.",
    parse: parseDuration,
  },
  until_bug: {
    label: "Stop at the first bug",
    hint: "End the campaign as soon as it hits an open bug.",
    ...FLAG,
  },
  max_cores: {
    label: "Core ceiling",
    hint: "The most cores to use. If empty, the number is automatic.",
    parse: parseNumber,
  },
  weight: {
    label: "Weight",
    hint: "A campaign with a higher weight gets more of the shared cores. The default is 1.",
    parse: parseNumber,
    empty: 1,
  },
  parallelism: {
    label: "Parallelism",
    kind: ["adaptive", "annealing", "fixed"],
    hint: "How the number of workers is chosen.",
  },
  timeout_s: {
    label: "Timeout",
    hint: "A run that takes longer is a hang. The default is 1s.",
    parse: parseDuration,
  },
  memory_bytes: {
    label: "Memory limit",
    hint: "A run that uses more is a bug. The default is 2G.",
    parse: parseSize,
  },
  max_len: {
    label: "Longest input",
    hint: "For example, 4K. The default is 1M.",
    parse: parseSize,
  },
  source_root: {
    label: "Source folder",
    hint: "The folder of the target's source on the server. By default, its repository.",
  },
  environment: {
    label: "Environment",
    kind: "lines",
    hint: "Variables for the target, with one NAME=VALUE on each line.",
    parse: parseVariables,
  },
  ignore_frames: {
    label: "Frames to ignore",
    hint: "Functions or files that are never to blame for a bug. * is a wildcard.",
    ...LIST,
  },
  split_functions: {
    label: "Functions to split",
    hint: "Functions or files in which each line that fails is a bug of its own.",
    ...LIST,
  },
} satisfies Record<string, Setting>;

export type SettingName = keyof typeof SETTINGS;

/** Turns the texts of some settings into the API's values, or throws an error for one field. */
export function valuesOf(texts: Texts): Record<string, unknown> {
  const values = Object.entries(texts).map(([name, typed]) => {
    const { parse = String, empty = null, kind }: Setting = SETTINGS[name as SettingName];
    const text = kind === "lines" ? typed : typed.trim();
    try {
      return [name, text ? parse(text) : empty];
    } catch (error) {
      throw fieldError(name, (error as Error).message);
    }
  });
  return Object.fromEntries(values);
}

/** Returns the texts of the settings that can be changed after a campaign has started. */
export function textsOf(campaign: Campaign): Texts {
  return {
    name: campaign.name,
    labels: joinList(campaign.labels),
    duration_s: campaign.duration_s ? duration(campaign.duration_s) : "",
    plateau_s: campaign.plateau_s ? duration(campaign.plateau_s) : "",
    max_cores: `${campaign.max_cores ?? ""}`,
    weight: `${campaign.weight}`,
    parallelism: campaign.parallelism ?? "adaptive",
    ignore_frames: joinList(campaign.ignore_frames),
    split_functions: joinList(campaign.split_functions),
  };
}
