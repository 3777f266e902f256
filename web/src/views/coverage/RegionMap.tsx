import { useMemo } from "preact/hooks";
import { Card, Empty, Loaded, Swatch } from "../../components/basics";
import { Choice } from "../../components/navigation";
import { Treemap } from "../../components/Treemap";
import { useResource } from "../../data";
import { live } from "../../live";
import { option } from "../../route";
import { seriesName } from "../../theme";
import type { Campaign, MappedFile, Page } from "../../types";
import { Options } from "../Options";
import { Comparison } from "./Comparison";
import { Files, Headline, useLines } from "./Lines";
import { Suggestions } from "./Suggestions";
import { ofCampaign, type Subject } from "./subject";
import { TryInputs } from "./TryInputs";

const MAX_NAMED_WORKERS = 8;

/** The Map tab: coverage by function and by file, how to reach more, and options. */
export function RegionMap({ campaign }: { campaign: Campaign }) {
  const subject = ofCampaign(campaign);
  const { path, version } = subject;
  const map = useResource<Page<MappedFile>>(`${path}/map`, { version, minIntervalMs: 2000 });
  const byWorker = option("colour") === "worker";
  const open = (file: string, line: number) => location.assign(subject.linkTo(file, line));
  const tools = <Choice name="colour" label="Colour by" of={{ Coverage: "", Worker: "worker" }} />;
  // The rest takes the daemon longer, so it is fetched only once the map is there.
  const hasMap = Boolean(map.data?.items.length);
  return (
    <>
      <div class="columns wide">
        <Card title="Regions in the target" tools={tools}>
          <Loaded from={map}>
            {({ items }) =>
              items.length ? (
                <>
                  <Treemap files={items} unit="region" byWorker={byWorker} onOpen={open} />
                  <Legend files={items} byWorker={byWorker} />
                </>
              ) : (
                <Empty>The map appears once the seeds have run.</Empty>
              )
            }
          </Loaded>
        </Card>
        {hasMap && <Suggestions subject={subject} />}
      </div>
      {hasMap && <LinesByFile subject={subject} />}
      <Options campaign={campaign} version={version} />
      {hasMap && <Comparison subject={subject} />}
      {hasMap && live.hasRole("operator") && <TryInputs subject={subject} />}
    </>
  );
}

function LinesByFile({ subject }: { subject: Subject }) {
  return (
    <Loaded from={useLines(subject)}>
      {(lines) => (
        <>
          <Headline lines={lines} subject={subject} />
          <Files files={lines.files} subject={subject} />
        </>
      )}
    </Loaded>
  );
}

function Legend({ files, byWorker }: { files: MappedFile[]; byWorker: boolean }) {
  const workers = useMemo(() => {
    const all = new Set(files.flatMap(({ functions }) => functions.map((fn) => fn[4])));
    return [...all].filter((worker) => worker !== null).sort((a, b) => a - b);
  }, [files]);
  return (
    <p class="legend">
      <Swatch colour="unreached">not reached</Swatch>
      {byWorker ? (
        <>
          <Swatch colour="seeded">reached by seeds, or before the last start</Swatch>
          {workers.slice(0, MAX_NAMED_WORKERS).map((worker) => (
            <Swatch colour={seriesName(worker)}>worker {worker}</Swatch>
          ))}
          {workers.length > MAX_NAMED_WORKERS && "and so on, in the same colours"}
        </>
      ) : (
        <Swatch colour="reached">reached (a stronger colour means more regions)</Swatch>
      )}
      <Swatch colour="glow">reached just now</Swatch>
    </p>
  );
}
