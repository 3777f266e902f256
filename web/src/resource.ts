import { useEffect, useRef, useState } from "preact/hooks";
import { asProblem, type Problem, request } from "./api";
import { live } from "./live";

export interface Resource<T> {
  data?: T;
  problem?: Problem;
}

interface Options<T> {
  version?: unknown; // when this changes, it is fetched again
  gapMs?: number; // but no sooner than this
  read?: (response: Response) => Promise<T>;
}

// The daemon shares its cores with the fuzzing, so what is slow to fetch is fetched less often.
const REST_FACTOR = 20;
const LONGEST_REST_MS = 60_000;

export function useResource<T>(path: string | null, options: Options<T> = {}): Resource<T> {
  const { version, gapMs = 1000, read } = options;
  const [state, setState] = useState<Resource<T> & { path?: string }>({});
  const refresh = useRef(() => {});

  useEffect(() => {
    let isBusy = false;
    let isStale = false;
    let isWanted = true;
    const load = async () => {
      isStale = isBusy;
      if (isBusy || !isWanted || !path) return;
      isBusy = true;
      const started = performance.now();
      try {
        const response = await request(path);
        const data: T = await (read ? read(response) : response.json());
        if (isWanted) setState({ path, data });
      } catch (error) {
        const problem = asProblem(error);
        if (isWanted) setState((old) => (old.path === path && old.data ? old : { path, problem }));
      }
      const restMs = Math.min(LONGEST_REST_MS, REST_FACTOR * (performance.now() - started));
      setTimeout(
        () => {
          isBusy = false;
          if (isStale) load();
        },
        Math.max(gapMs, restMs),
      );
    };
    refresh.current = load;
    return () => {
      isWanted = false;
    };
  }, [path, live.connections]);

  useEffect(() => void refresh.current(), [path, live.connections, version]);
  return state.path === path ? state : {};
}

/** Runs what a control asks for, and keeps its failure to show. */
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
