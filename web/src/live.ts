// What the page knows of the daemon, kept up to date from its events. It keeps no event itself.
import { asProblem, BASE, everyPage, json, storedToken } from "./api";
import type { Campaign, KrakenEvent, Role, Token } from "./types";

export type Link = "connecting" | "signed-out" | "refused" | "live" | "lost" | "regained";

const ROLES: Role[] = ["reader", "triager", "operator"];
const RENDER_MS = 250;
const RETRY_MS = [500, 1000, 1000, 2000, 2000, 5000];
const REGAINED_MS = 8000;

class Live {
  link: Link = "connecting";
  token: Token | undefined;
  campaigns = new Map<string, Campaign>();
  connections = 0; // so far; whatever is shown is fetched again for each
  onChange = () => {};
  private counts = new Map<string, number>();
  private failures = 0;
  private isDue = false;

  may(role: Role): boolean {
    return ROLES.indexOf(this.token?.role ?? "reader") >= ROLES.indexOf(role);
  }

  /** Grows with each event whose type starts with that word, of one campaign or of all. */
  count(topic: "bug" | "parallelism" | "any", campaign = ""): number {
    return this.counts.get(`${topic} ${campaign}`) ?? 0;
  }

  /** For an answer that comes before its event. */
  show(campaign: Campaign): void {
    if (!this.campaigns.has(campaign.id)) this.campaigns.set(campaign.id, campaign);
  }

  async connect(): Promise<void> {
    if (!storedToken()) return this.setLink("signed-out");
    let cursor: string;
    try {
      this.token = await json<Token>("/whoami");
      // The cursor comes first, so that nothing falls between the list and the events.
      cursor = (await json<{ cursor: string }>("/events?after=now")).cursor;
      const campaigns = await everyPage<Campaign>("/campaigns");
      this.campaigns = new Map(campaigns.map((campaign) => [campaign.id, campaign]));
    } catch (error) {
      return asProblem(error).status === 401 ? this.setLink("refused") : this.retry();
    }
    const address = `${BASE.replace("http", "ws")}/events?after=${cursor}`;
    const socket = new WebSocket(address, [storedToken()]);
    socket.onopen = () => this.opened();
    socket.onmessage = (message) => this.hear(JSON.parse(message.data));
    socket.onclose = () => this.retry();
  }

  private opened(): void {
    this.failures = 0;
    this.connections += 1;
    this.setLink(this.connections > 1 ? "regained" : "live");
    setTimeout(() => this.link === "regained" && this.setLink("live"), REGAINED_MS);
  }

  private retry(): void {
    this.setLink("lost");
    setTimeout(() => this.connect(), RETRY_MS[Math.min(this.failures++, RETRY_MS.length - 1)]);
  }

  private setLink(link: Link): void {
    this.link = link;
    this.onChange();
  }

  private hear(event: KrakenEvent): void {
    if (event.type === "stats") this.campaigns.set(event.campaign, event.data);
    else if (event.type === "campaign.deleted") this.campaigns.delete(event.campaign);
    else {
      for (const topic of ["any", event.type.split(".")[0]]) {
        for (const key of [`${topic} `, `${topic} ${event.campaign}`]) {
          this.counts.set(key, (this.counts.get(key) ?? 0) + 1);
        }
      }
    }
    if (this.isDue) return;
    this.isDue = true;
    setTimeout(() => {
      this.isDue = false;
      this.onChange();
    }, RENDER_MS);
  }
}

export const live = new Live();
