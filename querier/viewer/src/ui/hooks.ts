// General-purpose Preact hooks.

import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { type ApiError, sleepSeconds, toApiError } from "../api/client";
import { waitForPaint } from "../lib/paint";
import { enqueueHeavyRead } from "../state/heavy-read-queue";

/** After an expensive fetch, polling waits this multiple of the fetch's duration, to limit server load. */
const COOLDOWN_FACTOR = 20;
const MAX_COOLDOWN_SECONDS = 60;
const DEBOUNCE_SECONDS = 0.15;

export function useDocumentTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Annal`;
  }, [title]);
}

export function useMediaQuery(query: string): boolean {
  const [matches, setMatches] = useState(matchMedia(query).matches);
  useLayoutEffect(() => {
    const mediaQueryList = matchMedia(query);
    mediaQueryList.onchange = () => setMatches(mediaQueryList.matches);
    return () => {
      mediaQueryList.onchange = null;
    };
  }, [query]);
  return matches;
}

/** Returns true once `condition` has been continuously true for `delayMillis`. */
export function useDelayedFlag(condition: boolean, delayMillis: number): boolean {
  const [hasDelayElapsed, setHasDelayElapsed] = useState(false);
  useEffect(() => {
    if (!condition) return setHasDelayElapsed(false);
    const timer = setTimeout(() => setHasDelayElapsed(true), delayMillis);
    return () => clearTimeout(timer);
  }, [condition, delayMillis]);
  return condition && hasDelayElapsed;
}

interface PollingOptions {
  intervalSeconds: number;
  /** If set, a poll is skipped unless this value has changed since the last successful fetch. */
  getRevision?: () => number;
  /** If true, the first fetch waits for the rows to be painted, fetches are queued, and `COOLDOWN_FACTOR` applies. */
  isExpensive?: boolean;
  /** The minimum delay after a failed fetch. */
  retryDelaySeconds?: number;
}

interface FetchResult<T> {
  value?: T;
  error?: ApiError;
}

/** Calls `fetchValue` repeatedly. An error retains the last value, and a change of `dependencies` clears it. */
export function usePolling<T>(
  fetchValue: (abortSignal: AbortSignal) => Promise<T>,
  { intervalSeconds, getRevision = Date.now, isExpensive, retryDelaySeconds = 0 }: PollingOptions,
  dependencies: unknown[],
): FetchResult<T> {
  const [result, setResult] = useState<FetchResult<T>>({});
  useLayoutEffect(() => {
    const controller = new AbortController();
    const abortSignal = controller.signal;
    const runPollingLoop = async () => {
      if (isExpensive) await waitForPaint();
      let fetchedRevision: number | undefined;
      while (true) {
        let startMillis = performance.now();
        const getElapsedSeconds = () => (performance.now() - startMillis) / 1000;
        let revision = getRevision();
        // Reset `startMillis` and `revision` on leaving the queue, because the server does no work until then.
        const runQueuedFetch = () => {
          startMillis = performance.now();
          revision = getRevision();
          return fetchValue(abortSignal);
        };
        let cooldownSeconds = 0;
        try {
          if (revision !== fetchedRevision) {
            const value = await (isExpensive
              ? enqueueHeavyRead(runQueuedFetch, abortSignal)
              : fetchValue(abortSignal));
            abortSignal.throwIfAborted();
            setResult({ value });
            fetchedRevision = revision;
            if (isExpensive)
              cooldownSeconds = Math.min(COOLDOWN_FACTOR * getElapsedSeconds(), MAX_COOLDOWN_SECONDS);
          }
        } catch (error) {
          abortSignal.throwIfAborted();
          const apiError = toApiError(error);
          setResult(({ value }) => ({ value, error: apiError }));
          if (!apiError.isRetryable) return;
          cooldownSeconds = Math.max(apiError.retryAfterSeconds, getElapsedSeconds(), retryDelaySeconds);
        }
        await sleepSeconds(Math.max(intervalSeconds, cooldownSeconds), abortSignal);
      }
    };
    setResult({});
    // The loop rejects only when it is aborted.
    runPollingLoop().catch(() => {});
    return () => controller.abort();
  }, dependencies);
  return result;
}

/** Fetches `url` once it has been unchanged for `DEBOUNCE_SECONDS`. Never returns the result of another URL. */
export function useDebouncedFetch<T>(
  url: string | null,
  fetchValue: (url: string, abortSignal: AbortSignal) => Promise<T>,
): FetchResult<T> {
  const [result, setResult] = useState<FetchResult<T> & { url?: string }>({});
  useLayoutEffect(() => {
    setResult({});
    if (url === null) return;
    const controller = new AbortController();
    const abortSignal = controller.signal;
    const storeResult = (fetchResult: FetchResult<T>) => {
      if (!abortSignal.aborted) setResult({ ...fetchResult, url });
    };
    sleepSeconds(DEBOUNCE_SECONDS, abortSignal)
      .then(() => fetchValue(url, abortSignal))
      .then(
        (value) => storeResult({ value }),
        (error) => storeResult({ error: toApiError(error) }),
      );
    return () => controller.abort();
  }, [url]);
  return result.url === url ? result : {};
}
