// The histogram's bars and axis. Dragging, or Shift with the arrow keys, selects a time range.

import { useState } from "preact/hooks";
import { formatCount } from "../lib/text";
import {
  DAY_MILLIS,
  formatHourMinute,
  formatMonthDay,
  formatMonthYear,
  formatTimeOfDay,
  formatTimeRange,
  toLocalDateTime,
} from "../lib/time";
import { countEntries, type HistogramBar, type HistogramData } from "../state/histogram-data";
import { buildFilterChanges, navigateTo } from "../state/view";
import { useMediaQuery } from "./hooks";

/** Suffixes of `toLocalDateTime` that identify axis ticks, from the start of a year down to any second. */
const TICK_SUFFIXES = ["-01-01T00:00:00", "-01T00:00:00", "T00:00:00", ":00:00", "0:00", ":00", "0", ""];
/** The value of `PointerEvent.button` for the left mouse button, a touch or a pen. */
const PRIMARY_BUTTON = 0;
const MIN_TICK_COUNT = 3;
const MAX_WIDE_SCREEN_LABELS = 8;
const MAX_NARROW_SCREEN_LABELS = 4;
/** A label's estimated width, as a fraction of the minimum distance between labels. */
const LABEL_WIDTH_FRACTION = 0.45;

/** The range of bars that the user is selecting. */
interface BarSelection {
  /** The bar where the selection started. */
  anchorIndex: number;
  /** The bar under the pointer or the keyboard cursor. */
  focusIndex: number;
  /** The bars when the selection started, so that a refresh does not move them during the selection. */
  bars: HistogramBar[];
}

const formatPercent = (numerator: number, denominator: number) => `${(100 * numerator) / denominator}%`;

export function HistogramPlot({ histogram }: { histogram: HistogramData }) {
  const [selection, setSelection] = useState<BarSelection | null>(null);
  const [isDragging, setIsDragging] = useState(false);
  const bars = selection?.bars ?? histogram.bars;
  const lastIndex = bars.length - 1;
  const anchorIndex = selection?.anchorIndex ?? lastIndex;
  const focusIndex = selection?.focusIndex ?? lastIndex;
  const firstSelectedIndex = Math.min(anchorIndex, focusIndex);
  const selectedBars = bars.slice(firstSelectedIndex, Math.max(anchorIndex, focusIndex) + 1);
  const startMillis = Math.max(selectedBars[0]?.startMillis ?? 0, histogram.minMillis);
  const endMillis = Math.min(selectedBars.at(-1)?.endMillis ?? 0, histogram.maxMillis);
  const countLabel = formatCount(countEntries(selectedBars), "entry", "entries");
  const rangeLabel = formatTimeRange(startMillis, endMillis);

  const selectBar = (index: number, extendsSelection: boolean) => {
    const clampedIndex = Math.max(0, Math.min(index, lastIndex));
    const newAnchorIndex = extendsSelection && selection ? selection.anchorIndex : clampedIndex;
    setSelection({ anchorIndex: newAnchorIndex, focusIndex: clampedIndex, bars });
  };
  const clearSelection = () => {
    setSelection(null);
    setIsDragging(false);
  };
  const applySelection = () => {
    clearSelection();
    if (selectedBars.length === 0) return;
    const since = new Date(startMillis).toISOString();
    const until = new Date(endMillis).toISOString();
    navigateTo(buildFilterChanges({ since, until }));
  };
  const getBarIndex = ({ clientX, currentTarget }: PointerEvent) => {
    const bounds = (currentTarget as Element).getBoundingClientRect();
    return Math.floor(((clientX - bounds.left) / bounds.width) * bars.length);
  };
  const handlePointerDown = (event: PointerEvent) => {
    if (event.button !== PRIMARY_BUTTON) return;
    (event.currentTarget as Element).setPointerCapture(event.pointerId);
    setIsDragging(true);
    selectBar(getBarIndex(event), false);
  };
  const handleKeyDown = (event: KeyboardEvent) => {
    const indexesByKey = { ArrowLeft: focusIndex - 1, ArrowRight: focusIndex + 1, Home: 0, End: lastIndex };
    const nextIndex = indexesByKey[event.key as keyof typeof indexesByKey];
    if (nextIndex !== undefined) selectBar(nextIndex, event.shiftKey);
    else if (event.key === "Enter") applySelection();
    else if (event.key === "Escape") clearSelection();
    else return;
    event.preventDefault();
  };

  const maxEntryCount = Math.max(1, ...bars.map((bar) => bar.entryCount));
  const selectionLeft = formatPercent(firstSelectedIndex, bars.length);
  const selectionWidth = formatPercent(selectedBars.length, bars.length);
  const selectionCenter = formatPercent(firstSelectedIndex + selectedBars.length / 2, bars.length);
  return (
    <>
      <div
        class="plot"
        role="slider"
        tabIndex={0}
        aria-label="Range of time. Arrows move, Shift extends, Enter sets it"
        aria-valuemin={0}
        aria-valuemax={lastIndex}
        aria-valuenow={focusIndex}
        aria-valuetext={`${rangeLabel}: ${countLabel}`}
        onPointerDown={handlePointerDown}
        onPointerMove={(event) => selectBar(getBarIndex(event), isDragging)}
        onPointerUp={() => isDragging && applySelection()}
        onPointerLeave={clearSelection}
        onPointerCancel={clearSelection}
        onKeyDown={handleKeyDown}
        onBlur={clearSelection}
      >
        {bars.map((bar) => (
          <span
            key={bar.startMillis}
            class={bar.entryCount > 0 ? "bar" : "bar empty"}
            style={{ height: formatPercent(bar.entryCount, maxEntryCount) }}
          >
            {bar.failureCount > 0 && (
              <span style={{ height: formatPercent(bar.failureCount, bar.entryCount) }} />
            )}
          </span>
        ))}
        {selection && (
          <>
            <span class="selection-range" style={{ left: selectionLeft, width: selectionWidth }} />
            <span class="tooltip" style={{ "--tooltip-position": selectionCenter }}>
              <strong>{countLabel}</strong> {rangeLabel}
            </span>
          </>
        )}
      </div>
      <TimeAxis bars={bars} />
    </>
  );
}

/** Labels the coarsest unit of time that has `MIN_TICK_COUNT` ticks, and skips labels that would not fit. */
function TimeAxis({ bars }: { bars: HistogramBar[] }) {
  const maxLabelCount = useMediaQuery("(min-width: 700px)")
    ? MAX_WIDE_SCREEN_LABELS
    : MAX_NARROW_SCREEN_LABELS;
  const barDurationMillis = (bars[0]?.endMillis ?? 0) - (bars[0]?.startMillis ?? 0);
  const barStarts = bars.map(({ startMillis }, barIndex) => ({
    startMillis,
    barIndex,
    localDateTime: toLocalDateTime(startMillis),
  }));
  const ticksByUnit = TICK_SUFFIXES.map((suffix) =>
    barStarts.filter(({ localDateTime }) => localDateTime.endsWith(suffix)),
  );
  const ticks = ticksByUnit.find((unitTicks) => unitTicks.length >= MIN_TICK_COUNT) ?? [];
  const tickStep = Math.ceil(ticks.length / maxLabelCount);
  // A label that starts beyond this fraction of the width would overflow the right edge.
  const maxLabelPosition = 1 - LABEL_WIDTH_FRACTION / maxLabelCount;
  const labeledTicks = ticks.filter(
    ({ barIndex }, tickIndex) => tickIndex % tickStep === 0 && barIndex / bars.length < maxLabelPosition,
  );

  const formatLabel = (tickMillis: number, localDateTime: string) => {
    // A bar of one week can be an hour shorter than 7 days, because of daylight saving time.
    if (barDurationMillis > 6 * DAY_MILLIS && localDateTime.endsWith("-01T00:00:00"))
      return formatMonthYear(tickMillis);
    if (barDurationMillis >= DAY_MILLIS || localDateTime.endsWith("T00:00:00"))
      return formatMonthDay(tickMillis);
    return localDateTime.endsWith(":00") ? formatHourMinute(tickMillis) : formatTimeOfDay(tickMillis);
  };
  return (
    <div class="axis" aria-hidden="true">
      {labeledTicks.map(({ startMillis, barIndex, localDateTime }) => (
        <span key={startMillis} style={{ left: formatPercent(barIndex, bars.length) }}>
          {formatLabel(startMillis, localDateTime)}
        </span>
      ))}
    </div>
  );
}
