import { request } from "../api";
import { isActive } from "../health";
import { live } from "../live";
import { Failure } from "../parts/basics";
import { onSubmit, textOf } from "../parts/Field";
import { useAction } from "../resource";
import type { Campaign } from "../types";

export function Controls({ campaign }: { campaign: Campaign }) {
  const { isBusy, problem, run } = useAction();
  if (!live.may("operator")) return null;
  const path = `/campaigns/${campaign.id}`;
  const wantsToRun = isActive(campaign) || campaign.state === "queued";
  const hasEnded = !wantsToRun && campaign.state !== "paused";
  const button = (verb: string) => (
    <button
      type="button"
      aria-disabled={isBusy}
      onClick={() => isBusy || run(() => request(`${path}/${verb.toLowerCase()}`, "POST"))}
    >
      {verb}
    </button>
  );
  const setCeiling = (form: FormData) =>
    run(() => request(path, "PATCH", { max_cores: Number(textOf(form, "cores")) || null }));
  return (
    <>
      <div class="tools">
        {!hasEnded && (
          <form class="inline" onSubmit={onSubmit(setCeiling)}>
            <label for="ceiling">Core ceiling</label>
            <input
              key={campaign.max_cores}
              id="ceiling"
              name="cores"
              type="number"
              min="1"
              max="4096"
              placeholder="all"
              defaultValue={campaign.max_cores ?? ""}
            />
            <button type="submit">Set</button>
          </form>
        )}
        {button(wantsToRun ? "Pause" : "Resume")}
        {!hasEnded && button("Stop")}
      </div>
      <Failure problem={problem} />
    </>
  );
}
