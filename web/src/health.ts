// Sums up a campaign's state in one sentence, and suggests what to do next.
import { duration, plural } from "./format";
import { live } from "./live";
import { campaignLink, linkTo } from "./route";
import type { Campaign } from "./types";

/** A campaign's status line, with a link to the next step. */
export interface Health {
  tone: "good" | "warn" | "bad" | "plain";
  text: string;
  next?: { text: string; href: string };
}

/** Tells whether a campaign is known to be starting or running. */
export function isActive(campaign: Campaign): boolean {
  return !live.isStale && (campaign.state === "running" || campaign.state === "starting");
}

/** Tells whether a campaign is known to be running. Only then does it have a health. */
export function isRunning(campaign: Campaign): boolean {
  return isActive(campaign) && campaign.state === "running";
}

/** Tells whether a campaign runs, or will without being asked to. */
export function wantsToRun({ state }: Campaign): boolean {
  return ["queued", "starting", "running", "interrupted"].includes(state);
}

/** Returns a campaign's state, or "unknown" if it may have changed without the page's hearing. */
export function stateOf(campaign: Campaign): string {
  return live.isStale && wantsToRun(campaign) ? "unknown" : campaign.state;
}

/** Returns the seconds that count towards a campaign's duration. A push starts them again. */
export function secondsSpent(campaign: Campaign): number {
  return campaign.elapsed_s - campaign.limits_from_s;
}

/** Tells whether a campaign cannot go on until it is given more time. */
export function isOutOfTime(campaign: Campaign): boolean {
  return !wantsToRun(campaign) && secondsSpent(campaign) >= (campaign.duration_s ?? Infinity);
}

/** Returns why a campaign that should be fuzzing has no worker, or an empty string. */
export function whyNoWorker(campaign: Campaign): string {
  if (campaign.degree || live.isStale) return "";
  switch (campaign.state) {
    case "queued":
      return "It waits for its turn, because the daemon holds only so many campaigns at once.";
    case "starting":
      return "It is loading its target and running its seeds.";
    case "running":
      return `It has no worker now: ${campaign.degree_reason ?? "the first one is starting"}.`;
    default:
      return "";
  }
}

/** Returns a campaign's name, with the start of its id if another campaign has that name too. */
export function nameOf({ id, name, project }: Campaign): string {
  const isShared = [...live.campaigns.values()].some(
    (other) => other.id !== id && other.name === name && other.project === project,
  );
  return isShared ? `${name} (${id.slice(0, 4)})` : name;
}

/** Returns the link to a campaign's open bugs. */
export function openBugsLink({ id }: Campaign): string {
  return linkTo(["campaigns", id, "bugs"], { status: "open" });
}

/** Returns the status line for a campaign. */
export function healthOf(campaign: Campaign): Health {
  const { id, bugs, state } = campaign;
  const toBugs = bugs
    ? { text: `Look at ${plural(bugs, "open bug")}`, href: openBugsLink(campaign) }
    : undefined;
  const toBlockers = { text: "See what blocks more coverage", href: campaignLink(id, "map") };
  if (stateOf(campaign) === "unknown")
    return { tone: "plain", text: `When the daemon last answered, the campaign was ${state}.` };
  if (state === "failed") return { tone: "bad", text: "The campaign failed.", next: toBugs };
  if (isRunning(campaign) && campaign.health === "unhealthy")
    return { tone: "bad", text: "The campaign needs attention.", next: toBugs };
  if (whyNoWorker(campaign)) return { tone: "plain", text: whyNoWorker(campaign), next: toBugs };
  if (isRunning(campaign))
    return campaign.health === "growing"
      ? { tone: "good", text: "Coverage is growing.", next: toBugs }
      : { tone: "warn", text: "Coverage has stopped growing.", next: toBugs ?? toBlockers };
  return {
    tone: "plain",
    text: `The campaign ${state === "finished" ? "" : "was "}${state} after ${duration(campaign.elapsed_s)}.`,
    next: toBugs ?? toBlockers,
  };
}
