// The time range filter. Presets are stored as absolute times, so that a shared link preserves its range.

import { Calendar } from "lucide-preact";
import { useState } from "preact/hooks";
import {
  DAY_MILLIS,
  formatShortTimestamp,
  formatTimeRange,
  fromLocalDateTime,
  getDayRange,
  parseTimeBound,
  toLocalDateTime,
} from "../lib/time";
import { buildFilterChanges, getFilterValue, isUtc, navigateTo } from "../state/view";
import { LocalForm, PopoverMenu } from "./controls";

// These limits keep the inputs' dates within the years 1970 to 9999 after conversion to UTC.
const MIN_INPUT_DATE = "1970-01-02";
const MAX_INPUT_DATE = "9999-12-29";
const MAX_INPUT_DATE_TIME = "9999-12-30T00:00";

type BoundName = "since" | "until";
type TimeRange = Partial<Record<BoundName, string>>;

const RANGE_PRESETS: [label: string, getRange: () => TimeRange][] = [
  ["Today", () => getDayRange(Date.now())],
  ["Yesterday", () => getDayRange(Date.now(), -1)],
  ["Last hour", () => getRecentRange(DAY_MILLIS / 24)],
  ["Last 24 hours", () => getRecentRange(DAY_MILLIS)],
  ["Last 7 days", () => getRecentRange(7 * DAY_MILLIS)],
  ["Last 30 days", () => getRecentRange(30 * DAY_MILLIS)],
  ["All time", () => ({})],
];

function getBoundMillis(filterName: BoundName): number | undefined {
  const boundMillis = parseTimeBound(getFilterValue(filterName) ?? "");
  return Number.isNaN(boundMillis) ? undefined : boundMillis;
}

function formatRangeLabel(sinceMillis?: number, untilMillis?: number): string {
  if (sinceMillis !== undefined && untilMillis !== undefined) {
    const dayRange = getDayRange(sinceMillis);
    const isOneDay = Date.parse(dayRange.since) === sinceMillis && Date.parse(dayRange.until) === untilMillis;
    return isOneDay ? formatShortTimestamp(sinceMillis) : formatTimeRange(sinceMillis, untilMillis);
  }
  if (sinceMillis !== undefined) return `Since ${formatShortTimestamp(sinceMillis)}`;
  if (untilMillis !== undefined) return `Before ${formatShortTimestamp(untilMillis)}`;
  return "All time";
}

/** Returns the range that starts `durationMillis` before the start of the current minute. */
function getRecentRange(durationMillis: number): TimeRange {
  const nowMillis = Date.now();
  return { since: new Date(nowMillis - (nowMillis % 60_000) - durationMillis).toISOString() };
}

/** Converts an input's value to a bound. If it is unchanged, returns the current bound with its milliseconds. */
function parseBoundInput(filterName: BoundName, localDateTime: string): string | undefined {
  if (!localDateTime) return undefined;
  const currentMillis = getBoundMillis(filterName);
  const otherMillis = getBoundMillis(filterName === "since" ? "until" : "since");
  const bound = fromLocalDateTime(localDateTime, currentMillis ?? otherMillis);
  const isUnchanged =
    currentMillis !== undefined && toLocalDateTime(bound) === toLocalDateTime(currentMillis);
  return isUnchanged ? getFilterValue(filterName) : bound;
}

export function TimeRangeMenu() {
  const sinceMillis = getBoundMillis("since");
  const untilMillis = getBoundMillis("until");
  const hasRange = sinceMillis !== undefined || untilMillis !== undefined;
  const buttonContent = (
    <>
      <Calendar />
      <span class="visually-hidden">Range: </span>
      <span class="truncated">{formatRangeLabel(sinceMillis, untilMillis)}</span>
    </>
  );
  return (
    <PopoverMenu
      buttonContent={buttonContent}
      label="Range of time"
      class={`time-range ${hasRange ? "active" : ""}`}
    >
      {(closeMenu) => (
        <TimeRangeForm sinceMillis={sinceMillis} untilMillis={untilMillis} closeMenu={closeMenu} />
      )}
    </PopoverMenu>
  );
}

interface TimeRangeFormProps {
  sinceMillis?: number;
  untilMillis?: number;
  closeMenu: () => void;
}

function TimeRangeForm({ sinceMillis, untilMillis, closeMenu }: TimeRangeFormProps) {
  const [isRangeInvalid, setIsRangeInvalid] = useState(false);
  const zoneLabel = isUtc.value ? "UTC" : "local time";
  const applyRange = ({ since, until }: TimeRange) => {
    if (since && until && parseTimeBound(until) <= parseTimeBound(since)) {
      setIsRangeInvalid(true);
      return;
    }
    closeMenu();
    navigateTo(buildFilterChanges({ since, until }));
  };
  const handleSubmit = (getField: (name: string) => string) => {
    applyRange({
      since: parseBoundInput("since", getField("since")),
      until: parseBoundInput("until", getField("until")),
    });
  };
  // The menu stays open, because a date that is being typed can be valid before it is complete.
  const applyDay = ({ value, validity }: HTMLInputElement) => {
    // Use noon, because a daylight saving transition can skip midnight.
    if (value && validity.valid)
      navigateTo(buildFilterChanges(getDayRange(fromLocalDateTime(`${value}T12:00`))));
  };
  const renderInput = (label: string, name: string, boundMillis?: number) => (
    <label>
      {label} ({zoneLabel})
      <input
        key={boundMillis}
        type="datetime-local"
        name={name}
        step={1}
        max={MAX_INPUT_DATE_TIME}
        defaultValue={boundMillis === undefined ? "" : toLocalDateTime(boundMillis)}
      />
    </label>
  );
  return (
    <>
      <ul class="option-list two-columns">
        {RANGE_PRESETS.map(([label, getRange]) => (
          <li key={label}>
            <button type="button" onClick={() => applyRange(getRange())}>
              {label}
            </button>
          </li>
        ))}
      </ul>
      <LocalForm class="stacked-form" onSubmit={closeMenu}>
        <label>
          Day ({zoneLabel})
          <input
            type="date"
            min={MIN_INPUT_DATE}
            max={MAX_INPUT_DATE}
            onChange={({ currentTarget }) => applyDay(currentTarget)}
          />
        </label>
      </LocalForm>
      <LocalForm class="stacked-form" onSubmit={handleSubmit}>
        {renderInput("From", "since", sinceMillis)}
        {renderInput("To", "until", untilMillis)}
        {isRangeInvalid && (
          <p class="error-text" role="alert">
            Choose an end that is after the start.
          </p>
        )}
        <button type="submit" class="button primary">
          Set range
        </button>
      </LocalForm>
    </>
  );
}
