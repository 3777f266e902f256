import { useMemo } from "preact/hooks";
import { Card, Empty, Loaded, ScrollBox, Swatch } from "../components/basics";
import { Choice, Paged } from "../components/navigation";
import { type Column, Table } from "../components/Table";
import { Treemap } from "../components/Treemap";
import { useResource } from "../data";
import { baseName, percent, plural, shortName, whole } from "../format";
import { option, sourceLink } from "../route";
import { seriesName } from "../theme";
import type { Campaign, MappedFile, Page, Schemas } from "../types";
import { OptionAdvice, Options } from "./Options";

// The map is stored a little later than the totals, so it is also fetched this often.
const REFRESH_S = 10;
const MAX_NAMED_WORKERS = 8;

/** Returns a value that changes whenever a campaign's coverage should be fetched again. */
export function coverageVersion({ edges, elapsed_s, state }: Campaign): string {
  return `${edges} ${Math.floor(elapsed_s / REFRESH_S)} ${state}`;
}

/** The Map tab: coverage by function and by file, the branches that block more, and options. */
export function RegionMap({ campaign }: { campaign: Campaign }) {
  const { id } = campaign;
  const version = coverageVersion(campaign);
  const map = useResource<Page<MappedFile>>(`/campaigns/${id}/map`, {
    version,
    minIntervalMs: 2000,
  });
  const byWorker = option("colour") === "worker";
  const open = (file: string, line: number) => location.assign(sourceLink(id, file, line));
  const tools = <Choice name="colour" label="Colour by" of={{ Coverage: "", Worker: "worker" }} />;
  return (
    <>
      {map.data && <OptionAdvice campaign={campaign} version={version} />}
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
      <Options campaign={campaign} version={version} />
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

function Blockers({ campaign }: { campaign: Campaign }) {
  const options = { version: coverageVersion(campaign), minIntervalMs: 10_000 };
  const blockers = useResource<Page<Schemas["Blocker"]>>(
    `/campaigns/${campaign.id}/blockers`,
    options,
  );
  return (
    <Card title="Blockers">
      <p class="muted">
        Inputs reach these conditions but never pass them. A seed, a dictionary token or a change to
        the harness can help.
      </p>
      <Loaded from={blockers}>
        {({ items }) =>
          items.length ? (
            <ScrollBox label="The blockers" class="blockers">
              <ol>
                {items.map((each) => (
                  <li>
                    {each.text ? (
                      <a href={sourceLink(campaign.id, each.file, each.line)}>
                        {shortName(each.function)}
                      </a>
                    ) : (
                      shortName(each.function)
                    )}{" "}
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
            </ScrollBox>
          ) : (
            <Empty>There are no blockers.</Empty>
          )
        }
      </Loaded>
    </Card>
  );
}

function Files({ id, files }: { id: string; files: MappedFile[] }) {
  const rows = useMemo(() => {
    const sums = files.map(({ file, has_source, functions }) => ({
      file,
      has_source,
      reached: functions.reduce((sum, fn) => sum + fn[2], 0),
      total: functions.reduce((sum, fn) => sum + fn[3], 0),
    }));
    return sums.sort((a, b) => b.total - a.total);
  }, [files]);
  const columns: Column<(typeof rows)[0]>[] = [
    {
      title: "File",
      kind: "main",
      cell: ({ file, has_source }) =>
        has_source ? (
          <a href={sourceLink(id, file, null)}>{file}</a>
        ) : (
          <>
            {file}
            <small>It is not under the source root, so it cannot be shown.</small>
          </>
        ),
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
