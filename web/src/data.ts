// Keeps the page's data current. `live` follows the daemon's events and holds the campaigns.
// `useResource` fetches everything else, and fetches it again when it may have changed.
import { useEffect, useRef, useState } from "preact/hooks";
import { asProblem, BASE, everyPage, json, type Problem, request, storedToken } from "./api";
import type { Campaign, KrakenEvent, Role, Schemas } from "./types";

type ConnectionState = "connecting" | "signed-out" | "refused" | "live" | "lost" | "reconnected";

const ROLES: Role[] = ["reader", "triager", "operator"];
const REDRAW_DELAY_MS = 250;
const RETRY_MS = [500, 1000, 1000, 2000, 2000, 5000];
const RECONNECTED_NOTICE_MS = 8000;

/** The connection to the daemon, and the campaigns that its events keep up to date. */
class LiveData {
  connection: ConnectionState = "connecting";
  token: Schemas["AccessToken"] | undefined;
  campaigns = new Map<string, Campaign>();
  /** How many times the page has connected. Each time, every resource is fetched again. */
  connectionCount = 0;
  /** Redraws the page. */
  onChange = () => {};
  private eventCounts = new Map<string, number>();
  private failures = 0;
  private isRedrawScheduled = false;

  /** Tells whether the token has this role or a higher one. */
  hasRole(role: Role): boolean {
    return ROLES.indexOf(this.token?.role ?? "reader") >= ROLES.indexOf(role);
  }

  /** Returns how many events on a topic have arrived, for one campaign or for all. */
  eventCount(topic: "bug" | "parallelism" | "any", campaign = ""): number {
    return this.eventCounts.get(`${topic} ${campaign}`) ?? 0;
  }

  /** Adds a campaign that was just created, since its first event may not have arrived yet. */
  addCampaign(campaign: Campaign): void {
    if (!this.campaigns.has(campaign.id)) this.campaigns.set(campaign.id, campaign);
  }

  /** Loads the campaigns and subscribes to events. It reconnects whenever the connection drops. */
  async connect(): Promise<void> {
    if (!storedToken()) return this.setConnection("signed-out");
    let cursor: string;
    try {
      this.token = await json<Schemas["AccessToken"]>("/whoami");
      // The cursor is fetched before the list, so that no change between the two is missed.
      cursor = (await json<Schemas["EventPage"]>("/events?after=now")).cursor;
      const campaigns = await everyPage<Campaign>("/campaigns");
      this.campaigns = new Map(campaigns.map((campaign) => [campaign.id, campaign]));
    } catch (error) {
      return asProblem(error).status === 401 ? this.setConnection("refused") : this.retry();
    }
    const address = `${BASE.replace("http", "ws")}/events?after=${cursor}`;
    const socket = new WebSocket(address, [storedToken()]);
    socket.onopen = () => this.onOpen();
    socket.onmessage = (message) => this.onEvent(JSON.parse(message.data));
    socket.onclose = () => this.retry();
  }

  private onOpen(): void {
    this.failures = 0;
    this.connectionCount += 1;
    this.setConnection(this.connectionCount > 1 ? "reconnected" : "live");
    setTimeout(
      () => this.connection === "reconnected" && this.setConnection("live"),
      RECONNECTED_NOTICE_MS,
    );
  }

  private retry(): void {
    this.setConnection("lost");
    setTimeout(() => this.connect(), RETRY_MS[Math.min(this.failures++, RETRY_MS.length - 1)]);
  }

  private setConnection(connection: ConnectionState): void {
    this.connection = connection;
    this.onChange();
  }

  private onEvent(event: KrakenEvent): void {
    if (event.type === "stats") this.campaigns.set(event.campaign, event.data);
    else if (event.type === "campaign.deleted") this.campaigns.delete(event.campaign);
    else {
      for (const topic of ["any", event.type.split(".")[0]]) {
        for (const key of [`${topic} `, `${topic} ${event.campaign}`]) {
          this.eventCounts.set(key, (this.eventCounts.get(key) ?? 0) + 1);
        }
      }
    }
    if (this.isRedrawScheduled) return;
    this.isRedrawScheduled = true;
    setTimeout(() => {
      this.isRedrawScheduled = false;
      this.onChange();
    }, REDRAW_DELAY_MS);
  }
}

/** The page's one connection to the daemon. */
export const live = new LiveData();

/** The result of a fetch. Both fields are unset while it loads. */
export interface Resource<T> {
  data?: T;
  problem?: Problem;
}

interface Options<T> {
  /** The resource is fetched again whenever this value changes. */
  version?: unknown;
  /** The shortest wait between two fetches. */
  minIntervalMs?: number;
  /** Reads a response that is not JSON. */
  read?: (response: Response) => Promise<T>;
}

// The daemon shares its cores with the fuzzing, so slow resources are fetched less often. After a
// fetch, the page waits this many times as long as the fetch took.
const BACKOFF_FACTOR = 20;
const MAX_BACKOFF_MS = 60_000;

/** Fetches an API path and keeps the result current. A null path fetches nothing. */
export function useResource<T>(path: string | null, options: Options<T> = {}): Resource<T> {
  const { version, minIntervalMs = 1000, read } = options;
  const [state, setState] = useState<Resource<T> & { path?: string }>({});
  const refresh = useRef(() => {});

  useEffect(() => {
    let isBusy = false;
    let isStale = false;
    let isMounted = true;
    const load = async () => {
      isStale = isBusy;
      if (isBusy || !isMounted || !path) return;
      isBusy = true;
      const started = performance.now();
      try {
        const response = await request(path);
        const data: T = await (read ? read(response) : response.json());
        if (isMounted) setState({ path, data });
      } catch (error) {
        const problem = asProblem(error);
        if (isMounted) setState((old) => (old.path === path && old.data ? old : { path, problem }));
      }
      const backoffMs = Math.min(MAX_BACKOFF_MS, BACKOFF_FACTOR * (performance.now() - started));
      setTimeout(
        () => {
          isBusy = false;
          if (isStale) load();
        },
        Math.max(minIntervalMs, backoffMs),
      );
    };
    refresh.current = load;
    return () => {
      isMounted = false;
    };
  }, [path, live.connectionCount]);

  useEffect(() => void refresh.current(), [path, live.connectionCount, version]);
  return state.path === path ? state : {};
}

/** Runs the action of a button or form, and tracks whether it is busy or has failed. */
export function useAction() {
  const [state, setState] = useState<{ isBusy?: boolean; problem?: Problem }>({});
  const run = async (action: () => Promise<unknown>) => {
    setState({ isBusy: true });
    try {
      await action();
      setState({});
    } catch (error) {
      setState({ problem: asProblem(error) });
    }
  };
  return { ...state, run };
}
