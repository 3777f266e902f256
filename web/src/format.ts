// Formats numbers, times, names and commands for the page.
const LONGEST_NAME = 120;
const DATE_AND_TIME = new Intl.DateTimeFormat("en", {
  dateStyle: "medium",
  timeStyle: "medium",
  hourCycle: "h23",
});
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const UNITS: [string, number][] = [
  ["d", 86400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
];

/** Formats a number in full, as in "12,345". */
export const whole = WHOLE.format;
/** Formats a number briefly, as in "12.3K". */
export const compact = COMPACT.format;

/** Formats a count with its noun, as in "1 bug" or "2 bugs". */
export function plural(count: number, noun: string): string {
  return `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Formats a share as a percentage, rounded down. */
export function percent(part: number, all: number): string {
  return `${all ? Math.floor((100 * part) / all) : 0}%`;
}

/** Formats seconds in their two largest units, as in "1h 30m". */
export function duration(seconds: number): string {
  if (seconds < 10) return `${Number(Math.max(0, seconds).toFixed(1))}s`;
  const first = UNITS.findIndex(([, size]) => seconds >= size);
  let rest = Math.floor(seconds);
  const parts = UNITS.slice(first, first + 2).map(([name, size]) => {
    const count = Math.floor(rest / size);
    rest -= count * size;
    return count ? `${count}${name}` : "";
  });
  return parts.join(" ").trim();
}

/** Returns the whole seconds that have passed since a timestamp. */
export function secondsSince(time: string): number {
  return Math.max(0, Math.floor((Date.now() - Date.parse(time)) / 1000));
}

/** Formats a timestamp relative to now, as in "3m ago". */
export function ago(time: string | null): string {
  if (!time) return "never";
  return secondsSince(time) < 2 ? "just now" : `${duration(secondsSince(time))} ago`;
}

/** Returns the last part of a path. */
export function baseName(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

/** Quotes a word for the shell, if it needs quoting. */
export function shellQuote(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}

/** Formats a timestamp as a local date and time, as in "Mar 4, 2027, 14:05:09". */
export function dateAndTime(time: string | number): string {
  return DATE_AND_TIME.format(new Date(time));
}

/** Shortens a long C++ name by leaving out its template arguments, and then its end. */
export function shortName(name: string): string {
  if (name.length <= LONGEST_NAME) return name;
  let depth = 0;
  const kept = name.replace(/operator[<>-]+|[<>]|(?:(?!operator[<>-])[^<>])+/g, (part) => {
    if (part === "<") return depth++ ? "" : "<…>";
    const isHidden = depth > 0;
    if (part === ">" && depth) depth--;
    return isHidden ? "" : part;
  });
  return kept.length > LONGEST_NAME ? `${kept.slice(0, LONGEST_NAME)}…` : kept;
}

/** Returns the path of an uploaded file within its upload. Any other text stays as it is. */
export function withoutUploadFolder(path: string): string {
  return path.replace(/^.*\/uploads\/sha256-\w+\/content\//, "./");
}
