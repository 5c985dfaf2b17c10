// The polling loops of a log page: for new entries, for erasures, and for redacted entries that no longer match.

import { signal } from "@preact/signals";
import { type ApiError, fetchJson, type QueryParams, sleepSeconds, toApiError } from "../api/client";
import type { FeedPage } from "../api/types";
import { waitForPaint } from "../lib/paint";
import type { EntryList } from "./entry-list";
import type { EntrySelection } from "./entry-selection";
import { createReplaceTransform, ErasureMonitor } from "./erasure-monitor";
import { removeUnmatchedEntries } from "./match-checker";
import { isAllAccountsView } from "./view";

const POLL_INTERVAL_SECONDS = 1.5;
const FEED_PAGE_SIZE = 500;
/** Above this many new entries, reloading the first page is faster than reading the feed, and bounds memory. */
const MAX_NEW_ENTRIES = 2000;

/**
 * Updates an `EntryList` by polling the feed.
 * Long polling would exhaust the browser's limit of six connections per host.
 */
export class LiveUpdater {
  /** Whether `MAX_NEW_ENTRIES` was reached. The feed is then not read until the list has been reloaded. */
  readonly hasOverflowed = signal(false);
  /** Whether the feed has reported a gap in this stack's log. */
  readonly hasGap = signal(false);
  /** The non-retryable error that stopped the updates. */
  readonly error = signal<ApiError | null>(null);

  #feedCursor = "now";
  #newEntryCount = 0;

  constructor(
    readonly entryList: EntryList,
    readonly selection: EntrySelection,
  ) {}

  /** Loads the first page, and polls until the list is aborted. No other request delays the first rows. */
  async runUntilAborted(): Promise<void> {
    const { entryList } = this;
    const erasureMonitor = new ErasureMonitor(entryList, this.selection);
    try {
      await entryList.loadNextPage();
      if (entryList.error.peek()) return;
      await waitForPaint();
      // Start the monitor before the feed. Otherwise the erasure of a new entry could be missed.
      await erasureMonitor.startMonitoring();
      // The loops are independent, so that a slow or throttled search does not delay erasures.
      await Promise.all([
        this.#pollForever(() => erasureMonitor.checkForErasures()),
        this.#pollForever(() => removeUnmatchedEntries(entryList)),
        this.#followFeed(),
      ]);
    } catch (error) {
      if (!entryList.abortSignal.aborted) this.error.value = toApiError(error);
    }
  }

  /** Shows the deferred entries, or reloads the list after an overflow. */
  async showNewEntries(): Promise<void> {
    const { entryList } = this;
    if (!this.hasOverflowed.peek()) {
      entryList.showDeferredEntries();
      return;
    }
    const feedPage = await this.#fetchFeedPage([["cursor", "now"]]);
    await entryList.reloadFirstPage();
    this.#feedCursor = feedPage.next_cursor;
    this.#newEntryCount = 0;
    this.hasOverflowed.value = false;
  }

  async #pollForever(pollOnce: () => Promise<void>): Promise<never> {
    while (true) {
      await pollOnce();
      await sleepSeconds(POLL_INTERVAL_SECONDS, this.entryList.abortSignal);
    }
  }

  /** Inserts new entries from the feed until the list is aborted. */
  async #followFeed(): Promise<never> {
    const { entryList } = this;
    await this.#readNewEntries();
    // Entries that were applied between the first page and the first feed request are in neither response.
    const isBackfillComplete = await entryList.backfillLoadedPages(MAX_NEW_ENTRIES);
    if (!isBackfillComplete) this.hasOverflowed.value = true;
    return this.#pollForever(async () => {
      if (!entryList.isUserReading()) await this.showNewEntries();
      await this.#readNewEntries();
    });
  }

  /** Reads the feed to its end, or until `MAX_NEW_ENTRIES` is reached. */
  async #readNewEntries(): Promise<void> {
    const { entryList } = this;
    let isCaughtUp = false;
    while (!isCaughtUp && !this.hasOverflowed.peek()) {
      const feedPage = await this.#fetchFeedPage([
        ["cursor", this.#feedCursor],
        ["limit", String(FEED_PAGE_SIZE)],
      ]);
      this.#feedCursor = feedPage.next_cursor;
      isCaughtUp = feedPage.caught_up;
      // The feed also contains notices that apply to all accounts, which the account's list omits.
      const listedEntries = feedPage.entries.filter(
        ({ account }) => isAllAccountsView.peek() || account === entryList.query.account,
      );
      entryList.insertEntries(listedEntries);
      this.selection.refetchIfChanged(createReplaceTransform(feedPage.entries, []));
      if (feedPage.gaps.length > 0) this.hasGap.value = true;
      this.#newEntryCount += feedPage.entries.length;
      this.hasOverflowed.value = this.#newEntryCount >= MAX_NEW_ENTRIES;
    }
  }

  #fetchFeedPage(params: QueryParams): Promise<FeedPage> {
    return fetchJson(this.entryList.buildUrl("feed", params), this.entryList.abortSignal);
  }
}
