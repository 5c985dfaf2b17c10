// The button that inserts deferred entries into the list.

import { ArrowDown, ArrowUp } from "lucide-preact";
import { formatCount } from "../lib/text";
import { getEntryKey } from "../state/entry-key";
import type { LiveUpdater } from "../state/live-updater";

interface NewEntriesButtonProps {
  updater: LiveUpdater;
  firstVisibleKey?: string;
  /** Receives the key of the first inserted entry, or undefined if the list was reloaded. */
  onShown: (firstEntryKey?: string) => void;
}

/** Shows the number of deferred entries, and the direction of the first one from the viewport. */
export function NewEntriesButton({ updater, firstVisibleKey, onShown }: NewEntriesButtonProps) {
  const { entryList } = updater;
  const deferredEntries = entryList.deferredEntries.value;
  const hasOverflowed = updater.hasOverflowed.value;
  const firstEntry = hasOverflowed ? undefined : deferredEntries[0];
  const firstEntryKey = firstEntry && getEntryKey(firstEntry);
  const isBelowFirstVisibleRow =
    firstEntryKey && firstVisibleKey && entryList.compareKeys(firstEntryKey, firstVisibleKey) > 0;
  const handleClick = async () => {
    // The polling loop encounters the same error, and reports it.
    await updater.showNewEntries().catch(() => {});
    onShown(firstEntryKey);
  };
  return (
    <div class="new-entries" role="status">
      {(deferredEntries.length > 0 || hasOverflowed) && (
        <button type="button" class="button primary" onClick={handleClick}>
          {isBelowFirstVisibleRow ? <ArrowDown /> : <ArrowUp />}
          {hasOverflowed
            ? "Many new entries"
            : formatCount(deferredEntries.length, "new entry", "new entries")}
        </button>
      )}
    </div>
  );
}
