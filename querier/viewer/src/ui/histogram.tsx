// The histogram of entries over time: when it is shown, and its data, legend and error states.

import { useState } from "preact/hooks";
import { formatCount, formatNumber, formatSentence } from "../lib/text";
import type { EntryList } from "../state/entry-list";
import { fetchHistogramData } from "../state/histogram-data";
import { getFilterValue, isUtc } from "../state/view";
import { UntrustedText } from "./controls";
import { HistogramPlot } from "./histogram-plot";
import { useDelayedFlag, usePolling } from "./hooks";
import { LOADING_INDICATOR_DELAY_MILLIS } from "./placeholders";

/** A timeline with fewer rows has no histogram, unless it has a time range. */
const MIN_TIMELINE_ROWS = 50;

/** Renders the histogram, except for an empty activity list or a short timeline. */
export function OptionalHistogram({ entryList, isTimeline }: { entryList: EntryList; isTimeline: boolean }) {
  const hasTimeRange = Boolean(getFilterValue("since") ?? getFilterValue("until"));
  const hasFirstPage = entryList.loadedPageCount.value > 0;
  const rowCount = entryList.rows.value.length;
  const shouldShow = isTimeline
    ? rowCount >= MIN_TIMELINE_ROWS || hasTimeRange
    : rowCount > 0 || !entryList.isComplete.value;

  // Visibility is fixed at the first page, because appearing later would move the rows being read.
  // The exception is an empty activity list that receives its first entry.
  const [visibility, setVisibility] = useState<{ entryList: EntryList; isVisible: boolean } | null>(null);
  if (visibility?.entryList !== entryList) {
    if (hasFirstPage) setVisibility({ entryList, isVisible: shouldShow });
    return isTimeline ? null : <div class="histogram card" />;
  }
  if (!isTimeline && !visibility.isVisible && shouldShow) setVisibility({ entryList, isVisible: true });
  return visibility.isVisible ? <HistogramCard entryList={entryList} /> : null;
}

function HistogramCard({ entryList }: { entryList: EntryList }) {
  const alignsToUtc = isUtc.value;
  const { value: histogram, error } = usePolling(
    (abortSignal) => fetchHistogramData(entryList.query, alignsToUtc, abortSignal),
    { intervalSeconds: 3, getRevision: () => entryList.revision.peek(), isExpensive: true },
    [entryList, alignsToUtc],
  );
  const isSlow = useDelayedFlag(!histogram, LOADING_INDICATOR_DELAY_MILLIS);
  const failureCount = histogram?.bars.reduce((sum, bar) => sum + bar.failureCount, 0) ?? 0;
  return (
    <section class="histogram card" aria-label="Histogram">
      {histogram && (
        <>
          <p class="legend">
            <strong>{formatCount(histogram.totalCount, "entry", "entries")}</strong>
            {failureCount > 0 && <span class="failures">{formatNumber(failureCount)} failed</span>}
            <span class="hint wide-screen-only">Drag to set the range</span>
          </p>
          <HistogramPlot histogram={histogram} />
        </>
      )}
      {!histogram && error && (
        <p class="hint">
          The entries cannot be counted now. <UntrustedText>{formatSentence(error.message)}</UntrustedText>
        </p>
      )}
      {isSlow && !error && <p class="hint">Counting… A shorter range of time is quicker.</p>}
    </section>
  );
}
