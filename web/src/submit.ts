// Turns the form for a new campaign into uploads and a request.
import { asProblem, json, Problem } from "./api";
import { textOf } from "./components/Field";
import { parseDuration, splitWords } from "./format";
import type { Campaign, Schemas } from "./types";

type Upload = Schemas["Upload"];

function fieldError(field: string, text: string): Problem {
  return new Problem(422, text, { [field]: text });
}

async function uploadAll(form: FormData, field: string): Promise<Upload[]> {
  const uploads = [];
  for (const file of form.getAll(field)) {
    if (!(file instanceof File) || !file.name) continue;
    try {
      uploads.push(
        await json<Upload>(`/uploads?${new URLSearchParams({ name: file.name })}`, "POST", file),
      );
    } catch (error) {
      throw fieldError(field, `${file.name}: ${asProblem(error).message}`);
    }
  }
  return uploads;
}

/** Reads a file as UTF-8, or as UTF-16 if its byte-order mark says so, which `File.text` ignores. */
function readText(file: File): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result as string);
    reader.onerror = () => reject(fieldError("diff", `${file.name} cannot be read.`));
    reader.readAsText(file);
  });
}

/** Uploads the target, if a file was chosen, and returns the first word of its command. */
async function programOf(form: FormData): Promise<string> {
  const path = textOf(form, "path");
  const [upload] = await uploadAll(form, "command");
  if (!upload && !path)
    throw fieldError("command", "Choose a file, or give its path on the server.");
  if (!upload?.is_archive) return upload?.id ?? path;
  if (!path && upload.file_count > 1) {
    throw fieldError(
      "path",
      `Name the program in the archive. The archive contains ${upload.files.slice(0, 10).join(", ")}.`,
    );
  }
  return path ? `${upload.id}/${path}` : upload.id;
}

/** Uploads the form's files and creates the campaign. */
export async function submitCampaign(form: FormData): Promise<Campaign> {
  const time = textOf(form, "duration_s");
  if (time && !parseDuration(time))
    throw fieldError("duration_s", "Enter a duration such as 30s, 10m or 1h 30m.");
  const ids = async (field: string) => (await uploadAll(form, field)).map((upload) => upload.id);
  const target = form.get("command");
  const patch = form.get("diff");
  const fileName = target instanceof File && !textOf(form, "path") ? target.name : "";
  return json<Campaign>("/campaigns", "POST", {
    command: [await programOf(form), ...splitWords(textOf(form, "arguments"))],
    seeds: await ids("seeds"),
    dictionaries: await ids("dictionaries"),
    sanitized: await ids("sanitized"),
    diff: patch instanceof File && patch.name ? await readText(patch) : null,
    fuzz_options: form.has("fuzz_options"),
    skip_options: splitWords(textOf(form, "skip_options").replaceAll(",", " ")),
    name: textOf(form, "name") || fileName || null,
    labels: splitWords(textOf(form, "labels").replaceAll(",", " ")),
    duration_s: parseDuration(time) || null,
    max_cores: Number(textOf(form, "max_cores")) || null,
  } satisfies Schemas["Settings"]);
}
