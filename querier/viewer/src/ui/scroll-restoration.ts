// Restores the entry list's scroll position after Back or Forward.

import { useEffect, useRef } from "preact/hooks";
import { getEntryKey } from "../state/entry-key";
import type { EntryList } from "../state/entry-list";
import { isHistoryNavigation } from "../state/view";

/** Restoration stops loading pages after this many rows. */
const MAX_RESTORED_ROWS = 10_000;

/** For each serialized query, the key of the row that was last at the top of the viewport. */
const topRowKeysByQuery = new Map<string, string | undefined>();

/** Records `topRowKey`. After Back or Forward, loads pages until the recorded row appears, and scrolls to it. */
export function useScrollRestoration(
  entryList: EntryList,
  topRowKey: string | undefined,
  scrollToIndex: (index: number) => void,
): void {
  const queryKey = JSON.stringify(entryList.query);
  const targetKeyRef = useRef(isHistoryNavigation() ? topRowKeysByQuery.get(queryKey) : undefined);
  if (!targetKeyRef.current) topRowKeysByQuery.set(queryKey, topRowKey);

  useEffect(() => scrollTo(0, 0), []);
  useEffect(() => {
    if (!targetKeyRef.current) return;
    const rows = entryList.rows.peek();
    const targetIndex = rows.findIndex((row) => getEntryKey(row) === targetKeyRef.current);
    if (targetIndex < 0 && !entryList.isComplete.peek() && rows.length < MAX_RESTORED_ROWS) {
      void entryList.loadNextPage();
      return;
    }
    targetKeyRef.current = undefined;
    if (targetIndex >= 0) scrollToIndex(targetIndex);
  }, [entryList.loadedPageCount.value]);
}
