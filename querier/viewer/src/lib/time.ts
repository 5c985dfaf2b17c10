// Formats timestamps and durations, in the browser's locale and the view's time zone.

import { timeDay, utcDay } from "d3-time";
import { isUtc } from "../state/view";

export const DAY_MILLIS = 86_400_000;

type FormatOptions = Intl.DateTimeFormatOptions;
/** Milliseconds since the Unix epoch, or an RFC 3339 string. */
type Timestamp = number | string;

/** Returns a function that formats a timestamp with `options`, in the view's current time zone. */
function createFormatter(options: FormatOptions): (timestamp: Timestamp) => string {
  // `Intl.DateTimeFormat` is too slow to construct for each row, or for all formats at start-up.
  const formatsByIsUtc = new Map<boolean, Intl.DateTimeFormat>();
  return (timestamp) => {
    let dateTimeFormat = formatsByIsUtc.get(isUtc.value);
    if (!dateTimeFormat) {
      const timeZone = isUtc.value ? "UTC" : undefined;
      dateTimeFormat = new Intl.DateTimeFormat(undefined, { ...options, hourCycle: "h23", timeZone });
      formatsByIsUtc.set(isUtc.value, dateTimeFormat);
    }
    return dateTimeFormat.format(new Date(timestamp));
  };
}

const MONTH_DAY_OPTIONS: FormatOptions = { month: "short", day: "numeric" };
const HOUR_MINUTE_OPTIONS: FormatOptions = { hour: "2-digit", minute: "2-digit" };
const HOUR_MINUTE_SECOND_OPTIONS: FormatOptions = { ...HOUR_MINUTE_OPTIONS, second: "2-digit" };

export const formatTimeOfDay = createFormatter(HOUR_MINUTE_SECOND_OPTIONS);
export const formatHourMinute = createFormatter(HOUR_MINUTE_OPTIONS);
export const formatMonthDay = createFormatter(MONTH_DAY_OPTIONS);
export const formatMonthYear = createFormatter({ month: "short", year: "numeric" });
export const formatLongDate = createFormatter({
  weekday: "long",
  month: "long",
  day: "numeric",
  year: "numeric",
});
export const formatFullTimestamp = createFormatter({
  ...MONTH_DAY_OPTIONS,
  ...HOUR_MINUTE_SECOND_OPTIONS,
  year: "numeric",
  fractionalSecondDigits: 3,
  timeZoneName: "short",
});
const formatMonthDayYear = createFormatter({ ...MONTH_DAY_OPTIONS, year: "numeric" });

/** The first formatter loads the locale data. Call this function while the first page of entries is in flight. */
export function preloadFormatters(): void {
  formatTimeOfDay(0);
  formatLongDate(0);
}

/** Returns how far the view's time zone is behind UTC at `timestamp`. */
function getZoneOffsetMillis(timestamp: Timestamp): number {
  return isUtc.value ? 0 : new Date(timestamp).getTimezoneOffset() * 60_000;
}

/** Returns `YYYY-MM-DDTHH:MM:SS` in the view's time zone, which is the format of a `datetime-local` input. */
export function toLocalDateTime(timestamp: Timestamp): string {
  const shiftedDate = new Date(new Date(timestamp).getTime() - getZoneOffsetMillis(timestamp));
  return shiftedDate.toISOString().slice(0, "YYYY-MM-DDTHH:MM:SS".length);
}

/**
 * The inverse of `toLocalDateTime`. Returns an RFC 3339 string in UTC. A local time that occurs twice,
 * because clocks go back, gets the UTC offset of `referenceMillis`.
 */
export function fromLocalDateTime(localDateTime: string, referenceMillis?: number): string {
  if (referenceMillis !== undefined) {
    const offsetMillis = getZoneOffsetMillis(referenceMillis);
    const candidateMillis = Date.parse(`${localDateTime}Z`) + offsetMillis;
    if (getZoneOffsetMillis(candidateMillis) === offsetMillis) return new Date(candidateMillis).toISOString();
  }
  return new Date(isUtc.value ? `${localDateTime}Z` : localDateTime).toISOString();
}

/** Returns the bounds of the day that is `dayOffset` days after the day of `timestamp`, in the view's time zone. */
export function getDayRange(timestamp: Timestamp, dayOffset = 0): { since: string; until: string } {
  const dayInterval = isUtc.value ? utcDay : timeDay;
  const getDayStart = (offsetDays: number) =>
    dayInterval.floor(dayInterval.offset(new Date(timestamp), offsetDays)).toISOString();
  return { since: getDayStart(dayOffset), until: getDayStart(dayOffset + 1) };
}

export function isSameDay(firstTimestamp: Timestamp, secondTimestamp: Timestamp): boolean {
  const getDate = (timestamp: Timestamp) => toLocalDateTime(timestamp).slice(0, "YYYY-MM-DD".length);
  return getDate(firstTimestamp) === getDate(secondTimestamp);
}

/** Omits the year if it is the current one, the time if it is midnight, and the seconds if they are zero. */
export function formatShortTimestamp(timestamp: Timestamp): string {
  const localDateTime = toLocalDateTime(timestamp);
  const currentYear = toLocalDateTime(Date.now()).slice(0, "YYYY".length);
  const dateLabel = localDateTime.startsWith(currentYear)
    ? formatMonthDay(timestamp)
    : formatMonthDayYear(timestamp);
  return localDateTime.endsWith("T00:00:00") ? dateLabel : `${dateLabel}, ${formatShortTime(timestamp)}`;
}

function formatShortTime(timestamp: Timestamp): string {
  return toLocalDateTime(timestamp).endsWith(":00")
    ? formatHourMinute(timestamp)
    : formatTimeOfDay(timestamp);
}

function formatZoneName(epochMillis: number): string | undefined {
  const dateTimeParts = new Intl.DateTimeFormat(undefined, { timeZoneName: "short" }).formatToParts(
    epochMillis,
  );
  return dateTimeParts.find(({ type }) => type === "timeZoneName")?.value;
}

/** Formats a range as `start – end`, and omits the end's date if both are on the same day. */
export function formatTimeRange(startMillis: number, endMillis: number): string {
  let startLabel = formatShortTimestamp(startMillis);
  if (!isSameDay(startMillis, endMillis)) return `${startLabel} – ${formatShortTimestamp(endMillis)}`;
  if (toLocalDateTime(startMillis).endsWith("T00:00:00")) startLabel += `, ${formatHourMinute(startMillis)}`;
  if (getZoneOffsetMillis(startMillis) === getZoneOffsetMillis(endMillis))
    return `${startLabel} – ${formatShortTime(endMillis)}`;
  // Without the zone's names, the hour that repeats when clocks go back would read `01:00 – 01:00`.
  return `${startLabel} ${formatZoneName(startMillis)} – ${formatShortTime(endMillis)} ${formatZoneName(endMillis)}`;
}

const SECONDS_BY_AGE_UNIT: Record<string, number> = { s: 1, m: 60, h: 3600, d: 86_400, w: 604_800 };

/** Parses `now`, `7d`, `1h30m` or `2 days ago`. Returns undefined for a date or a time, which has no such unit. */
function parseAgeSeconds(boundText: string): number | undefined {
  if (boundText === "now") return 0;
  const ageParts = [...boundText.toLowerCase().matchAll(/([\d.]+)\s*(?!ms|mi[lc])([smhdw])/g)];
  if (ageParts.length === 0) return undefined;
  return ageParts.reduce(
    (sum, [, count, unit = ""]) => sum + Number(count) * (SECONDS_BY_AGE_UNIT[unit] ?? 0),
    0,
  );
}

/**
 * Parses `since` or `until` as the API does. It may be an age such as `7d`,
 * and a time without an offset is UTC, not local as in `Date.parse`.
 */
export function parseTimeBound(boundText: string): number {
  const ageSeconds = parseAgeSeconds(boundText);
  if (ageSeconds !== undefined) return Math.max(0, Date.now() - ageSeconds * 1000);
  const lacksOffset = /[T ][\d:.]+$/i.test(boundText);
  return Date.parse(lacksOffset ? `${boundText}Z` : boundText);
}

const DURATION_UNITS: [symbol: string, seconds: number][] = [
  ["d", 86_400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
];

/** Formats a duration in its largest unit and the next smaller one, such as `4 min 12 s`. */
export function formatDuration(durationMillis: number): string {
  if (durationMillis < 1) return "0 s";
  if (durationMillis < 1000) return `${Math.floor(durationMillis)} ms`;
  let remainingSeconds = Math.floor(durationMillis / 1000);
  const largestUnitIndex = DURATION_UNITS.findIndex(([, unitSeconds]) => remainingSeconds >= unitSeconds);
  const unitLabels: string[] = [];
  for (const [symbol, unitSeconds] of DURATION_UNITS.slice(largestUnitIndex, largestUnitIndex + 2)) {
    const unitCount = Math.floor(remainingSeconds / unitSeconds);
    remainingSeconds %= unitSeconds;
    if (unitCount > 0) unitLabels.push(`${unitCount} ${symbol}`);
  }
  return unitLabels.join(" ");
}
