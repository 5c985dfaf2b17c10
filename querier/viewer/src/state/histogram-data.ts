// Fetches the histogram's data: counts in time buckets, summed into bars aligned to the view's time zone.

import { timeDay, timeMonth, timeTickInterval, utcDay, utcMonth, utcTickInterval } from "d3-time";
import { buildAccountUrl, fetchJson, fetchJsonOnce, type QueryParams, toApiError } from "../api/client";
import type { EntryPage, StatsResponse } from "../api/types";
import { DAY_MILLIS, parseTimeBound } from "../lib/time";
import type { EntryQuery } from "./entry-list";
import { getFilterValue } from "./view";

const TARGET_BAR_COUNT = 70;
/** The axis spans at least this duration, even if all entries have the same time. */
const MIN_RANGE_MILLIS = 60_000;
/** The axis ends at most this long after the current time. */
const MAX_FUTURE_MILLIS = 366 * DAY_MILLIS;

export interface HistogramBar {
  startMillis: number;
  /** The exclusive end of the bar's time range. */
  endMillis: number;
  entryCount: number;
  failureCount: number;
}

export interface HistogramData {
  totalCount: number;
  /** The first and last bars may extend beyond the query's range, but count only the entries within it. */
  bars: HistogramBar[];
  /** The query's `since`, or -Infinity. */
  minMillis: number;
  /** The query's `until`, or Infinity. */
  maxMillis: number;
}

/** Counts the entries that match `query`, in about `TARGET_BAR_COUNT` bars. */
export async function fetchHistogramData(
  query: EntryQuery,
  isUtc: boolean,
  abortSignal: AbortSignal,
): Promise<HistogramData> {
  const [startMillis, endMillis] = await fetchTimeRange(query, abortSignal);
  const fetchBars = async (alignsToUtc: boolean) => {
    const boundaries = computeBarBoundaries(startMillis, endMillis, alignsToUtc);
    const params: QueryParams = [
      ...query.filters.filter(([name]) => name !== "since" && name !== "until"),
      ["since", new Date(startMillis).toISOString()],
      ["until", new Date(endMillis).toISOString()],
      ...selectBucketParams(boundaries, alignsToUtc),
      ["group_by", "outcome"],
    ];
    const url = buildAccountUrl(query.account, "stats", params);
    const buckets =
      startMillis < endMillis ? (await fetchJsonOnce<StatsResponse>(url, abortSignal)).buckets : [];
    return sumBucketsIntoBars(buckets, boundaries);
  };
  const bars = await fetchBars(isUtc).catch((error) => {
    // The browser's time zone can be newer than the server's time zone database.
    if (toApiError(error).location.parameter === "time_zone") return fetchBars(true);
    throw error;
  });
  const minMillis = getFilterValue("since", query.filters) ? startMillis : -Infinity;
  const maxMillis = getFilterValue("until", query.filters) ? endMillis : Infinity;
  const barsInRange = bars.filter((bar) => bar.endMillis > minMillis);
  return { bars: barsInRange, totalCount: countEntries(bars), minMillis, maxMillis };
}

function sumBucketsIntoBars(buckets: StatsResponse["buckets"], boundaries: number[]): HistogramBar[] {
  const bars = boundaries.slice(1).map((boundary, index) => ({
    startMillis: boundaries[index] ?? boundary,
    endMillis: boundary,
    entryCount: 0,
    failureCount: 0,
  }));
  for (const bucket of buckets) {
    const bucketStartMillis = Date.parse(bucket.start);
    const containingBar = bars.find((bar) => bucketStartMillis < bar.endMillis);
    if (!containingBar) continue;
    containingBar.entryCount += bucket.count;
    containingBar.failureCount += bucket.groups?.failure ?? 0;
  }
  return bars;
}

export function countEntries(bars: HistogramBar[]): number {
  return bars.reduce((sum, bar) => sum + bar.entryCount, 0);
}

/**
 * Returns `since` and `until` in milliseconds. A missing bound is the time of the first or last entry,
 * ignoring the field filters and the search, so that changing those does not move the axis.
 */
async function fetchTimeRange(
  query: EntryQuery,
  abortSignal: AbortSignal,
): Promise<[startMillis: number, endMillis: number]> {
  const rangeFilters = query.filters.filter(([name]) => ["timeline", "since", "until"].includes(name));
  const resolveBound = async (filterName: string, order: string, offsetMillis: number) => {
    const filterValue = getFilterValue(filterName, rangeFilters);
    if (filterValue) return parseTimeBound(filterValue);
    const url = buildAccountUrl(query.account, "entries", [
      ...rangeFilters,
      ["order", order],
      ["limit", "1"],
    ]);
    const page = await fetchJson<EntryPage>(url, abortSignal);
    const [entry] = page.entries;
    return entry ? Date.parse(entry.created_at) + offsetMillis : Date.now();
  };
  // `until` is exclusive, so its `offsetMillis` puts it 1 ms after the last entry.
  const [startMillis, endMillis] = await Promise.all([
    resolveBound("since", "asc", 0),
    resolveBound("until", "desc", 1),
  ]);
  // No entry is outside these limits, and a range up to the year 9999 would make its bars too wide.
  return [Math.max(startMillis, 0), Math.min(endMillis, Date.now() + MAX_FUTURE_MILLIS)];
}

/** Returns the start of every bar and the end of the last one, in milliseconds. */
function computeBarBoundaries(startMillis: number, endMillis: number, isUtc: boolean): number[] {
  const startDate = new Date(Math.min(startMillis, endMillis - MIN_RANGE_MILLIS));
  const endDate = new Date(endMillis);
  const selectInterval = isUtc ? utcTickInterval : timeTickInterval;
  const barInterval = selectInterval(startDate, endDate, TARGET_BAR_COUNT);
  if (!barInterval) return [];
  const alignedEnd = barInterval.ceil(endDate);
  return [...barInterval.range(barInterval.floor(startDate), alignedEnd), alignedEnd].map(Number);
}

/** Returns the `interval` and `time_zone` of the widest buckets that never straddle one of `boundaries`. */
function selectBucketParams(boundaries: number[], isUtc: boolean): QueryParams {
  const calendarIntervals = isUtc ? { month: utcMonth, day: utcDay } : { month: timeMonth, day: timeDay };
  const timeZone = isUtc ? "UTC" : new Intl.DateTimeFormat().resolvedOptions().timeZone;
  for (const [intervalName, interval] of Object.entries(calendarIntervals)) {
    const isAligned = boundaries.every(
      (boundary) => interval.floor(new Date(boundary)).getTime() === boundary,
    );
    if (isAligned)
      return [
        ["interval", intervalName],
        ["time_zone", timeZone],
      ];
  }
  // Bars shorter than a day use buckets in UTC: 30 minutes for hourly bars in India.
  const bucketMillis = Math.max(1000, boundaries.map(Math.abs).reduce(computeGcd, DAY_MILLIS));
  return [["interval", `${bucketMillis / 1000}s`]];
}

function computeGcd(dividend: number, divisor: number): number {
  return divisor === 0 ? dividend : computeGcd(divisor, dividend % divisor);
}
