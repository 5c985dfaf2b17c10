// HTTP client for the public API. Only this module sends the token, and only in the `Authorization` header.

import { signal } from "@preact/signals";
import { recordTokenResult, token } from "../state/token";

const REQUEST_TIMEOUT_MILLIS = 20_000;
/** Exceeds the sum of the querier's timeouts for a read: 5 seconds in its queue, and 30 seconds of execution. */
const SINGLE_ATTEMPT_TIMEOUT_MILLIS = 45_000;
const MAX_BACKOFF_SECONDS = 5;
/** With these statuses, a proxy refuses the request itself as malformed or too large, so a retry cannot succeed. */
const INVALID_REQUEST_STATUSES = [400, 413, 414, 431];

export type QueryParam = [name: string, value: string];
export type QueryParams = QueryParam[];

/** The stack's lag, from the `Annal-Lag-Seconds` header of the latest response. */
export const lagSeconds = signal(0);
/** The latest error of each request that is currently being retried. */
export const retryErrors = signal<ApiError[]>([]);

/** The part of a request that a 400 response refers to. */
interface ErrorLocation {
  parameter?: string;
  /** An index into the value of `parameter`, in code points. */
  offset?: number;
}

/** A failed request. `message` is shown to the user, and `status` is 0 if the server was unreachable. */
export class ApiError extends Error {
  constructor(
    readonly status: number,
    detail: string,
    readonly retryAfterSeconds = 0,
    /** Whether the response is not the API's, such as a proxy's 404 page during a deployment. */
    readonly isFromProxy = false,
    readonly location: ErrorLocation = {},
  ) {
    super(detail);
  }

  /** Status 0 is a network failure. Status 401 is retryable because the token may be renewed. */
  get isRetryable(): boolean {
    if (this.isFromProxy) return !INVALID_REQUEST_STATUSES.includes(this.status);
    return [0, 401, 429].includes(this.status) || this.status >= 500;
  }
}

/** Treats any error other than an `ApiError` as a network failure. */
export function toApiError(error: unknown): ApiError {
  return error instanceof ApiError ? error : new ApiError(0, "the server cannot be reached");
}

/** Returns the URL of the account's route `path`. It is relative, to work behind a proxy's path prefix. */
export function buildAccountUrl(account: string, path: string, params: QueryParams = []): string {
  return `v1/accounts/${encodeURIComponent(account)}/${path}?${new URLSearchParams(params)}`;
}

/** Sends one request without retrying, and throws an `ApiError` unless the status is 2xx. */
export async function sendRequest(
  url: string,
  abortSignal: AbortSignal,
  method = "GET",
  body?: object,
): Promise<Response> {
  const sentToken = token.peek();
  const headers = {
    Authorization: `Bearer ${sentToken}`,
    ...(body && { "Content-Type": "application/json" }),
  };
  const response = await fetch(url, {
    method,
    headers,
    body: body && JSON.stringify(body),
    signal: abortSignal,
  });
  const contentType = response.headers.get("Content-Type") ?? "";
  if (response.ok && contentType.startsWith("text/html")) {
    throw new ApiError(response.status, "the server returned a web page instead of data", 0, true);
  }
  const lagHeader = response.headers.get("Annal-Lag-Seconds");
  if (lagHeader !== null) lagSeconds.value = Number(lagHeader);
  if (response.ok || response.status === 401) recordTokenResult(sentToken, response.ok);
  if (response.ok) return response;
  // The body may be a proxy's HTML error page instead of a JSON problem document.
  const problem: (ErrorLocation & { detail?: string }) | null = await response.json().catch(() => null);
  const detail = problem?.detail ?? `the server returned HTTP status ${response.status}`;
  const retryAfterSeconds = Number(response.headers.get("Retry-After")) || 0;
  const isFromProxy = !contentType.startsWith("application/problem+json");
  throw new ApiError(response.status, detail, retryAfterSeconds, isFromProxy, problem ?? {});
}

/** Sends one request without retrying, so a failure does not appear in the connection banner. */
export async function fetchJsonOnce<T>(url: string, abortSignal: AbortSignal): Promise<T> {
  const attemptSignal = AbortSignal.any([abortSignal, AbortSignal.timeout(SINGLE_ATTEMPT_TIMEOUT_MILLIS)]);
  const response = await sendRequest(url, attemptSignal);
  return response.json();
}

/** Resolves after `seconds`. Rejects as soon as `abortSignal` aborts, which terminates the calling loop. */
export function sleepSeconds(seconds: number, abortSignal: AbortSignal): Promise<void> {
  const wakeSignal = AbortSignal.any([abortSignal, AbortSignal.timeout(Math.ceil(seconds * 1000))]);
  return new Promise((resolve, reject) => {
    const settlePromise = () => (abortSignal.aborted ? reject(abortSignal.reason) : resolve());
    if (wakeSignal.aborted) settlePromise();
    else wakeSignal.addEventListener("abort", settlePromise);
  });
}

/** Returns the response body. After a retryable error, calls `onRetry` and retries with exponential backoff. */
export async function fetchText(
  url: string,
  abortSignal: AbortSignal,
  onRetry?: () => void,
): Promise<string> {
  let reportedError: ApiError | undefined;
  const setRetryError = (error: ApiError | undefined) => {
    if (reportedError || error) {
      const otherErrors = retryErrors.peek().filter((retryError) => retryError !== reportedError);
      retryErrors.value = error ? [...otherErrors, error] : otherErrors;
    }
    reportedError = error;
  };
  try {
    for (let attempt = 0; ; attempt++) {
      try {
        const attemptSignal = AbortSignal.any([abortSignal, AbortSignal.timeout(REQUEST_TIMEOUT_MILLIS)]);
        const response = await sendRequest(url, attemptSignal);
        const body = await response.text();
        abortSignal.throwIfAborted();
        return body;
      } catch (error) {
        abortSignal.throwIfAborted();
        const apiError = toApiError(error);
        if (!apiError.isRetryable) throw apiError;
        if (apiError.status !== 401) setRetryError(apiError);
        onRetry?.();
        const backoffSeconds = Math.min(2 ** attempt / 2, MAX_BACKOFF_SECONDS);
        // Without jitter, all open pages would retry at the same time.
        const jitterSeconds = Math.random() / 2;
        await sleepSeconds(Math.max(apiError.retryAfterSeconds, backoffSeconds) + jitterSeconds, abortSignal);
      }
    }
  } finally {
    setRetryError(undefined);
  }
}

/** Parses the result of `fetchText`, and therefore has the same retry policy. */
export async function fetchJson<T>(url: string, abortSignal: AbortSignal, onRetry?: () => void): Promise<T> {
  return JSON.parse(await fetchText(url, abortSignal, onRetry));
}
