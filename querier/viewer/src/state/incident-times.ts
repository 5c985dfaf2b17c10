// Fetches the times of an incident's milestones. They use separate requests, so filters and paging do not affect them.

import { buildAccountUrl, fetchJson, type QueryParams } from "../api/client";
import type { Entry, EntryPage } from "../api/types";

const PAGE_SIZE = 20;

/** The milestones since the incident was last opened or reopened. */
export interface IncidentTimes {
  isReopened: boolean;
  triggeredMillis: number;
  acknowledgedMillis?: number;
  resolvedMillis?: number;
}

/** Restricts a search to entries that sort strictly after or before another entry. */
interface MilestoneBounds {
  after?: Entry;
  before?: Entry;
  /** An inclusive lower bound in RFC 3339 format, which defaults to the time of `after`. */
  since?: string;
}

const getEntryMillis = (entry: Entry) => Date.parse(entry.created_at);

/** Returns null if `subject` has no `trigger` entry, and so is not an incident. Ignores failed actions. */
export async function fetchIncidentTimes(
  account: string,
  subject: string,
  abortSignal: AbortSignal,
): Promise<IncidentTimes | null> {
  const findMilestone = async (type: string, order: "asc" | "desc", bounds: MilestoneBounds = {}) => {
    const { after, before, since = after?.created_at } = bounds;
    const params: QueryParams = [
      ["type", type],
      ["subject", subject],
      ["order", order],
      ["limit", String(PAGE_SIZE)],
    ];
    if (since) params.push(["since", since]);
    if (before) params.push(["until", new Date(getEntryMillis(before) + 1).toISOString()]);
    // The filter `outcome=success` would also exclude entries that have no outcome.
    const isMilestone = ({ id, outcome }: Entry) =>
      outcome !== "failure" && (!after || id > after.id) && (!before || id < before.id);
    let cursorParams: QueryParams = [];
    while (true) {
      const url = buildAccountUrl(account, "entries", [...params, ...cursorParams]);
      const page: EntryPage = await fetchJson(url, abortSignal);
      const milestone = page.entries.find(isMilestone);
      if (milestone || !page.next_cursor) return milestone;
      cursorParams = [["cursor", page.next_cursor]];
    }
  };

  const firstTrigger = await findMilestone("trigger", "asc");
  if (!firstTrigger) return null;
  const lastTrigger = (await findMilestone("trigger", "desc")) ?? firstTrigger;
  // Only a `trigger` after a `resolve` reopens the incident.
  const previousResolve =
    lastTrigger.id > firstTrigger.id
      ? await findMilestone("resolve", "desc", { after: firstTrigger, before: lastTrigger })
      : undefined;
  const reopeningTrigger =
    previousResolve && (await findMilestone("trigger", "asc", { after: previousResolve }));
  const openingTrigger = reopeningTrigger ?? firstTrigger;
  const [firstAcknowledge, lastResolve] = await Promise.all([
    findMilestone("acknowledge", "asc", { after: previousResolve, since: openingTrigger.created_at }),
    findMilestone("resolve", "desc", { after: lastTrigger }),
  ]);
  return {
    isReopened: reopeningTrigger !== undefined,
    triggeredMillis: getEntryMillis(openingTrigger),
    acknowledgedMillis: firstAcknowledge && getEntryMillis(firstAcknowledge),
    resolvedMillis: lastResolve && getEntryMillis(lastResolve),
  };
}
