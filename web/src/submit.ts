// Turns a form's files and texts into uploads and requests.
import { asProblem, fieldError, json, withQuery } from "./api";
import { textOf } from "./components/Field";
import { SETTINGS, valuesOf } from "./settings";
import type { Campaign, Schemas } from "./types";

type Upload = Schemas["Upload"];

/** Returns the files that were chosen in one field. */
export function filesOf(form: FormData, field: string): File[] {
  return form.getAll(field).filter((file): file is File => file instanceof File && !!file.name);
}

/** Uploads the files of one field. Unless `unpack` is false, the daemon unpacks archives. */
export async function uploadAll(form: FormData, field: string, unpack = true): Promise<Upload[]> {
  const uploads = [];
  for (const file of filesOf(form, field)) {
    const path = withQuery("/uploads", { name: file.name, unpack: unpack ? "" : "false" });
    try {
      uploads.push(await json<Upload>(path, { body: file }));
    } catch (error) {
      throw fieldError(field, `${file.name}: ${asProblem(error).message}`);
    }
  }
  return uploads;
}

/** Uploads the files of one field, and returns their ids. */
export async function uploadIds(form: FormData, field: string): Promise<string[]> {
  return (await uploadAll(form, field)).map((upload) => upload.id);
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
  if (upload && path && !upload.is_archive)
    throw fieldError(
      "path",
      "You have chosen a program too. Remove that file, or clear this path.",
    );
  if (upload?.is_archive && !path && upload.file_count > 1) {
    throw fieldError(
      "path",
      `Name the program in the archive. The archive contains ${upload.files.slice(0, 10).join(", ")}.`,
    );
  }
  return [upload?.id, path].filter(Boolean).join("/");
}

/** Uploads the form's files, and returns the settings that the user has filled in. */
async function settingsOf(form: FormData): Promise<Schemas["Settings"]> {
  const typed = [...form].filter(
    (field): field is [string, string] =>
      field[0] in SETTINGS && typeof field[1] === "string" && field[1].trim() !== "",
  );
  const { path: _, arguments: words = [], ...values } = valuesOf(Object.fromEntries(typed));
  const command = [await programOf(form), ...(words as string[])];
  for (const field of ["seeds", "dictionaries", "sanitized"])
    if (filesOf(form, field).length) values[field] = await uploadIds(form, field);
  for (const patch of filesOf(form, "diff")) values.diff = await readText(patch);
  // An upload keeps the name that it first had, which may not be this file's.
  const [target] = textOf(form, "path") ? [] : filesOf(form, "command");
  return { name: target?.name, ...values, command };
}

/** Creates a campaign. With the same `key`, a second try does not create another. */
export async function startCampaign(form: FormData, key: string): Promise<Campaign> {
  return json("/campaigns", { body: await settingsOf(form), headers: { "Idempotency-Key": key } });
}

/** Gives a campaign a new build. */
export async function pushBuild(form: FormData, { id }: Campaign): Promise<Campaign> {
  const { name: _, ...body } = await settingsOf(form);
  return (await json<Schemas["Push"]>(`/campaigns/${id}/builds`, { body })).campaign;
}

/** Imports a campaign from its export. */
export async function importCampaign(form: FormData): Promise<Campaign> {
  const [upload] = await uploadAll(form, "upload", false);
  if (!upload) throw fieldError("upload", "Choose the .tar.gz file of an export.");
  return json("/imports", { body: { upload: upload.id } });
}
