// The main page: header, toolbar, histogram, entry list and entry panel.

import { TriangleAlert } from "lucide-preact";
import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import type { QueryParams } from "../api/client";
import { formatSentence } from "../lib/text";
import { EntryList } from "../state/entry-list";
import { EntrySelection } from "../state/entry-selection";
import { LiveUpdater } from "../state/live-updater";
import { isAllAccountsView, sortOrder, view } from "../state/view";
import { UntrustedText } from "./controls";
import { EntryListView } from "./entry-list-view";
import { EntryPanel } from "./entry-panel";
import { FilterChipList } from "./filters";
import { OptionalHistogram } from "./histogram";
import { IncidentMetrics } from "./incident-metrics";
import { ActivityHeader, TimelineHeader } from "./page-header";
import { QueryToolbar } from "./query-toolbar";
import { TopValuesPanel } from "./top-values-panel";

/** Shows an account's activity or one timeline. Each change of the query creates a new `EntryList`. */
export function LogPage({ account }: { account: string }) {
  const { timeline, selectedEntryKey } = view.value;
  const isTimeline = timeline !== null;
  const filters: QueryParams = timeline
    ? [["timeline", timeline], ...view.value.filters]
    : view.value.filters;
  const [retryCount, setRetryCount] = useState(0);
  const retryQuery = () => setRetryCount(retryCount + 1);
  const queryKey = JSON.stringify([filters, sortOrder.value, retryCount]);

  const { updater, controller } = useMemo(() => {
    const controller = new AbortController();
    const entryList = new EntryList({ account, filters, order: sortOrder.value }, controller.signal);
    const updater = new LiveUpdater(entryList, new EntrySelection(entryList));
    // Start during rendering, not in an effect, so that the first page is requested before the first paint.
    void updater.runUntilAborted();
    return { updater, controller };
  }, [account, queryKey]);
  const { entryList, selection } = updater;
  useLayoutEffect(() => () => controller.abort(), [controller]);
  const isOutdated = entryList.isOutdated.value;
  useLayoutEffect(() => {
    if (isOutdated) retryQuery();
  }, [entryList, isOutdated]);
  useLayoutEffect(() => void selection.selectEntry(selectedEntryKey), [selection, selectedEntryKey]);

  return (
    <div class={`log ${selectedEntryKey ? "has-panel" : ""}`}>
      <div class="page">
        {timeline ? (
          <TimelineHeader updater={updater} timeline={timeline} />
        ) : (
          <ActivityHeader updater={updater} />
        )}
        {timeline && !isAllAccountsView.value && (
          <IncidentMetrics key={timeline} entryList={entryList} timeline={timeline} />
        )}
        <QueryToolbar entryList={entryList} />
        <FilterChipList entryList={entryList} />
        <div class="results">
          <TopValuesPanel entryList={entryList} />
          <div class="results-column">
            {!entryList.error.value && <OptionalHistogram entryList={entryList} isTimeline={isTimeline} />}
            {updater.hasGap.value && (
              <p class="alert amber" role="status">
                <TriangleAlert />
                This stack has a gap in its log, so some entries may be missing. Another region may have them.
              </p>
            )}
            {updater.error.value && (
              <p class="alert amber" role="alert">
                <TriangleAlert />
                <span class="flex-fill">
                  Live updates have stopped.{" "}
                  <UntrustedText>{formatSentence(updater.error.value.message)}</UntrustedText>
                </span>
                <button type="button" class="button small" onClick={retryQuery}>
                  Start again
                </button>
              </p>
            )}
            <EntryListView key={queryKey} updater={updater} isTimeline={isTimeline} onRetry={retryQuery} />
          </div>
        </div>
      </div>
      {selection.selectedEntry.value && <EntryPanel selectedEntry={selection.selectedEntry.value} />}
    </div>
  );
}
