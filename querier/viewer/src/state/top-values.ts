// Fetches the most frequent values of a field among the entries that match a list's query.

import { fetchJsonOnce } from "../api/client";
import type { StatsResponse, ValueCount } from "../api/types";
import type { EntryList } from "./entry-list";

const TOP_VALUE_COUNT = 5;

export interface TopValues {
  /** In descending order of count. */
  valueCounts: ValueCount[];
  /** The number of matching entries, including those without the field. */
  totalCount: number;
  /** `EntryList.erasureRevision` before the request. If it has changed since, a value may have been erased. */
  erasureRevision: number;
}

export async function fetchTopValues(
  entryList: EntryList,
  field: string,
  abortSignal: AbortSignal,
): Promise<TopValues> {
  const erasureRevision = entryList.erasureRevision.peek();
  const url = entryList.buildUrl("stats", [
    ["interval", "all"],
    ["group_by", field],
    ["top", String(TOP_VALUE_COUNT)],
  ]);
  const stats = await fetchJsonOnce<StatsResponse>(url, abortSignal);
  const valueCounts = Object.entries(stats.buckets[0]?.groups ?? {}).map(([value, count]) => ({
    value,
    count,
  }));
  valueCounts.sort((left, right) => right.count - left.count);
  return { valueCounts, totalCount: stats.total, erasureRevision };
}
