// The state of the entry panel: which entry is selected, and the request that fetches it.

import { signal } from "@preact/signals";
import { ApiError, buildAccountUrl, fetchText, toApiError } from "../api/client";
import type { Entry, EntryPage } from "../api/types";
import { buildLookupFilters } from "./access-records";
import { getEntryKey, parseEntryKey } from "./entry-key";
import type { EntryList, EntryTransform } from "./entry-list";

/** The selected entry. `entry` is the list's copy until the request completes and sets `json` or `error`. */
export interface SelectedEntry {
  key: string;
  entry?: Entry;
  /** The response body. It is stored as text, because `JSON.parse` rounds numbers and reorders keys. */
  json?: string;
  error?: ApiError;
}

/** Loads and stores the entry that the entry panel shows. */
export class EntrySelection {
  readonly selectedEntry = signal<SelectedEntry | null>(null);
  #requestController = new AbortController();

  constructor(readonly entryList: EntryList) {}

  /** Shows the list's copy of the entry immediately, then fetches the complete entry. A null `key` deselects. */
  async selectEntry(key: string | null): Promise<void> {
    const { entryList } = this;
    this.#requestController.abort();
    this.#requestController = new AbortController();
    if (key === null) {
      this.selectedEntry.value = null;
      return;
    }
    this.selectedEntry.value = { key, entry: entryList.rows.peek().find((row) => getEntryKey(row) === key) };
    const abortSignal = AbortSignal.any([entryList.abortSignal, this.#requestController.signal]);
    const wasMonitored = entryList.isMonitored.peek();
    try {
      const json = await this.#fetchEntryJson(key, abortSignal);
      const entry: Entry = JSON.parse(json);
      const filteredEntry = entryList.erasureFilter.filterEntry(entry);
      const isErased = filteredEntry !== entry;
      if (!wasMonitored || isErased) entryList.staleKeys.add(getEntryKey(entry));
      if (!filteredEntry) throw new ApiError(404, `entry ${entry.id} has been erased`);
      this.selectedEntry.value = {
        key: getEntryKey(entry),
        entry: filteredEntry,
        json: isErased ? undefined : json,
      };
    } catch (error) {
      if (!abortSignal.aborted) this.selectedEntry.value = { key, error: toApiError(error) };
    }
  }

  /** Returns the entry's JSON as it is served. The route for one entry serves no access record, but a list does. */
  async #fetchEntryJson(key: string, abortSignal: AbortSignal): Promise<string> {
    const { query } = this.entryList;
    const { id, account } = parseEntryKey(key, query.account);
    const consistencyParams = query.filters.filter(([name]) => name === "at_least");
    const lookupFilters = buildLookupFilters(query.filters);
    if (lookupFilters.length === 0) {
      return fetchText(
        buildAccountUrl(account, `entries/${encodeURIComponent(id)}`, consistencyParams),
        abortSignal,
      );
    }
    const url = buildAccountUrl(account, "entries", [
      ["id", id],
      ["limit", "1"],
      ...lookupFilters,
      ...consistencyParams,
    ]);
    const pageJson = await fetchText(url, abortSignal);
    const page: EntryPage = JSON.parse(pageJson);
    if (page.entries.length === 0) throw new ApiError(404, `entry ${id} does not exist`);
    return pageJson.slice(pageJson.indexOf("[") + 1, pageJson.lastIndexOf("]"));
  }

  /** Refetches the selected entry if `transform` replaces or removes it. */
  refetchIfChanged(transform: EntryTransform): void {
    const entry = this.selectedEntry.peek()?.entry;
    if (entry && transform(entry) !== entry) void this.selectEntry(getEntryKey(entry));
  }
}
