// Sums up a campaign's state in one sentence, and suggests what to do next.
import { duration, plural } from "./format";
import { campaignLink } from "./route";
import type { Campaign } from "./types";

/** A campaign's status line, with a link to the next step. */
export interface Health {
  tone: "good" | "warn" | "bad" | "plain";
  text: string;
  next?: { text: string; href: string };
}

/** Tells whether a campaign is starting or running. */
export function isActive(campaign: Campaign): boolean {
  return campaign.state === "running" || campaign.state === "starting";
}

/** Returns the status line for a campaign. */
export function healthOf(campaign: Campaign): Health {
  const { id, bugs } = campaign;
  const toBugs = bugs
    ? { text: `Look at ${plural(bugs, "open bug")}`, href: campaignLink(id, "bugs") }
    : undefined;
  const toBlockers = { text: "See what blocks more coverage", href: campaignLink(id, "map") };
  if (campaign.state === "failed")
    return { tone: "bad", text: "The campaign failed.", next: toBugs };
  if (campaign.health === "unhealthy")
    return { tone: "bad", text: "The campaign needs attention.", next: toBugs };
  switch (campaign.state) {
    case "queued":
      return { tone: "plain", text: "The campaign is queued.", next: toBugs };
    case "starting":
      return { tone: "plain", text: "The campaign is running its seeds.", next: toBugs };
    case "running":
      return campaign.health === "growing"
        ? { tone: "good", text: "Coverage is growing.", next: toBugs }
        : { tone: "warn", text: "Coverage has stopped growing.", next: toBugs ?? toBlockers };
    default:
      return {
        tone: "plain",
        text: `The campaign ${campaign.state === "finished" ? "" : "was "}${campaign.state} after ${duration(campaign.elapsed_s)}.`,
        next: toBugs ?? toBlockers,
      };
  }
}
