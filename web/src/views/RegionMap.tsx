import { useMemo } from "preact/hooks";
import { baseName, percent, plural, whole } from "../format";
import { Card, Choice, Empty, Loaded, Paged, Scroller, Swatch } from "../parts/basics";
import { type Column, Table } from "../parts/Table";
import { Treemap } from "../parts/Treemap";
import { useResource } from "../resource";
import { option, sourceLink } from "../route";
import { seriesName } from "../theme";
import type { Blocker, Campaign, MappedFile, Page } from "../types";

const RECHECK_S = 10; // the map is stored a little later than the totals
const NAMED_WORKERS = 8;

export function coverageVersion({ edges, elapsed_s, state }: Campaign): string {
  return `${edges} ${Math.floor(elapsed_s / RECHECK_S)} ${state}`;
}

export function RegionMap({ campaign }: { campaign: Campaign }) {
  const { id } = campaign;
  const version = coverageVersion(campaign);
  const map = useResource<Page<MappedFile>>(`/campaigns/${id}/map`, { version, gapMs: 2000 });
  const byWorker = option("colour") === "worker";
  const open = (file: string, line: number) => location.assign(sourceLink(id, file, line));
  const tools = <Choice name="colour" label="Colour by" of={{ Coverage: "", Worker: "worker" }} />;
  return (
    <>
      <div class="columns wide">
        <Card title="Regions" tools={tools}>
          <Loaded from={map}>
            {({ items }) =>
              items.length ? (
                <>
                  <Treemap files={items} byWorker={byWorker} onOpen={open} />
                  <Legend files={items} byWorker={byWorker} />
                </>
              ) : (
                <Empty>The map appears once the seeds have run.</Empty>
              )
            }
          </Loaded>
        </Card>
        {map.data && <Blockers campaign={campaign} />}
      </div>
      {map.data?.items[0] && <Files id={id} files={map.data.items} />}
    </>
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
          <Swatch colour="seeded">seeds, or before its last start</Swatch>
          {workers.slice(0, NAMED_WORKERS).map((worker) => (
            <Swatch colour={seriesName(worker)}>worker {worker}</Swatch>
          ))}
          {workers.length > NAMED_WORKERS && "and so on, in the same colours"}
        </>
      ) : (
        <Swatch colour="reached">reached; stronger for more of its regions</Swatch>
      )}
      <Swatch colour="glow">just now</Swatch>
    </p>
  );
}

function Blockers({ campaign }: { campaign: Campaign }) {
  const options = { version: coverageVersion(campaign), gapMs: 10_000 };
  const blockers = useResource<Page<Blocker>>(`/campaigns/${campaign.id}/blockers`, options);
  return (
    <Card title="Blockers">
      <p class="muted">
        Tests that inputs reach but never pass. A seed, a token or a change to the harness can open
        them.
      </p>
      <Loaded from={blockers}>
        {({ items }) =>
          items.length ? (
            <Scroller label="The blockers" class="blockers">
              <ol>
                {items.map((each) => (
                  <li>
                    <a href={sourceLink(campaign.id, each.file, each.line)}>{each.function}</a>{" "}
                    <span class="muted">
                      {baseName(each.file)}:{each.line}
                    </span>
                    <code>{each.text}</code>
                    <small>
                      {plural(each.edges_behind, "edge")} behind it · reached by{" "}
                      {plural(each.inputs, "input")}
                    </small>
                  </li>
                ))}
              </ol>
            </Scroller>
          ) : (
            <Empty>Nothing is in the way.</Empty>
          )
        }
      </Loaded>
    </Card>
  );
}

function Files({ id, files }: { id: string; files: MappedFile[] }) {
  const rows = useMemo(() => {
    const sums = files.map(({ file, functions }) => ({
      file,
      reached: functions.reduce((sum, fn) => sum + fn[2], 0),
      total: functions.reduce((sum, fn) => sum + fn[3], 0),
    }));
    return sums.sort((a, b) => b.total - a.total);
  }, [files]);
  const columns: Column<(typeof rows)[0]>[] = [
    {
      title: "File",
      kind: "main",
      cell: ({ file }) => <a href={sourceLink(id, file, null)}>{file}</a>,
    },
    {
      title: "Regions",
      kind: "number",
      cell: (row) => `${whole(row.reached)} of ${whole(row.total)}`,
    },
    {
      title: "Reached",
      kind: "number",
      cell: ({ reached, total }) => (
        <span class="share">
          {percent(reached, total)}
          <i>
            <i style={{ width: percent(reached, total) }} />
          </i>
        </span>
      ),
    },
  ];
  return (
    <Card title="Files">
      <Paged items={rows} size={25}>
        {(shown) => <Table rows={shown} columns={columns} id={(row) => row.file} />}
      </Paged>
    </Card>
  );
}
