// Says whose coverage a view shows: one campaign's, or that of a whole project.
import { linkTo, sourceLink } from "../../route";
import type { Campaign } from "../../types";

// Coverage is stored a little later than the totals, so it is also fetched this often.
const REFRESH_S = 10;

/** The routes and the links of a campaign's or a project's coverage. */
export interface Subject {
  path: string;
  linesPath: string;
  /** The route of the trend, whose points name the earlier builds. */
  trendPath: string;
  /** It changes whenever the coverage should be fetched again. */
  version: string;
  linkTo: (file: string, line: number | null) => string;
}

function versionOf({ edges, elapsed_s, state }: Campaign): string {
  return `${edges} ${Math.floor(elapsed_s / REFRESH_S)} ${state}`;
}

/** Returns the subject for one campaign. */
export function ofCampaign(campaign: Campaign): Subject {
  const path = `/campaigns/${campaign.id}`;
  return {
    path,
    linesPath: `${path}/lines`,
    trendPath: `${path}/trend`,
    version: versionOf(campaign),
    linkTo: (file, line) => sourceLink(campaign.id, file, line),
  };
}

/** Returns the subject for a project, which has these campaigns. */
export function ofProject(project: string, campaigns: Campaign[]): Subject {
  const top = `/projects/${encodeURIComponent(project)}`;
  return {
    path: `${top}/coverage`,
    linesPath: `${top}/coverage`,
    trendPath: `${top}/trend`,
    version: campaigns.map(versionOf).join(),
    linkTo: (file, line) =>
      linkTo(["trends"], { project, view: "coverage", file, line: line || "" }),
  };
}
