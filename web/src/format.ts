const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const UNITS: [string, number][] = [
  ["d", 86400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
];

export const whole = WHOLE.format;
export const compact = COMPACT.format;

export function plural(count: number, noun: string): string {
  return `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function percent(part: number, all: number): string {
  return `${all ? Math.floor((100 * part) / all) : 0}%`;
}

/** In its two largest units. */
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

export function parseDuration(text: string): number | undefined {
  const spelling = text.toLowerCase().replace(/\s/g, "").replace(/\d$/, "$&s");
  const part = /(\d*\.?\d+)(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)/g;
  if (spelling.replace(part, "")) return undefined;
  const sizes = new Map(UNITS);
  return [...spelling.matchAll(part)].reduce(
    (sum, [, count, unit]) => sum + Number(count) * (sizes.get(unit?.[0] ?? "") ?? 0),
    0,
  );
}

export function secondsSince(time: string): number {
  return Math.max(0, Math.floor((Date.now() - Date.parse(time)) / 1000));
}

export function ago(time: string | null): string {
  if (!time) return "never";
  return secondsSince(time) < 2 ? "just now" : `${duration(secondsSince(time))} ago`;
}

export function baseName(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

export function shellWord(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}

/** Splits at spaces, except within quotes. */
export function splitWords(text: string): string[] {
  const words = text.match(/(?:"[^"]*"|'[^']*'|\S)+/g) ?? [];
  return words.map((word) => word.replace(/"([^"]*)"|'([^']*)'/g, "$1$2"));
}
