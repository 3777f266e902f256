import { BASE } from "../../api";
import { Card, Download, Empty, Loaded, Text } from "../../components/basics";
import { useResource } from "../../data";
import { plural, shellQuote, withoutUploadFolder } from "../../format";
import { live } from "../../live";
import type { Bug, Build, Page } from "../../types";

const SHOWN_BYTES = 4096;
const ROW_BYTES = 8;
const UBSAN_OPTIONS = "UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1";
// This matches an argument that names a file beside the input, and not the input itself.
const OTHER_FILE = /@@[.\w]*\.(second|output)$/;

/** A bug's input, with downloads and the commands that reproduce the bug. */
export function Reproducer(props: { bug: Bug; path: string; crashedIn?: string | null }) {
  const { bug, path } = props;
  const input = useResource(`${path}/input`, {
    version: `${bug.input_size} ${bug.options} ${bug.last_seen_in}`,
    read: async (response) => new Uint8Array(await response.arrayBuffer()),
  });
  const id = props.crashedIn ?? bug.last_seen_in ?? bug.found_in;
  const builds = useResource<Page<Build>>(`/campaigns/${bug.campaign}/builds`, { version: id });
  const build = builds.data?.items.find((each) => each.id === id);
  // A bug that release 1.0 stored has no command of its own.
  const command = bug.command.length
    ? bug.command
    : build?.variants.find(({ name }) => name === bug.variant)?.command;
  const isPython = /(^|\/)python[\d.]*$/.test(command?.[0] ?? "");
  // The bundle unpacks to bug-ID, so the input needs another name.
  const [folder, stem] = [`bug-${bug.id}`, `crash-${bug.id}`];
  const file = stem + extensionIn(bug.command);
  const hasSecond = bug.options?.some((word) => OTHER_FILE.exec(word)?.[1] === "second");
  // AddressSanitizer includes the check for leaks.
  const flags = bug.sanitizers.filter(
    (name, _, all) => name !== "leak" || !all.includes("address"),
  );
  const tools = (
    <>
      {bug.conversation ? (
        <Download
          path={`${path}/input?packed=true`}
          name={`${stem}.packed`}
          title="This file keeps the messages apart. It is a seed, and an input for kraken try."
        >
          Download
        </Download>
      ) : (
        <Download path={`${path}/input`} name={file}>
          Download
        </Download>
      )}
      {hasSecond && (
        <Download
          path={`${path}/second-input`}
          name={`${file}.second`}
          title="One of the bug's options names this file. Save it beside the input."
        >
          Download second file
        </Download>
      )}
      <Download path={`${path}/bundle`} name={`${folder}.tar.gz`}>
        Download bundle
      </Download>
    </>
  );
  return (
    <Card title="Reproducer" tools={tools}>
      <p class="muted">
        {plural(bug.input_size, "byte")}
        {bug.minimised && ", minimised"}
      </p>
      {bug.conversation ? (
        <Conversation {...bug.conversation} />
      ) : (
        <Loaded from={input}>
          {(bytes) => (bytes.length ? <Input bytes={bytes} /> : <Empty>The input is empty.</Empty>)}
        </Loaded>
      )}
      <h3>With the build that crashed</h3>
      {build?.pruned && (
        <p class="notice warn">That build is no longer kept, so these use the latest one.</p>
      )}
      <p class="caption">
        {isPython
          ? "The bundle has the input. It needs Python, Atheris and the script, at the same paths:"
          : "The bundle has the target and the input, and needs no Kraken:"}
      </p>
      <Command label="Command for the bundle">
        tar xf {folder}.tar.gz && {folder}/run.sh
      </Command>
      <p class="caption">Or, in Kraken's sandbox, with KRAKEN_TOKEN set:</p>
      <Command label="Command that uses the bug's link">
        kraken repro {BASE}/bugs/{bug.id}
      </Command>
      <h3>With your own build</h3>
      <p class="caption">
        {isPython ? "Install" : "Build"}{" "}
        {build?.revision ? `revision ${build.revision}` : "the target"}
        {bug.sanitizers.length > 0 && (
          <>
            {" "}
            with <code>-fsanitize={flags.join(",")}</code>
          </>
        )}
        , and {bug.conversation ? "replay the conversation" : "run it on the downloaded input"}.
        {bug.conversation && " The server must be built with kraken-cc."}
        {isHarness(bug) &&
          !isPython &&
          " A harness in C or C++ needs kraken-cc or clang's -fsanitize=fuzzer to link."}
        {bug.variant !== "fast" && " A build without the sanitizer may not show this bug."}
      </p>
      {command && (
        <Command label="Command for the downloaded input">
          {commandFor(bug, command, stem, build)}
        </Command>
      )}
      {Boolean(bug.options?.length) && (
        <p class="caption">
          That command has no sandbox, and its options were fuzzed. Read it before you run it.
        </p>
      )}
    </Card>
  );
}

function Command({ label, children }: { label: string; children: string | string[] }) {
  return (
    <section class="text command" aria-label={label}>
      <pre>{children}</pre>
    </section>
  );
}

function Conversation({ socket, turns }: NonNullable<Bug["conversation"]>) {
  const lines = turns.map(({ sender, text, size, is_cut }) => {
    const rest = is_cut ? `... (${plural(size, "byte")})` : "";
    return `${sender === "client" ? ">" : "<"} ${text}${rest}`;
  });
  return (
    <>
      <p class="caption">
        The conversation on {socket}, with &gt; before each message to the server:
      </p>
      <Text label="The conversation">{lines.join("\n")}</Text>
    </>
  );
}

function Input({ bytes }: { bytes: Uint8Array }) {
  const text = String.fromCharCode(...bytes.subarray(0, SHOWN_BYTES));
  return (
    <>
      {/^[ -~\t\r\n]+$/.test(text) && <Text label="The input, as text">{text}</Text>}
      <Text label="The input, in hex">{hexDump(bytes)}</Text>
    </>
  );
}

function isHarness(bug: Bug): boolean {
  return live.campaigns.get(bug.campaign)?.runner === "harness";
}

function namesInput(word: string): boolean {
  return word.includes("@@") && !OTHER_FILE.test(word);
}

/** Returns the extension that a command gives its input, as `@@.png` does. */
function extensionIn(command: string[]): string {
  const [only = "", another] = command.slice(1).filter(namesInput);
  return (!another && /@@((\.[A-Za-z0-9]{1,10}){1,2})$/.exec(only)?.[1]) || "";
}

/**
 * Returns the program's path within its upload, or else on the server. An uploaded twin may have
 * the same path as the fast build, and then gets a name that cannot be mistaken for that.
 */
function programOf(bug: Bug, program: string, build?: Build): string {
  const shown = withoutUploadFolder(program);
  const isLikeFast = shown === withoutUploadFolder(build?.variants[0]?.command[0] ?? "");
  return shown + (bug.variant !== "fast" && isLikeFast ? `-${bug.variant}` : "");
}

function commandFor(
  bug: Bug,
  [program = "", ...rest]: string[],
  file: string,
  build?: Build,
): string {
  const words = [
    programOf(bug, program, build),
    ...rest.map((word) => word.replaceAll("@@", file)),
  ];
  if (bug.conversation) {
    return `kraken repro ${BASE}/bugs/${bug.id} -- ${words.map(shellQuote).join(" ")}`;
  }
  const input = rest.some(namesInput) ? "" : ` ${isHarness(bug) ? "" : "< "}${file}`;
  // Without this, UBSan prints its report and carries on.
  const variables = bug.sanitizers.includes("undefined") ? `${UBSAN_OPTIONS} ` : "";
  return variables + words.map(shellQuote).join(" ") + input;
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
