// Fetches entries by their keys.

import { buildAccountUrl, fetchJson, type QueryParam, type QueryParams } from "../api/client";
import type { Entry, EntryPage } from "../api/types";
import { getEntryKey, parseEntryKey } from "./entry-key";

/** The API's limit on the number of values of one filter. */
export const MAX_IDS_PER_REQUEST = 100;

/** Returns the entries among `keys` that exist and match `filters`. `keys` must not be empty. */
export async function fetchEntriesByKey(
  account: string,
  keys: string[],
  filters: QueryParams,
  abortSignal: AbortSignal,
): Promise<Entry[]> {
  const idFilters = keys.map((key): QueryParam => ["id", parseEntryKey(key, account).id]);
  const entries: Entry[] = [];
  let cursor: string | null = null;
  do {
    const params: QueryParams = [...idFilters, ...filters, ["limit", String(keys.length)]];
    if (cursor) params.push(["cursor", cursor]);
    const page: EntryPage = await fetchJson(buildAccountUrl(account, "entries", params), abortSignal);
    entries.push(...page.entries);
    cursor = page.next_cursor;
  } while (cursor);
  // Across accounts, an ID can also match an entry that was not requested.
  return entries.filter((entry) => keys.includes(getEntryKey(entry)));
}
