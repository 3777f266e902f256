import { Card, Empty } from "../../components/basics";
import { Listing } from "../../components/Listing";
import { baseName, plural, shortName } from "../../format";
import { sourceLink } from "../../route";
import type { Campaign, Schemas } from "../../types";

type Frame = Schemas["SourceFrame"];

/** Every stack of a bug's report. Each frame expands to show its source. */
export function Stacks({ stacks, campaign }: { stacks: Schemas["Stacks"]; campaign: Campaign }) {
  // The view of a whole file shows the latest build, in which the lines may have moved.
  const linkedCampaign = stacks.build === campaign.build ? campaign.id : undefined;
  return (
    <>
      {!stacks.items.length && (
        <Card title="Stack">
          <Empty>No stack was recorded. See the report.</Empty>
        </Card>
      )}
      {stacks.items.map(({ title, frames, omitted }, index) => (
        <Card key={`${index} ${stacks.build}`} title={title}>
          {index === 0 && <p class="muted">{describeSource(stacks, campaign)}</p>}
          {runsOf(frames).map((run) =>
            run[0]?.is_library ? (
              <details class="frame">
                <summary class="muted">{plural(run.length, "library frame")}</summary>
                {run.map((frame) => (
                  <p>
                    <Place frame={frame} />
                  </p>
                ))}
              </details>
            ) : (
              run.map((frame) => (
                <OwnFrame
                  frame={frame}
                  label={`Source at ${baseName(frame.file ?? "")}:${frame.line}, stack ${index + 1}, frame ${frames.indexOf(frame) + 1}`}
                  isOpen={frame === frames.find((each) => each.snippet && !each.is_library)}
                  campaign={linkedCampaign}
                />
              ))
            ),
          )}
          {omitted > 0 && <p class="frame muted">And {plural(omitted, "outer frame")}.</p>}
        </Card>
      ))}
    </>
  );
}

function describeSource({ build, revision, items }: Schemas["Stacks"], campaign: Campaign): string {
  if (!build)
    return "Release 1.0 stored this bug, so its other stacks are only in the report, until a new build shows it.";
  if (!items.some(({ frames }) => frames.some((frame) => frame.snippet)))
    return "The source was not found. Send it with the target, as kraken push does, or set the campaign's source folder.";
  const age = build === campaign.build ? "" : " The campaign has a newer build.";
  return `The source is that of ${revision ?? `build ${build}`}, which crashed.${age}`;
}

/** Splits a stack into runs of library frames and runs of the user's frames. */
function runsOf(frames: Frame[]): Frame[][] {
  const runs: Frame[][] = [];
  for (const frame of frames) {
    const last = runs.at(-1);
    if (last && last[0]?.is_library === frame.is_library) last.push(frame);
    else runs.push([frame]);
  }
  return runs;
}

function Place({ frame: { function: name, file, line, module } }: { frame: Frame }) {
  return (
    <>
      <code title={name}>{shortName(name)}</code>{" "}
      <span class="muted" title={file ?? undefined}>
        {file && line ? `${baseName(file)}:${line}` : module}
      </span>
    </>
  );
}

function OwnFrame(props: { frame: Frame; label: string; isOpen: boolean; campaign?: string }) {
  const { frame, campaign } = props;
  const { file, line, snippet } = frame;
  if (!file || !line || !snippet)
    return (
      <p class="frame">
        <Place frame={frame} />
      </p>
    );
  return (
    <details class="frame" open={props.isOpen}>
      <summary>
        <Place frame={frame} />
      </summary>
      <Listing
        lines={snippet.lines.map((text, i) => ({ number: snippet.first_line + i, text }))}
        chosen={line}
        label={props.label}
      />
      {campaign ? (
        <a href={sourceLink(campaign, file, line)}>Open {file}</a>
      ) : (
        <small>{file}</small>
      )}
    </details>
  );
}
