// The routes that manage an account's destinations. A forwarder serves them.

import { buildAccountUrl, fetchJsonOnce, sendRequest } from "./client";

/** Exceeds the forwarder's timeout for the delivery of a test message. */
const CHANGE_TIMEOUT_MILLIS = 60_000;

export interface Destination {
  id: string;
  account: string;
  name: string | null;
  kind: string;
  url: string;
  format: string;
  query: string | null;
  /** `active`, `retrying`, `paused`, `suspended`, or a value that a newer server has added. */
  state: string;
  /** The stack that delivers. Null if no forwarder can. */
  stack: string | null;
  lag_seconds: number;
  replaying: boolean;
  delivered_count: number;
  last_delivered_at: string | null;
  last_error: { at: string; message: string } | null;
  loss_count: number;
  last_loss: { at: string; message: string } | null;
}

/** The union of the responses to changes. `secret` is a generated signing secret, and `error` a test's failure. */
export interface ChangeResponse {
  secret?: string;
  error?: string | null;
}

export async function listDestinations(account: string, abortSignal: AbortSignal): Promise<Destination[]> {
  const url = buildAccountUrl(account, "destinations");
  return (await fetchJsonOnce<{ destinations: Destination[] }>(url, abortSignal)).destinations;
}

/** Sends one request to `path`, which is relative to the account's destinations. A change is never retried. */
export async function changeDestination(
  account: string,
  method: "POST" | "DELETE",
  path: string,
  body?: object,
): Promise<ChangeResponse> {
  const url = buildAccountUrl(account, `destinations${path}`);
  const response = await sendRequest(url, AbortSignal.timeout(CHANGE_TIMEOUT_MILLIS), method, body);
  return method === "DELETE" ? {} : response.json();
}
