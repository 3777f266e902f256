import { BASE, download } from "../api";
import { Card, Empty, Failure, Loaded, Text } from "../components/basics";
import { live, useAction, useResource } from "../data";
import { baseName, plural, shellQuote } from "../format";
import type { Bug, Build } from "../types";

const SHOWN_BYTES = 4096;
const ROW_BYTES = 8;
// This matches an argument that names a file beside the input, and not the input itself.
const OTHER_FILE = /@@[.\w]*\.(second|output)$/;

/** A bug's input, with downloads and the commands that reproduce the bug. */
export function Reproducer({ bug, path }: { bug: Bug; path: string }) {
  const input = useResource(`${path}/input`, {
    version: `${bug.input_size} ${bug.options}`,
    read: async (response) => new Uint8Array(await response.arrayBuffer()),
  });
  const build = useResource<Build>(`/campaigns/${bug.campaign}/build`).data;
  const variant = build?.variants.find(({ name }) => name === bug.variant);
  const { problem, run } = useAction();
  const command = bug.options ? bug.command : variant?.command;
  const name = `bug-${bug.id}`;
  const file = name + (bug.options ? extensionIn(bug.command) : "");
  const hasSecond = bug.options?.some((word) => OTHER_FILE.exec(word)?.[1] === "second");
  const tools = (
    <>
      <button type="button" onClick={() => run(() => download(`${path}/input`, file))}>
        Download
      </button>
      {hasSecond && (
        <button
          type="button"
          title="One of the bug's options names this file. Save it beside the input."
          onClick={() => run(() => download(`${path}/second-input`, `${file}.second`))}
        >
          Download second file
        </button>
      )}
      <button
        type="button"
        title="The bundle has the input, the target, and a run.sh that works without Kraken."
        onClick={() => run(() => download(`${path}/bundle`, `${name}.tar.gz`))}
      >
        Download bundle
      </button>
    </>
  );
  const isHarness = live.campaigns.get(bug.campaign)?.runner === "harness";
  return (
    <Card title="Reproducer" tools={tools}>
      <Failure problem={problem} />
      <p class="muted">
        {plural(bug.input_size, "byte")}
        {bug.minimised && ", minimised"}
      </p>
      <Loaded from={input}>
        {(bytes) =>
          bytes.length ? (
            <Text label="The input, in hex">{hexDump(bytes)}</Text>
          ) : (
            <Empty>The input is empty.</Empty>
          )
        }
      </Loaded>
      <h3>To reproduce it</h3>
      {command && (
        <Text label="Command for the downloaded input">{commandFor(command, name, isHarness)}</Text>
      )}
      {Boolean(bug.options?.length) && (
        <p class="caption">
          That command is not confined, and its options were fuzzed. Read it before you run it.
        </p>
      )}
      <p class="caption">Or use the campaign's build and limits (needs KRAKEN_TOKEN):</p>
      <Text label="Command that uses the bug's link">
        kraken repro {BASE}/bugs/{bug.id}
      </Text>
    </Card>
  );
}

function namesInput(word: string): boolean {
  return word.includes("@@") && !OTHER_FILE.test(word);
}

/** Returns the extension that a command gives its input, as `@@.png` does. */
function extensionIn(command: string[]): string {
  const [only = "", another] = command.slice(1).filter(namesInput);
  return (!another && /@@((\.[A-Za-z0-9]{1,10}){1,2})$/.exec(only)?.[1]) || "";
}

function commandFor([program = "", ...rest]: string[], file: string, isHarness: boolean): string {
  const words = [`./${baseName(program)}`, ...rest.map((word) => word.replaceAll("@@", file))];
  const input = rest.some(namesInput) ? "" : ` ${isHarness ? "" : "< "}${file}`;
  return words.map(shellQuote).join(" ") + input;
}

function hexDump(bytes: Uint8Array): string {
  const hex = (number: number, digits: number) => number.toString(16).padStart(digits, "0");
  const rows = [];
  for (let at = 0; at < Math.min(bytes.length, SHOWN_BYTES); at += ROW_BYTES) {
    const row = [...bytes.subarray(at, at + ROW_BYTES)];
    const text = String.fromCharCode(...row).replace(/[^ -~]/g, "·");
    rows.push(
      `${hex(at, 4)}  ${row
        .map((byte) => hex(byte, 2))
        .join(" ")
        .padEnd(3 * ROW_BYTES)} ${text}`,
    );
  }
  if (bytes.length > SHOWN_BYTES)
    rows.push(`and ${plural(bytes.length - SHOWN_BYTES, "more byte")}`);
  return rows.join("\n");
}
