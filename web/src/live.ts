// Holds the connection to the daemon: it follows the events, keeps the campaigns current, and
// notices when the daemon stops answering.
import { asProblem, BASE, everyPage, json, storedToken, storeToken } from "./api";
import type { Campaign, KrakenEvent, Role, Schemas } from "./types";

type ConnectionState = "connecting" | "signed-out" | "refused" | "live" | "lost" | "reconnected";

const ROLES: Role[] = ["reader", "triager", "operator"];
const REDRAW_DELAY_MS = 250;
const RETRY_MS = [500, 1000, 1000, 2000, 2000, 3000];
const RECONNECTED_NOTICE_MS = 8000;
const CONNECTING = { timeoutMs: 15_000 };
// A frozen daemon keeps its sockets open. So after a silence, the page asks it for a sign of life.
const SILENCE_MS = 1500;
const SHORTEST_ANSWER_LIMIT_MS = 3000;
const SLOW_NETWORK_FACTOR = 3;

/** The connection to the daemon, and the campaigns that its events keep up to date. */
class LiveData {
  connection: ConnectionState = "connecting";
  token: Schemas["AccessToken"] | undefined;
  campaigns = new Map<string, Campaign>();
  /** How many times the page has connected. Each time, every resource is fetched again. */
  connectionCount = 0;
  /** When the daemon was last heard from. */
  heardAt = Date.now();
  /** Whether the token in the link that opened the page was refused. */
  hasBadLink = false;
  /** What the daemon has said, if it has refused the stored token. */
  refusal = "";
  /** The campaign that the user has asked to delete. */
  deleting = "";
  /** Redraws the page. */
  onChange = () => {};
  private socket: WebSocket | undefined;
  private cursor = 0;
  private roundTripMs = 0;
  private eventCounts = new Map<string, number>();
  private failures = 0;
  private isRedrawScheduled = false;

  /** Whether what the page shows may be out of date. */
  get isStale(): boolean {
    return this.connection === "lost";
  }

  /** The highest role that the token has in any project. */
  get highestRole(): Role {
    const own = [this.token?.role, ...Object.values(this.token?.project_roles ?? {})];
    return ROLES.filter((role) => own.includes(role)).pop() ?? "reader";
  }

  /** Tells whether the token has this role or a higher one: in a project, or else in any. */
  hasRole(role: Role, project?: string | null): boolean {
    const own = this.token?.project_roles?.[project ?? "default"];
    const held = project === undefined ? [this.highestRole] : [this.token?.role, own];
    return held.some((each) => ROLES.indexOf(each ?? "reader") >= ROLES.indexOf(role));
  }

  /** Tells whether the token has this role or a higher one on the whole daemon. */
  hasRoleEverywhere(role: Role): boolean {
    const { token } = this;
    return !!token && !token.projects && ROLES.indexOf(token.role) >= ROLES.indexOf(role);
  }

  /** Returns how many events on a topic have arrived, for one campaign or for all. */
  eventCount(topic: "bug" | "build" | "campaign" | "parallelism" | "any", campaign = ""): number {
    return this.eventCounts.get(`${topic} ${campaign}`) ?? 0;
  }

  /**
   * Shows a campaign as a request returned it, without waiting for its event. `before` is the
   * campaign when the request was sent. If events have changed it since, they may be newer.
   */
  showCampaign(campaign: Campaign, before?: Campaign): void {
    const shown = this.campaigns.get(campaign.id);
    if (shown?.etag === before?.etag && shown?.state === before?.state)
      this.campaigns.set(campaign.id, campaign);
    this.onChange();
  }

  /** Saves a token in this browser if the daemon accepts it, and otherwise throws. */
  async signIn(token: string): Promise<void> {
    await json("/whoami", { ...CONNECTING, headers: { Authorization: `Bearer ${token}` } });
    storeToken(token);
  }

  /** Loads the campaigns and subscribes to events. It reconnects whenever the connection drops. */
  async connect(): Promise<void> {
    if (!storedToken()) return this.setConnection("signed-out");
    try {
      this.token = await json<Schemas["AccessToken"]>("/whoami", CONNECTING);
      // The cursor is fetched before the list, so that no change between the two is missed.
      this.cursor = await this.latestCursor(CONNECTING.timeoutMs);
      const campaigns = await everyPage<Campaign>("/campaigns", CONNECTING);
      this.campaigns = new Map(campaigns.map((campaign) => [campaign.id, campaign]));
    } catch (error) {
      this.refusal = asProblem(error).message;
      return asProblem(error).status === 401 ? this.setConnection("refused") : this.retry();
    }
    // The token travels as a subprotocol, which allows fewer characters than a token may have.
    const token = encodeURIComponent(storedToken()).replaceAll("(", "%28").replaceAll(")", "%29");
    const address = `${BASE.replace("http", "ws")}/events?after=${this.cursor}`;
    const socket = new WebSocket(address, [token]);
    this.socket = socket;
    socket.onopen = () => this.onOpen(socket);
    socket.onmessage = (message) => this.onEvent(JSON.parse(message.data));
    socket.onclose = () => this.drop(socket);
  }

  private async latestCursor(timeoutMs: number): Promise<number> {
    const started = Date.now();
    const { cursor } = await json<Schemas["EventPage"]>("/events?after=now", { timeoutMs });
    this.roundTripMs = Date.now() - started;
    return Number(cursor);
  }

  private onOpen(socket: WebSocket): void {
    this.failures = 0;
    this.connectionCount += 1;
    this.heardAt = Date.now();
    this.setConnection(this.connectionCount > 1 ? "reconnected" : "live");
    setTimeout(
      () => this.connection === "reconnected" && this.setConnection("live"),
      RECONNECTED_NOTICE_MS,
    );
    this.watch(socket);
  }

  /** Drops a silent socket if the daemon does not answer, or has events that do not arrive. */
  private async watch(socket: WebSocket): Promise<void> {
    for (let expected = 0; socket === this.socket; ) {
      await new Promise((resolve) => setTimeout(resolve, SILENCE_MS / 3));
      const { heardAt } = this;
      if (Date.now() - heardAt < SILENCE_MS) continue;
      if (this.cursor < expected) return this.drop(socket);
      try {
        const limitMs = Math.max(SHORTEST_ANSWER_LIMIT_MS, SLOW_NETWORK_FACTOR * this.roundTripMs);
        expected = await this.latestCursor(limitMs);
        this.heardAt = Date.now();
      } catch {
        if (heardAt === this.heardAt) this.drop(socket);
      }
    }
  }

  private drop(socket: WebSocket): void {
    if (socket !== this.socket) return;
    this.socket = undefined;
    socket.close();
    this.retry();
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
    this.heardAt = Date.now();
    this.cursor = Number(event.cursor);
    if (event.type === "stats") this.campaigns.set(event.campaign, event.data);
    else {
      if (event.type === "campaign.deleted") this.campaigns.delete(event.campaign);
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
