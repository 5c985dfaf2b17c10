// Detects erasures that affect the open page, from the feed's notices or by refetching entries.

import { buildAccountUrl, fetchJson, type QueryParams } from "../api/client";
import type { Entry, EntryPage, FeedPage, NoticeDetails } from "../api/types";
import { buildLookupFilters } from "./access-records";
import { getEntryKey } from "./entry-key";
import { type EntryList, type EntryTransform, omitDetails } from "./entry-list";
import { fetchEntriesByKey, MAX_IDS_PER_REQUEST } from "./entry-lookup";
import type { EntrySelection } from "./entry-selection";
import { NOTICE_TYPES, RELOADING_NOTICE_TYPES, redactEntry } from "./erasure-filter";
import { ALL_ACCOUNTS, permissions } from "./token";

/** Removes content from the page that was erased after it had been fetched. */
export class ErasureMonitor {
  /** A timeline token receives no notices, so the monitor refetches the loaded entries instead. */
  readonly #receivesNotices = !permissions.peek()?.timeline;
  #noticeCursor = "now";
  /** `at_least` for the latest notice, so that a lagging region cannot make an erasure appear deferred. */
  #consistencyParams: QueryParams = [];

  constructor(
    readonly entryList: EntryList,
    readonly selection: EntrySelection,
  ) {}

  /** Sets the notice cursor to the end of the feed, so that every later erasure is detected. */
  async startMonitoring(): Promise<void> {
    await this.#readNotices();
    this.entryList.isMonitored.value = true;
  }

  /** Applies new notices, and refetches one batch of stale entries, starting with the rendered ones. */
  async checkForErasures(): Promise<void> {
    const { staleKeys } = this.entryList;
    // A timeline token reads the feed too. With the cursor, the request fails in a lagging region, where
    // the refetch would mistake an entry that is not applied yet for an erased one.
    await this.#readNotices();
    // Entries that are not rendered are refetched too, because scrolling or a menu would show them.
    if (!this.#receivesNotices && staleKeys.size === 0) {
      for (const key of this.entryList.getAllKeys()) staleKeys.add(key);
    }
    const priorityKeys = getRenderedEntryKeys().filter((key) => !this.#receivesNotices || staleKeys.has(key));
    const candidateKeys = [...new Set([...priorityKeys, ...staleKeys])];
    await this.#refetchEntries(candidateKeys.slice(0, MAX_IDS_PER_REQUEST));
  }

  /** Applies new notices. They need a separate feed request, because the view's filters exclude them. */
  async #readNotices(): Promise<void> {
    const { entryList } = this;
    const typeFilters: QueryParams = NOTICE_TYPES.map((type) => ["type", type]);
    let isCaughtUp = false;
    while (!isCaughtUp) {
      const url = buildAccountUrl(entryList.query.account, "feed", [
        ...typeFilters,
        ["cursor", this.#noticeCursor],
      ]);
      const feedPage = await fetchJson<FeedPage>(url, entryList.abortSignal);
      this.#noticeCursor = feedPage.next_cursor;
      isCaughtUp = feedPage.caught_up;
      if (feedPage.entries.length === 0) continue;
      const noticePosition = feedPage.entries.at(-1)?.position;
      if (noticePosition) this.#consistencyParams = [["at_least", noticePosition]];
      const redactedKeys = new Set(
        feedPage.entries.flatMap((notice) => entryList.erasureFilter.addNotice(notice)),
      );
      this.#applyTransform((entry) => {
        if (!redactedKeys.has(getEntryKey(entry))) return entryList.erasureFilter.filterEntry(entry);
        entryList.staleKeys.add(getEntryKey(entry));
        return redactEntry(entry);
      });
      entryList.revision.value++;
      entryList.erasureRevision.value++;
      for (const notice of feedPage.entries) {
        if (RELOADING_NOTICE_TYPES.includes(notice.type) || (await this.#isFloorIncomplete(notice))) {
          entryList.isOutdated.value = true;
          return;
        }
      }
    }
  }

  /** Whether `notice` is a floor that a hold or a longer rule has stopped, although the page has applied it. */
  async #isFloorIncomplete(notice: Entry): Promise<boolean> {
    const { before } = (notice.details ?? {}) as NoticeDetails;
    if (!before) return false;
    const { query, abortSignal } = this.entryList;
    const account = notice.account === ALL_ACCOUNTS ? query.account : notice.account;
    // No floor hides a notice.
    const params: QueryParams = [
      ["until", before],
      ["q", "-type:annal.*"],
      ["limit", "1"],
    ];
    const url = buildAccountUrl(account, "entries", [...params, ...this.#consistencyParams]);
    const page = await fetchJson<EntryPage>(url, abortSignal);
    return page.entries.length > 0 || page.next_cursor !== null;
  }

  /** Replaces the entries `keys` with their current versions, and removes those that no longer exist. */
  async #refetchEntries(keys: string[]): Promise<void> {
    if (keys.length === 0) return;
    const { entryList } = this;
    const params = [...buildLookupFilters(entryList.query.filters), ...this.#consistencyParams];
    const entries = await fetchEntriesByKey(entryList.query.account, keys, params, entryList.abortSignal);
    for (const entry of entries) entryList.erasureFilter.forgetDeferredRedaction(entry);
    const fetchedEntries = entries.flatMap((entry) => entryList.erasureFilter.filterEntry(entry) ?? []);
    for (const key of keys) entryList.staleKeys.delete(key);
    const oldRevision = entryList.revision.peek();
    this.#applyTransform(createReplaceTransform(fetchedEntries, keys));
    // Without notices, an erasure is detectable only as a change in a refetched entry.
    if (!this.#receivesNotices && entryList.revision.peek() !== oldRevision)
      entryList.erasureRevision.value++;
  }

  #applyTransform(transform: EntryTransform): void {
    this.entryList.transformEntries((entry) => {
      const newEntry = transform(entry);
      if (newEntry !== entry && newEntry?.redacted)
        this.entryList.uncheckedRedactedKeys.add(getEntryKey(entry));
      return newEntry;
    });
    this.selection.refetchIfChanged(transform);
  }
}

/** Returns a transform that substitutes `fetchedEntries`, and removes any of `requestedKeys` not among them. */
export function createReplaceTransform(fetchedEntries: Entry[], requestedKeys: string[]): EntryTransform {
  const replacementsByKey = new Map<string, Entry | undefined>(requestedKeys.map((key) => [key, undefined]));
  for (const entry of fetchedEntries) replacementsByKey.set(getEntryKey(entry), omitDetails(entry));
  return (entry) => {
    if (!replacementsByKey.has(getEntryKey(entry))) return entry;
    const replacement = replacementsByKey.get(getEntryKey(entry));
    const isUnchanged = JSON.stringify(replacement) === JSON.stringify(omitDetails(entry));
    return isUnchanged ? entry : replacement;
  };
}

/** Every element that renders part of an entry has the entry's key in its `data-entry` attribute. */
function getRenderedEntryKeys(): string[] {
  const elements = document.querySelectorAll<HTMLElement>("[data-entry]");
  return [...new Set([...elements].flatMap((element) => element.dataset.entry ?? []))];
}
