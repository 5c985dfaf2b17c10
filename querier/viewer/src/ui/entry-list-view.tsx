// The virtualized list of entries, grouped by day. It loads the next page as the viewport nears the end.

import { useCallback, useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Entry } from "../api/types";
import { waitForPaint } from "../lib/paint";
import { isSameDay } from "../lib/time";
import { getEntryKey } from "../state/entry-key";
import type { LiveUpdater } from "../state/live-updater";
import { isEmbedded } from "../state/token";
import { view } from "../state/view";
import { EntryRow } from "./entry-row";
import { useMediaQuery } from "./hooks";
import { focusFirstVisibleRow, useRowNavigation } from "./keyboard-navigation";
import { DayLink } from "./links";
import { ListFooter } from "./list-footer";
import { NewEntriesButton } from "./new-entries-button";
import { useScrollRestoration } from "./scroll-restoration";
import { useVirtualizer } from "./virtualizer";

/** The next page is loaded when fewer rows than this remain below the viewport. */
const PREFETCH_THRESHOLD_ROWS = 60;
// These heights match `--top-bar-height` in base.css and `.row` in list.css.
const TOP_BAR_PIXELS = 52;
const WIDE_ROW_PIXELS = 61;
const NARROW_ROW_PIXELS = 81;
/** The height of the elapsed-time label above each row of a timeline. */
const ELAPSED_TIME_PIXELS = 20;

const getOptionalKey = (entry?: Entry) => entry && getEntryKey(entry);

interface EntryListViewProps {
  updater: LiveUpdater;
  isTimeline: boolean;
  onRetry: () => void;
}

export function EntryListView({ updater, isTimeline, onRetry }: EntryListViewProps) {
  const { entryList } = updater;
  const rows = entryList.rows.value;
  const loadedPageCount = entryList.loadedPageCount.value;
  const listRef = useRef<HTMLOListElement | null>(null);
  const [focusedKey, setFocusedKey] = useState<string | null>(null);
  const listTopPixels = useDocumentOffset(listRef);
  const rowPixels = useMediaQuery("(min-width: 700px)") ? WIDE_ROW_PIXELS : NARROW_ROW_PIXELS;
  const virtualizer = useVirtualizer({
    count: rows.length,
    getItemKey: useCallback((index: number) => getOptionalKey(rows[index]) ?? index, [rows]),
    estimateSize: () => rowPixels + (isTimeline ? ELAPSED_TIME_PIXELS : 0),
    scrollMargin: listTopPixels,
    pinnedIndex: useMemo(
      () => (focusedKey ? rows.findIndex((row) => getEntryKey(row) === focusedKey) : -1),
      [rows, focusedKey],
    ),
  });
  const virtualItems = virtualizer.getVirtualItems();

  const isNearEnd = rows.length - (virtualizer.range?.endIndex ?? 0) < PREFETCH_THRESHOLD_ROWS;
  useEffect(() => {
    if (isNearEnd) void entryList.loadNextPage();
  }, [entryList, isNearEnd, loadedPageCount]);

  entryList.isUserReading = () => entryList.rows.peek().length > 0 && isUserInteracting(listRef.current);

  const handleKeyDown = useRowNavigation(listRef);

  const scrollOffset = virtualizer.scrollOffset ?? 0;
  const getRowAtOffset = (pixels: number) => rows[virtualItems.find(({ end }) => end > pixels)?.index ?? 0];
  const firstVisibleRow = getRowAtOffset(scrollOffset + (isEmbedded ? 0 : TOP_BAR_PIXELS));
  const topRowKey = scrollOffset > listTopPixels ? getOptionalKey(getRowAtOffset(scrollOffset)) : undefined;
  useScrollRestoration(entryList, topRowKey, (index) => virtualizer.scrollToIndex(index, { align: "start" }));

  /** Scrolls to the entry and focuses it. Without `entryKey`, does so for the first row. */
  const revealEntry = async (entryKey?: string) => {
    // Wait until the virtualizer has the inserted rows.
    await waitForPaint();
    const index = entryList.rows.peek().findIndex((row) => getEntryKey(row) === entryKey);
    if (index > 0) virtualizer.scrollToIndex(index, { align: "center" });
    else scrollTo(0, 0);
    // This pins the row, so that it is rendered even before the scroll event.
    if (entryKey) setFocusedKey(entryKey);
    await waitForPaint();
    const rowLink = listRef.current?.querySelector<HTMLElement>(
      `[data-entry="${CSS.escape(entryKey ?? "")}"] .time-link`,
    );
    if (rowLink) rowLink.focus({ preventScroll: true });
    else focusFirstVisibleRow(listRef.current);
  };

  return (
    <section class={`entries card ${isTimeline ? "timeline" : ""}`} aria-label="Entries">
      <div class="sticky-overlay">
        {firstVisibleRow && (
          <p class="day-heading" aria-hidden="true">
            <DayLink timestamp={firstVisibleRow.created_at} />
          </p>
        )}
        <NewEntriesButton
          updater={updater}
          firstVisibleKey={getOptionalKey(firstVisibleRow)}
          onShown={revealEntry}
        />
      </div>
      <ol
        ref={listRef}
        style={{ height: `${virtualizer.getTotalSize()}px` }}
        onKeyDown={handleKeyDown}
        onFocusIn={({ target }) => setFocusedKey((target as Element).closest("li")?.dataset.entry ?? null)}
      >
        {virtualItems.map(({ index, start, key }) => {
          const entry = rows[index];
          if (!entry) return null;
          const previousEntry = rows[index - 1];
          const startsDay = !previousEntry || !isSameDay(previousEntry.created_at, entry.created_at);
          return (
            <li
              key={key}
              ref={virtualizer.measureElement}
              style={{ transform: `translateY(${start - listTopPixels}px)` }}
              class={index === rows.length - 1 && entryList.isComplete.value ? "last-row" : undefined}
              data-index={index}
              data-entry={getEntryKey(entry)}
              aria-posinset={index + 1}
              aria-setsize={entryList.isComplete.value ? rows.length : -1}
            >
              {startsDay && (
                <h2 class="day-heading">
                  <DayLink timestamp={entry.created_at} />
                </h2>
              )}
              <EntryRow
                entry={entry}
                previousEntry={isTimeline ? previousEntry : undefined}
                isNewlyAdded={entryList.newlyAddedKeys.value.has(getEntryKey(entry))}
              />
            </li>
          );
        })}
      </ol>
      {/* Screen readers announce changes only in a live region that was already in the document. */}
      <div aria-live="polite">
        <ListFooter entryList={entryList} onRetry={onRetry} />
      </div>
    </section>
  );
}

/** Whether the user has scrolled, opened an entry, selected text, or is focusing or hovering over the list. */
function isUserInteracting(listElement: HTMLElement | null): boolean {
  if (scrollY > 0 || view.peek().selectedEntryKey !== null) return true;
  if (listElement?.matches(":has(:focus-visible)")) return true;
  // On a touch screen, the last tapped element matches `:hover` indefinitely.
  if (matchMedia("(hover: hover)").matches && listElement?.matches(":hover")) return true;
  return getSelection()?.isCollapsed === false;
}

/** Returns the list's distance from the top of the document in pixels, and updates it on layout changes. */
function useDocumentOffset(listRef: { current: HTMLElement | null }): number {
  const [offset, setOffset] = useState(0);
  useLayoutEffect(() => {
    const measureOffset = () => {
      const viewportOffset = listRef.current?.getBoundingClientRect().top ?? 0;
      setOffset(Math.round(viewportOffset + scrollY));
    };
    const observer = new ResizeObserver(measureOffset);
    observer.observe(listRef.current?.closest(".page") ?? document.body);
    measureOffset();
    return () => observer.disconnect();
  }, [listRef]);
  return offset;
}
