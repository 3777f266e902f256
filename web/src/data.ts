// The hooks that fetch what events do not bring, and that run a user's actions.
import { useEffect, useRef, useState } from "preact/hooks";
import { asProblem, type Problem, request } from "./api";
import { live } from "./live";

/** The result of a fetch. If both fields are set, the latest try to refresh the data has failed. */
export interface Resource<T> {
  data?: T;
  problem?: Problem;
  /** Fetches it again at once. Until the answer comes, it shows `data` if that is given. */
  reload: (data?: T) => void;
}

interface Options<T> {
  /** The resource is fetched again whenever this value changes. */
  version?: unknown;
  /** The shortest wait between two fetches. */
  minIntervalMs?: number;
  /** Reads a response that is not JSON. */
  read?: (response: Response) => Promise<T>;
  /** Whether the data of the last path stays until that of a new one has come. */
  keepsPrevious?: boolean;
}

// The daemon shares its cores with the fuzzing, so slow resources are fetched less often. After a
// fetch, the page waits this many times as long as the fetch took.
const BACKOFF_FACTOR = 20;
const MAX_BACKOFF_MS = 60_000;
const RETRY_MS = 2000;
const TIMEOUT_MS = 120_000;

/** Fetches an API path and keeps the result current. A null path fetches nothing. */
export function useResource<T>(path: string | null, options: Options<T> = {}): Resource<T> {
  const { version, minIntervalMs = 1000, read, keepsPrevious } = options;
  const [state, setState] = useState<{ path?: string | null; data?: T; problem?: Problem }>({});
  const [reloads, setReloads] = useState(0);
  const refresh = useRef(() => {});
  const cancel = useRef(() => {});

  useEffect(() => {
    let isBusy = false;
    let isStale = false;
    let isWanted = true;
    const load = async () => {
      isStale = isBusy;
      if (isBusy || !isWanted || !path) return;
      isBusy = true;
      const started = performance.now();
      let waitMs = RETRY_MS;
      try {
        const response = await request(path, { timeoutMs: TIMEOUT_MS });
        const data: T = await (read ? read(response) : response.json());
        if (isWanted) setState({ path, data });
        const backoffMs = Math.min(MAX_BACKOFF_MS, BACKOFF_FACTOR * (performance.now() - started));
        waitMs = Math.max(minIntervalMs, backoffMs);
      } catch (error) {
        const problem = asProblem(error);
        // A new connection fetches everything again, so there is no need to retry without one.
        isStale ||= problem.isTemporary && !live.isStale;
        if (isWanted)
          setState((old) => ({
            ...(problem.isTemporary && old.path === path && old),
            path,
            problem,
          }));
      }
      setTimeout(() => {
        isBusy = false;
        if (isStale) load();
      }, waitMs);
    };
    refresh.current = load;
    cancel.current = () => {
      isWanted = false;
    };
    return cancel.current;
  }, [path, live.connectionCount, reloads]);

  useEffect(() => void refresh.current(), [path, live.connectionCount, reloads, version]);
  const reload = (data?: T) => {
    cancel.current(); // An answer that is on its way may be older than the data.
    if (data !== undefined) setState({ path, data });
    setReloads((count) => count + 1);
  };
  return state.path === path
    ? { ...state, reload }
    : { data: keepsPrevious ? state.data : undefined, reload };
}

/** Runs the action of a button or form, and tracks whether it is busy, has failed or is done. */
export function useAction() {
  const [state, setState] = useState<{ isBusy?: boolean; problem?: Problem; done?: string }>({});
  // That the daemon did not answer is no longer news once the page has reconnected.
  useEffect(
    () => setState((old) => (old.problem?.status === 0 ? {} : old)),
    [live.connectionCount],
  );
  /** If the action returns a sentence, that becomes `done`. */
  const run = async (action: () => Promise<unknown>) => {
    setState({ isBusy: true });
    try {
      const result = await action();
      setState({ done: typeof result === "string" ? result : undefined });
    } catch (error) {
      setState({ problem: asProblem(error) });
    }
  };
  return { ...state, run };
}

/** The state of an action, and the function that runs it. */
export type Action = ReturnType<typeof useAction>;
