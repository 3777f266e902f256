import { json } from "../api";
import { Failure } from "../components/basics";
import { useAction } from "../data";
import { isOutOfTime, wantsToRun } from "../health";
import { live } from "../live";
import { campaignLink } from "../route";
import type { Campaign } from "../types";

/** Pauses, resumes or stops a campaign, and shows the result at once. */
export async function control(campaign: Campaign, verb: string): Promise<void> {
  const path = `/campaigns/${campaign.id}/${verb}`;
  live.showCampaign(await json<Campaign>(path, { method: "POST" }), campaign);
}

/** An operator's buttons. Each keeps its place, so that a second click cannot hit another. */
export function Controls({ campaign }: { campaign: Campaign }) {
  const { isBusy, problem, run } = useAction();
  if (!live.hasRole("operator", campaign.project ?? null)) return null;
  const button = (
    verb: string,
    applies: boolean,
    act = () => control(campaign, verb.toLowerCase()),
  ) => (
    <button
      type="button"
      aria-disabled={!applies}
      aria-busy={isBusy}
      onClick={() => applies && run(act)}
    >
      {verb}
    </button>
  );
  const askForTime = async () => {
    location.assign(campaignLink(campaign.id, "settings"));
    setTimeout(() => document.getElementById("field-more_time")?.focus(), 100);
  };
  const isOn = wantsToRun(campaign);
  return (
    <>
      <div class="tools">
        {button("Resume", !isOn, isOutOfTime(campaign) ? askForTime : undefined)}
        {button("Pause", isOn)}
        {button("Stop", isOn || campaign.state === "paused")}
      </div>
      <Failure problem={problem} />
    </>
  );
}
