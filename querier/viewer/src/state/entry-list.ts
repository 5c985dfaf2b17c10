// The entry list's data: paging, and the merging of feed entries into the loaded pages.

import { batch, type Signal, signal } from "@preact/signals";
import { type ApiError, buildAccountUrl, fetchJson, type QueryParams, toApiError } from "../api/client";
import type { Entry, EntryPage } from "../api/types";
import { selectDescribedDetails } from "../lib/notices";
import { getEntryKey } from "./entry-key";
import { ErasureFilter } from "./erasure-filter";

const FIRST_PAGE_SIZE = 100;
const NEXT_PAGE_SIZE = 300;

/** The account, filters and sort order that define one list. */
export interface EntryQuery {
  account: string;
  /** Includes `timeline` if the view shows a timeline. */
  filters: QueryParams;
  order: "asc" | "desc";
}

/** Returns `entry` itself to retain it, another entry to replace it, or undefined to remove it. */
export type EntryTransform = (entry: Entry) => Entry | undefined;

/** Drops the `details` that rows do not show, which could use gigabytes of memory for 10,000 entries. */
export function omitDetails(entry: Entry): Entry {
  return { ...entry, details: selectDescribedDetails(entry) };
}

/** The loaded entries of one query, sorted by ID: those from paging, and those from the feed. */
export class EntryList {
  readonly rows = signal<Entry[]>([]);
  /** New entries that are not in `rows` yet, because inserting them would move the rows being read. */
  readonly deferredEntries = signal<Entry[]>([]);
  /** The keys that the latest insertion added to `rows`. */
  readonly newlyAddedKeys = signal<ReadonlySet<string>>(new Set());
  readonly loadedPageCount = signal(0);
  /** Whether the last page has been loaded. */
  readonly isComplete = signal(false);
  readonly error = signal<ApiError | null>(null);
  /** The server's hints about an empty result. */
  readonly hints = signal<string[]>([]);
  /** Incremented whenever an erasure is detected. */
  readonly erasureRevision = signal(0);
  /** Whether a notice has changed which entries exist in a way that only a new list can show. */
  readonly isOutdated = signal(false);
  /** Incremented whenever the counts and the incident metrics may need a refresh. */
  readonly revision = signal(0);
  readonly erasureFilter = new ErasureFilter();
  /** Keys of entries that may have changed since they were fetched. `ErasureMonitor` refetches them. */
  readonly staleKeys = new Set<string>();
  /** Keys of entries that were redacted after they matched the query. `removeUnmatchedEntries` checks them. */
  readonly uncheckedRedactedKeys = new Set<string>();
  /** Whether `ErasureMonitor` has started. Entries that are requested before then are marked stale. */
  readonly isMonitored = signal(false);
  /** Whether the user is reading the rows. The list component sets this callback. */
  isUserReading: () => boolean = () => false;

  #nextCursor: string | null = null;
  /** The last key that paging has reached. Showing a feed entry beyond it would leave a gap in `rows`. */
  #lastPagedKey: string | null = null;
  #pendingLoad: Promise<void> | null = null;
  /** Feed entries beyond `#lastPagedKey`. Paging may skip them: a search's cursor can pass its last match. */
  readonly #entriesBeyondPaging = signal<Entry[]>([]);

  constructor(
    readonly query: EntryQuery,
    readonly abortSignal: AbortSignal,
  ) {}

  /** Returns the URL of the account's route `path`, with the query's filters followed by `params`. */
  buildUrl(path: string, params: QueryParams): string {
    return buildAccountUrl(this.query.account, path, [...this.query.filters, ...params]);
  }

  /** Appends the next page to `rows`. An empty page does not imply the end of the list; only `isComplete` does. */
  loadNextPage(): Promise<void> {
    if (this.isComplete.peek() || this.error.peek()) return Promise.resolve();
    this.#pendingLoad ??= this.#loadPage(this.#nextCursor);
    return this.#pendingLoad;
  }

  /** Restarts paging. The current rows remain until the first page has arrived. */
  async reloadFirstPage(): Promise<void> {
    while (this.#pendingLoad) await this.#pendingLoad;
    this.#entriesBeyondPaging.value = [];
    this.#pendingLoad = this.#loadPage(null);
    await this.#pendingLoad;
    this.revision.value++;
  }

  /** Refetches the loaded pages and inserts missing entries. Returns false if it stops at `maxEntryCount`. */
  async backfillLoadedPages(maxEntryCount: number): Promise<boolean> {
    await this.#pendingLoad;
    const lastPagedKey = this.#lastPagedKey;
    const wasComplete = this.isComplete.peek();
    let cursor: string | null = null;
    let entryCount = 0;
    while (entryCount < maxEntryCount) {
      const page: EntryPage = await this.#fetchPage(cursor);
      this.insertEntries(page.entries);
      const hasReachedLastKey =
        lastPagedKey === null ||
        page.entries.some((entry) => this.compareKeys(getEntryKey(entry), lastPagedKey) >= 0);
      if (page.next_cursor === null || (hasReachedLastKey && !wasComplete)) return true;
      cursor = page.next_cursor;
      entryCount += page.entries.length;
    }
    return false;
  }

  /** Returns the key of every loaded entry, including those that are not in `rows`. */
  getAllKeys(): string[] {
    return this.#getCollections().flatMap((collection) => collection.peek().map(getEntryKey));
  }

  /** Inserts `entries`, which match the query and may be in any order. An entry replaces one with its key. */
  insertEntries(entries: Entry[]): void {
    if (entries.length === 0) return;
    const rows = this.rows.peek();
    const rowKeys = new Set(rows.map(getEntryKey));
    const lastRow = rows.at(-1);
    const isUserReading = this.isUserReading();
    const immediateEntries: Entry[] = [];
    const entriesToDefer: Entry[] = [];
    const entriesBeyondPaging: Entry[] = [];
    for (const entry of this.#sanitizeEntries(entries)) {
      const movesRows =
        lastRow !== undefined &&
        !rowKeys.has(getEntryKey(entry)) &&
        this.compareKeys(getEntryKey(entry), getEntryKey(lastRow)) < 0;
      if (!this.#isInPagedRange(getEntryKey(entry))) entriesBeyondPaging.push(entry);
      else if (movesRows && isUserReading) entriesToDefer.push(entry);
      else immediateEntries.push(entry);
    }
    const addedKeys = immediateEntries.map(getEntryKey).filter((key) => !rowKeys.has(key));
    batch(() => {
      this.#mergeEntries(this.rows, immediateEntries);
      this.#mergeEntries(this.deferredEntries, entriesToDefer);
      this.#mergeEntries(this.#entriesBeyondPaging, entriesBeyondPaging);
      if (addedKeys.length > 0) this.newlyAddedKeys.value = new Set(addedKeys);
      if (entries.some((entry) => !rowKeys.has(getEntryKey(entry)))) this.revision.value++;
    });
  }

  showDeferredEntries(): void {
    const deferredEntries = this.deferredEntries.peek();
    if (deferredEntries.length === 0) return;
    batch(() => {
      this.#mergeEntries(this.rows, deferredEntries);
      this.newlyAddedKeys.value = new Set(deferredEntries.map(getEntryKey));
      this.deferredEntries.value = [];
    });
  }

  /** Applies `transform` to every loaded entry, including those that are not in `rows`. */
  transformEntries(transform: EntryTransform): void {
    batch(() => {
      for (const collection of this.#getCollections()) {
        const oldEntries = collection.peek();
        const newEntries = oldEntries.flatMap((entry) => transform(entry) ?? []);
        if (oldEntries.every((entry, index) => entry === newEntries[index])) continue;
        collection.value = newEntries;
        this.revision.value++;
      }
    });
  }

  #fetchPage(cursor: string | null): Promise<EntryPage> {
    const params: QueryParams = [
      ["order", this.query.order],
      ["limit", String(cursor ? NEXT_PAGE_SIZE : FIRST_PAGE_SIZE)],
    ];
    if (cursor) params.push(["cursor", cursor]);
    return fetchJson(this.buildUrl("entries", params), this.abortSignal);
  }

  /** Adds the page at `cursor` to `rows`, or replaces `rows` with the first page if `cursor` is null. */
  async #loadPage(cursor: string | null): Promise<void> {
    const wasMonitored = this.isMonitored.peek();
    try {
      const page = await this.#fetchPage(cursor);
      if (!wasMonitored) {
        for (const entry of page.entries) this.staleKeys.add(getEntryKey(entry));
      }
      this.#pendingLoad = null;
      this.#nextCursor = page.next_cursor;
      if (!cursor) this.#lastPagedKey = null;
      const lastEntry = page.entries.at(-1);
      if (lastEntry) this.#lastPagedKey = getEntryKey(lastEntry);
      batch(() => {
        if (!cursor) {
          this.rows.value = [];
          this.deferredEntries.value = [];
          this.hints.value = page.hints ?? [];
        }
        this.#mergeEntries(this.rows, this.#sanitizeEntries(page.entries));
        this.isComplete.value = page.next_cursor === null;
        this.loadedPageCount.value++;
        this.#insertReachedFeedEntries(page);
      });
    } catch (error) {
      this.#pendingLoad = null;
      if (!this.abortSignal.aborted) this.error.value = toApiError(error);
    }
  }

  /** Inserts the feed entries that paging has now reached, except those that `page` already contains. */
  #insertReachedFeedEntries(page: EntryPage): void {
    const feedEntries = this.#entriesBeyondPaging.peek();
    const pageKeys = new Set(page.entries.map(getEntryKey));
    this.#entriesBeyondPaging.value = feedEntries.filter(
      (entry) => !this.#isInPagedRange(getEntryKey(entry)),
    );
    this.insertEntries(
      feedEntries.filter(
        (entry) => this.#isInPagedRange(getEntryKey(entry)) && !pageKeys.has(getEntryKey(entry)),
      ),
    );
  }

  /** Omits `details` and applies recorded erasures, because a response may predate a received notice. */
  #sanitizeEntries(entries: Entry[]): Entry[] {
    return entries.flatMap((entry) => {
      const filteredEntry = this.erasureFilter.filterEntry(entry);
      if (!filteredEntry) return [];
      if (filteredEntry !== entry) {
        this.staleKeys.add(getEntryKey(entry));
        this.uncheckedRedactedKeys.add(getEntryKey(entry));
      }
      return omitDetails(filteredEntry);
    });
  }

  #getCollections(): Signal<Entry[]>[] {
    return [this.rows, this.deferredEntries, this.#entriesBeyondPaging];
  }

  #isInPagedRange(key: string): boolean {
    if (this.isComplete.peek()) return true;
    return this.#lastPagedKey !== null && this.compareKeys(key, this.#lastPagedKey) <= 0;
  }

  /** Returns a negative number if `firstKey` precedes `secondKey` in the query's order. */
  compareKeys(firstKey: string, secondKey: string): number {
    if (firstKey === secondKey) return 0;
    const ascendingResult = firstKey < secondKey ? -1 : 1;
    return this.query.order === "asc" ? ascendingResult : -ascendingResult;
  }

  /** Adds `entries` to `collection` in sort order, replacing those that have the same key. */
  #mergeEntries(collection: Signal<Entry[]>, entries: Entry[]): void {
    if (entries.length === 0) return;
    const entriesByKey = new Map(entries.map((entry) => [getEntryKey(entry), entry]));
    const retainedEntries = collection.peek().filter((entry) => !entriesByKey.has(getEntryKey(entry)));
    const mergedEntries = [...retainedEntries, ...entriesByKey.values()];
    collection.value = mergedEntries.sort((left, right) =>
      this.compareKeys(getEntryKey(left), getEntryKey(right)),
    );
  }
}
