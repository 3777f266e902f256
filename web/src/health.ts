// What a campaign's figures come to, and what to do next.
import { duration, plural, secondsSince } from "./format";
import { campaignLink } from "./route";
import type { Campaign } from "./types";

export interface Health {
  tone: "good" | "warn" | "bad" | "plain";
  text: string;
  next?: { text: string; href: string };
}

// Finds thin out as a campaign ages, so it has stalled only after this part of its life.
const STALLED_PART = 0.25;
const SHORTEST_STALL_S = 60;

export function isActive(campaign: Campaign): boolean {
  return campaign.state === "running" || campaign.state === "starting";
}

export function isStalled(campaign: Campaign): boolean {
  const limit = Math.max(SHORTEST_STALL_S, STALLED_PART * campaign.elapsed_s);
  return campaign.state === "running" && quietSeconds(campaign) > limit;
}

function quietSeconds({ last_find_at, elapsed_s }: Campaign): number {
  return Math.min(elapsed_s, last_find_at ? secondsSince(last_find_at) : elapsed_s);
}

export function healthOf(campaign: Campaign): Health {
  const { id, bugs } = campaign;
  const toBugs = bugs
    ? { text: `Look at ${plural(bugs, "open bug")}`, href: campaignLink(id, "bugs") }
    : undefined;
  const toBlockers = { text: "See what blocks the rest", href: campaignLink(id, "map") };
  switch (campaign.state) {
    case "failed":
      return { tone: "bad", text: "It failed.", next: toBugs };
    case "queued":
      return { tone: "plain", text: "It is waiting for its turn.", next: toBugs };
    case "starting":
      return { tone: "plain", text: "It is running its seeds.", next: toBugs };
    case "running":
      if (!isStalled(campaign)) {
        const text = campaign.last_find_at
          ? "It is still finding new behaviour."
          : "It is fuzzing.";
        return { tone: "good", text, next: toBugs };
      }
      return {
        tone: "warn",
        text: `It has found nothing new for ${duration(quietSeconds(campaign))}.`,
        next: toBugs ?? toBlockers,
      };
    default:
      return {
        tone: "plain",
        text: `It ${campaign.state === "finished" ? "" : "was "}${campaign.state} after ${duration(campaign.elapsed_s)}.`,
        next: toBugs ?? toBlockers,
      };
  }
}
