// Removes redacted entries from a list whose filters they no longer match.

import { getEntryKey } from "./entry-key";
import type { EntryList } from "./entry-list";
import { fetchEntriesByKey, MAX_IDS_PER_REQUEST } from "./entry-lookup";

/** The filters on fields that every redaction preserves. */
const UNAFFECTED_FILTERS = ["id", "type", "since", "until", "at_least"];

/** Checks one batch of `entryList.uncheckedRedactedKeys`. The server evaluates the filters, including the search. */
export async function removeUnmatchedEntries(entryList: EntryList): Promise<void> {
  const { query, uncheckedRedactedKeys, abortSignal } = entryList;
  const filters = query.filters.filter(([name]) => !UNAFFECTED_FILTERS.includes(name));
  if (filters.length === 0) uncheckedRedactedKeys.clear();
  // Access records are served only with the filter that names their type.
  filters.push(...query.filters.filter(([name]) => name === "type"));
  const keys = [...uncheckedRedactedKeys].slice(0, MAX_IDS_PER_REQUEST);
  if (keys.length === 0) return;
  // Delete the keys before the request, so that a second redaction during it schedules another check.
  for (const key of keys) uncheckedRedactedKeys.delete(key);
  const unmatchedKeys = new Set(keys);
  for (const entry of await fetchEntriesByKey(query.account, keys, filters, abortSignal))
    unmatchedKeys.delete(getEntryKey(entry));
  entryList.transformEntries((entry) => (unmatchedKeys.has(getEntryKey(entry)) ? undefined : entry));
}
