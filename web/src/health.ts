// What a campaign's figures come to, and what to do next.
import { duration, plural } from "./format";
import { campaignLink } from "./route";
import type { Campaign } from "./types";

export interface Health {
  tone: "good" | "warn" | "bad" | "plain";
  text: string;
  next?: { text: string; href: string };
}

export function isActive(campaign: Campaign): boolean {
  return campaign.state === "running" || campaign.state === "starting";
}

export function healthOf(campaign: Campaign): Health {
  const { id, bugs } = campaign;
  const toBugs = bugs
    ? { text: `Look at ${plural(bugs, "open bug")}`, href: campaignLink(id, "bugs") }
    : undefined;
  const toBlockers = { text: "See what blocks the rest", href: campaignLink(id, "map") };
  if (campaign.state === "failed") return { tone: "bad", text: "It failed.", next: toBugs };
  if (campaign.health === "unhealthy")
    return { tone: "bad", text: "It needs attention.", next: toBugs };
  switch (campaign.state) {
    case "queued":
      return { tone: "plain", text: "It is waiting for its turn.", next: toBugs };
    case "starting":
      return { tone: "plain", text: "It is running its seeds.", next: toBugs };
    case "running":
      return campaign.health === "growing"
        ? { tone: "good", text: "It is growing.", next: toBugs }
        : { tone: "warn", text: "It is saturated.", next: toBugs ?? toBlockers };
    default:
      return {
        tone: "plain",
        text: `It ${campaign.state === "finished" ? "" : "was "}${campaign.state} after ${duration(campaign.elapsed_s)}.`,
        next: toBugs ?? toBlockers,
      };
  }
}
