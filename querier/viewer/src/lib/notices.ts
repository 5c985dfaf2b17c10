// Describes notices: the entries that record an erasure, a legal hold or a retention rule.

import type { Entry, NoticeDetails } from "../api/types";
import { formatShortTimestamp } from "./time";

const PERIOD_UNITS: Record<string, string> = {
  y: "year",
  mo: "month",
  w: "week",
  d: "day",
  h: "hour",
  m: "minute",
  min: "minute",
  s: "second",
};

/** Expands the units of `period`: `1y6mo` becomes `1 year 6 months`. */
export function formatPeriod(period: string): string {
  const expandUnit = (periodPart: string, count: string, unit: string) =>
    PERIOD_UNITS[unit] ? ` ${count} ${PERIOD_UNITS[unit]}${count === "1" ? "" : "s"}` : periodPart;
  return period.replace(/\s*(\d+)([a-z]+)/g, expandUnit).trim();
}

/** Describes the entries that a hold covers. `until` is exclusive. */
export function formatHoldRange({ since, until }: { since?: string | null; until?: string | null }): string {
  if (since && until) return `entries from ${formatShortTimestamp(since)} to ${formatShortTimestamp(until)}`;
  if (since) return `entries since ${formatShortTimestamp(since)}`;
  return until ? `entries before ${formatShortTimestamp(until)}` : "all entries";
}

/** Returns the members of a notice's `details` that `describeNotice` needs. The others can be large. */
export function selectDescribedDetails({ type, details }: Entry): NoticeDetails | undefined {
  if (!type.startsWith("annal.") || !details) return undefined;
  const { before, directive } = details as NoticeDetails;
  return before || directive ? { before, directive } : undefined;
}

/** Returns what `entry` requested, or undefined if it is no notice. A legal hold may have deferred an erasure. */
export function describeNotice(entry: Entry): string | undefined {
  const { before, directive } = selectDescribedDetails(entry) ?? {};
  switch (entry.type) {
    case "annal.redaction":
      return "Redaction of entries";
    case "annal.value_redaction":
      return "Redaction of a value";
    case "annal.purge":
      return "Purge of a reject";
    case "annal.floor":
      return before && `Deletion of entries before ${formatShortTimestamp(before)}`;
    case "annal.floor_cancellation":
      return "Deletion cancelled";
    case "annal.hold":
      return `Legal hold on ${formatHoldRange(directive?.place_hold ?? {})}`;
    case "annal.hold_release":
      return "Legal hold released";
    case "annal.retention_rule":
      return directive?.set_rule
        ? `Retention set to ${formatPeriod(directive.set_rule.keep)}`
        : "Retention rule removed";
    case "annal.tick":
      return "Elapsed grace periods ended";
    default:
      return undefined;
  }
}
