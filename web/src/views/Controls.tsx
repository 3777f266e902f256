import { request } from "../api";
import { Failure } from "../components/basics";
import { onSubmit, textOf } from "../components/Field";
import { live, useAction } from "../data";
import { isActive } from "../health";
import type { Campaign, Schemas } from "../types";

/** An operator's controls for a campaign: pause, resume, stop and the core ceiling. */
export function Controls({ campaign }: { campaign: Campaign }) {
  const { isBusy, problem, run } = useAction();
  if (!live.hasRole("operator")) return null;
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
    run(() =>
      request(path, "PATCH", {
        max_cores: Number(textOf(form, "cores")) || null,
      } satisfies Schemas["Controls"]),
    );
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
