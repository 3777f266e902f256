import { Ago, Badge, Empty, Text } from "../components/basics";
import { compact, duration, percent, whole } from "../format";
import {
  healthOf,
  isActive,
  isRunning,
  nameOf,
  secondsSpent,
  stateOf,
  wantsToRun,
} from "../health";
import { campaignLink, linkTo } from "../route";
import type { Campaign } from "../types";
import { BugDetail } from "./bugs/BugDetail";
import { BugList } from "./bugs/BugList";
import { Changes } from "./Changes";
import { Controls } from "./Controls";
import { RegionMap } from "./coverage/RegionMap";
import { SourceView } from "./coverage/Source";
import { ofCampaign } from "./coverage/subject";
import { Events } from "./Events";
import { Progress } from "./Progress";
import { Settings } from "./Settings";
import { Trends } from "./Trends";
import { Workers } from "./Workers";

const TABS = {
  "": "Progress",
  bugs: "Bugs",
  changes: "Changes",
  map: "Map",
  trends: "Trends",
  workers: "Workers",
  events: "Events",
  settings: "Settings",
};

/** The page of one campaign: its heading, its controls and the chosen tab. */
export function CampaignView({ campaign, parts }: { campaign: Campaign; parts: string[] }) {
  const [tab = "", item] = parts;
  const { id, confinement } = campaign;
  return (
    <>
      <div class="heading">
        <div>
          <h1>
            {nameOf(campaign)} <Badge word={stateOf(campaign)} />
          </h1>
          <p class="muted">
            {campaign.project && (
              <>
                <a href={linkTo(["trends"], { project: campaign.project })}>{campaign.project}</a> ·{" "}
              </>
            )}
            {id}
            {campaign.revision && ` · revision ${campaign.revision}`}
            {campaign.runner && ` · ${campaign.runner} runner · `}
            {campaign.runner && (
              <span title={`Protections: ${confinement.join(", ")}`}>
                {confinement.includes("files") ? "in a sandbox" : "with no sandbox for files"}
              </span>
            )}{" "}
            {campaign.labels.map((label) => (
              <span class="label">{label}</span>
            ))}
          </p>
        </div>
        <Controls campaign={campaign} />
      </div>
      <nav class="tabs" aria-label="Views of the campaign">
        {Object.entries(TABS)
          .filter(([name]) => name !== "changes" || campaign.changed_lines)
          .map(([name, text]) => (
            <a
              href={campaignLink(id, name)}
              aria-current={name === (tab === "source" ? "map" : tab) ? "page" : undefined}
            >
              {text}
              {name === "bugs" && campaign.bugs > 0 && (
                <span class="badge bad">{whole(campaign.bugs)}</span>
              )}
            </a>
          ))}
      </nav>
      {tab === "" ? (
        <>
          <HealthNotice campaign={campaign} />
          <KeyFigures campaign={campaign} />
          <Progress campaign={campaign} />
        </>
      ) : (
        <Tab campaign={campaign} tab={tab} item={item} />
      )}
    </>
  );
}

function Tab({ campaign, tab, item }: { campaign: Campaign; tab: string; item?: string }) {
  switch (tab) {
    case "bugs":
      return item ? (
        <BugDetail key={item} campaign={campaign} id={item} />
      ) : (
        <BugList campaign={campaign} />
      );
    case "changes":
      return <Changes campaign={campaign} />;
    case "map":
      return <RegionMap campaign={campaign} />;
    case "source":
      return <SourceView subject={ofCampaign(campaign)} />;
    case "workers":
      return <Workers campaign={campaign} />;
    case "events":
      return <Events campaign={campaign} count={100} isPaged />;
    case "trends":
      return <Trends path={`/campaigns/${campaign.id}`} campaigns={[campaign]} />;
    case "settings":
      return <Settings campaign={campaign} />;
    default:
      return <Empty>There is no such view.</Empty>;
  }
}

function HealthNotice({ campaign }: { campaign: Campaign }) {
  const { tone, text, next } = healthOf(campaign);
  return (
    <>
      <div class={`notice ${tone}`}>
        <p>
          <strong>{text}</strong>{" "}
          {isRunning(campaign) && tone !== "bad" && `${campaign.health_evidence.join(" ")} `}
          {next && <a href={next.href}>{next.text}</a>}
        </p>
        {campaign.error && <Text label="Why the campaign failed">{campaign.error}</Text>}
        {campaign.push_error && (
          <Text label="Why the last push was refused">
            The last push was refused. {campaign.push_error}
          </Text>
        )}
      </div>
      {campaign.warnings.map(({ message, remedy, stderr }) => (
        <div class="notice warn">
          <p>
            <strong>{message}</strong> {remedy}
          </p>
          {stderr && <Text label="The target's stderr">{stderr}</Text>}
        </div>
      ))}
    </>
  );
}

function KeyFigures({ campaign: c }: { campaign: Campaign }) {
  const limit = c.duration_s
    ? `${duration(Math.max(0, Math.floor(c.duration_s - secondsSpent(c))))} left`
    : "with no limit";
  const figures = [
    [
      "Edges",
      whole(c.edges),
      `${percent(c.edges, c.edges_total)} of ${whole(c.edges_total)}`,
      "Branches that inputs have taken.",
    ],
    [
      "Regions",
      whole(c.regions),
      `${percent(c.regions, c.regions_total)} of ${whole(c.regions_total)}`,
      "Parts of functions that inputs have reached.",
    ],
    [
      "Runs per second",
      isActive(c) ? compact(Math.round(c.execs_per_s)) : "–",
      `${compact(c.execs)} in total${wantsToRun(c) ? "" : `, at ${compact(Math.round(c.execs_per_s))}/s`}`,
      "The speed over the last few seconds.",
    ],
    [
      "Workers",
      isActive(c) ? c.degree : "–",
      c.max_cores ? `of at most ${c.max_cores}` : "automatic",
      "Each worker uses one core.",
    ],
    [
      "Last find",
      <Ago time={c.last_find_at} />,
      `${whole(c.corpus_size)} in the corpus`,
      "A find is an input that reached new coverage.",
    ],
    [
      "Time",
      duration(Math.floor(c.elapsed_s)),
      limit,
      "The time that the campaign has spent running.",
    ],
  ] as const;
  return (
    <dl class="figures">
      {figures.map(([name, value, note, hint]) => (
        <div title={hint}>
          <dt>{name}</dt>
          <dd>{value}</dd>
          <dd class="muted">{note}</dd>
        </div>
      ))}
    </dl>
  );
}
