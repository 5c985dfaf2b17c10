// An incident's status and response times.

import { formatDuration, formatShortTimestamp } from "../lib/time";
import type { EntryList } from "../state/entry-list";
import { fetchIncidentTimes, type IncidentTimes } from "../state/incident-times";
import { MetricTile } from "./controls";
import { usePolling } from "./hooks";

function getIncidentStatus(times: IncidentTimes): [label: string, colorClass: string] {
  if (times.resolvedMillis) return ["Resolved", "green"];
  if (times.acknowledgedMillis) return ["Acknowledged", "amber"];
  return ["Open", "red"];
}

/** Renders the metric tiles of `timeline`, or nothing if its subject is not an incident. */
export function IncidentMetrics({ entryList, timeline }: { entryList: EntryList; timeline: string }) {
  const { account, filters } = entryList.query;
  // With filters besides `timeline`, the list's revision misses the entries that they exclude.
  const hasOtherFilters = filters.length > 1;
  const pollingOptions = hasOtherFilters
    ? { intervalSeconds: 10 }
    : { intervalSeconds: 1, getRevision: () => entryList.revision.peek() };
  const { value: times } = usePolling(
    (abortSignal) => fetchIncidentTimes(account, timeline, abortSignal),
    pollingOptions,
    [entryList],
  );
  if (times === undefined && timeline.startsWith("incident:")) return <div class="tiles card pending" />;
  if (!times) return null;

  const { triggeredMillis, acknowledgedMillis, resolvedMillis } = times;
  const [statusLabel, colorClass] = getIncidentStatus(times);
  const triggeredMinuteMillis = triggeredMillis - (triggeredMillis % 60_000);
  const renderTimeSinceTrigger = (milestoneMillis?: number) => {
    if (milestoneMillis) return formatDuration(milestoneMillis - triggeredMillis);
    return <span class="muted">{resolvedMillis ? "Never" : "Not yet"}</span>;
  };
  return (
    <dl class="tiles card">
      <MetricTile label="Status">
        <span class={`status-indicator ${colorClass}`}>{statusLabel}</span>
      </MetricTile>
      <MetricTile label={times.isReopened ? "Reopened" : "Triggered"}>
        {formatShortTimestamp(triggeredMinuteMillis)}
      </MetricTile>
      <MetricTile label="Time to acknowledge">{renderTimeSinceTrigger(acknowledgedMillis)}</MetricTile>
      <MetricTile label="Time to resolve">{renderTimeSinceTrigger(resolvedMillis)}</MetricTile>
    </dl>
  );
}
