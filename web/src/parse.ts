// Parses what users type into forms. For bad text, each function throws an Error that says why.
const NUMBER = String.raw`(\d+(?:\.\d*)?|\.\d+)`;
const TIME_UNITS: [RegExp, number][] = [
  [/^(ms|msecs?|millis|milliseconds?)$/, 0.001],
  [/^s(ec(ond)?s?)?$/, 1],
  [/^m(in(ute)?s?)?$/, 60],
  [/^h(rs?|ours?)?$/, 3600],
  [/^d(ays?)?$/, 86400],
  [/^w(k|eeks?)?$/, 604800],
];

/** Parses a duration into seconds, as the command line does: 90, 250ms, 1h 30m or 1:30:00. */
export function parseDuration(text: string): number {
  const spelling = text
    .toLowerCase()
    .replace(new RegExp(`^${NUMBER}$`), "$&s")
    .replace(/^(\d+):([0-5]\d):([0-5]\d)$/, "$1h$2m$3s");
  const part = new RegExp(String.raw`${NUMBER}\s*([a-z]+),?\s*`, "g");
  const seconds = [...spelling.matchAll(part)].reduce(
    (sum, [, count, unit = ""]) =>
      sum + Number(count) * (TIME_UNITS.find(([name]) => name.test(unit))?.[1] ?? Number.NaN),
    0,
  );
  if (spelling.replace(part, "") || !(seconds > 0))
    throw new Error("Give each number a unit, as in 30s, 10m or 1h 30m. It must be more than 0.");
  return seconds;
}

/** Parses a size into bytes, as in 512M or 1.5 GiB. Every unit is a power of 1024. */
export function parseSize(text: string): number {
  const match = new RegExp(String.raw`^${NUMBER}\s*(?:([kmgt])i?)?(?:b|bytes?)?$`, "i").exec(text);
  if (!match) throw new Error("Enter a size such as 4096, 512M or 2G.");
  return Math.floor(Number(match[1]) * 1024 ** " kmgt".indexOf(match[2]?.toLowerCase() ?? " "));
}

/** Parses a decimal number. */
export function parseNumber(text: string): number {
  if (!new RegExp(`^-?${NUMBER}$`).test(text)) throw new Error("Enter a number, such as 2.");
  return Number(text);
}

/** Splits text at spaces, and at any of the `separators`, except within quotes. */
export function splitWords(text: string, separators = ""): string[] {
  const quoted = /"([^"]*)"|'([^']*)'/g;
  if (/["']/.test(text.replace(quoted, "")))
    throw new Error("A quote is not closed. To keep a quote, put it within the other kind.");
  const words = text.match(new RegExp(`(?:${quoted.source}|[^\\s${separators}])+`, "g")) ?? [];
  return words.map((word) => word.replace(quoted, "$1$2"));
}

/** Splits a list at spaces and commas, except within quotes. */
export function splitList(text: string): string[] {
  return splitWords(text, ",");
}

/** Writes a list so that `splitList` reads it back. */
export function joinList(items: string[]): string {
  const quote = (item: string) => `"${item.replaceAll('"', `"'"'"`)}"`;
  return items.map((item) => (/^[^\s,"']+$/.test(item) ? item : quote(item))).join(" ");
}

/** Splits text into its lines that are not empty. */
export function splitLines(text: string): string[] {
  return text.split(/\r?\n/).filter(Boolean);
}

/** Parses one NAME=VALUE from each line. */
export function parseVariables(text: string): Record<string, string> {
  const pairs = splitLines(text).map((line) => {
    const [name = "", ...rest] = line.split("=");
    if (!rest.length) throw new Error("Write each line as NAME=VALUE.");
    return [name.trim(), rest.join("=")];
  });
  return Object.fromEntries(pairs);
}
