// Runs the page's counting requests one at a time, because the querier limits each account's heavy reads.

import { sleepSeconds, toApiError } from "../api/client";

/** Resolves when the most recently enqueued read has settled. It never rejects. */
let queueTail: Promise<unknown> = Promise.resolve();
/** The `performance.now()` time at which the latest `Retry-After` ends. */
let retryAtMillis = 0;

/** Calls `runRead` once every earlier read has settled and the latest `Retry-After` has elapsed. */
export function enqueueHeavyRead<T>(runRead: () => Promise<T>, abortSignal: AbortSignal): Promise<T> {
  const readResult = queueTail.then(async () => {
    const delayMillis = retryAtMillis - performance.now();
    if (delayMillis > 0) await sleepSeconds(delayMillis / 1000, abortSignal);
    abortSignal.throwIfAborted();
    return runRead();
  });
  queueTail = readResult.catch((error) => {
    const { retryAfterSeconds } = toApiError(error);
    retryAtMillis = Math.max(retryAtMillis, performance.now() + retryAfterSeconds * 1000);
  });
  return readResult;
}
