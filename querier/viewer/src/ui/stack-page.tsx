// The page for an admin token: the stack's state, partitions, gaps and rejects.

import { OctagonAlert, TriangleAlert } from "lucide-preact";
import { useState } from "preact/hooks";
import { fetchJson } from "../api/client";
import type { Gap, PartitionStatus, StackStatus } from "../api/types";
import { formatNumber, formatSentence } from "../lib/text";
import { formatDuration, formatShortTimestamp } from "../lib/time";
import { ALL_ACCOUNTS } from "../state/token";
import { MetricTile, UntrustedText } from "./controls";
import { DataTable } from "./data-table";
import { useDocumentTitle, usePolling } from "./hooks";
import { TimeZoneSelector } from "./page-header";
import { LoadingSkeleton, StatusMessage } from "./placeholders";
import { RejectList } from "./reject-list";

/** The keys are the values of `StackStatus.state`, and `unknown` for a status that cannot be refreshed. */
const STATE_STYLES: Record<string, [label: string, colorClass: string]> = {
  starting: ["Starting", "amber"],
  catching_up: ["Catching up", "amber"],
  running: ["Running", "green"],
  halted: ["Halted", "red"],
  unknown: ["Unknown", "grey"],
};

/** Rounds `lagSeconds` to the nearest 100 ms. */
const formatLag = (lagSeconds: number) => formatDuration(Math.round(lagSeconds * 10) * 100);
const formatPartitionName = ({ topic, partition }: PartitionStatus) => `${topic}:${partition}`;
const formatEnumValue = (value: string) => value.replaceAll("_", " ");

/** `to_offset` is exclusive, and the displayed range is inclusive. */
function formatGapOffsets({ from_offset, to_offset }: Gap): string {
  if (to_offset === null) return `${formatNumber(from_offset)} onwards`;
  return `${formatNumber(from_offset)} to ${formatNumber(to_offset - 1)}`;
}

export function StackPage({ account }: { account: string }) {
  const [isRetrying, setIsRetrying] = useState(false);
  const fetchStatus = async (abortSignal: AbortSignal) => {
    const status = await fetchJson<StackStatus>("v1/status", abortSignal, () => setIsRetrying(true));
    setIsRetrying(false);
    return { ...status, fetchedMillis: Date.now() };
  };
  const { value: status, error } = usePolling(fetchStatus, { intervalSeconds: 3 }, []);
  const isStale = isRetrying || error !== undefined;
  useDocumentTitle("Stack");
  return (
    <div class="page">
      <div class="page-header">
        <h1 tabIndex={-1}>
          Stack{" "}
          {status && (
            <span class="muted">
              <UntrustedText>{status.stack}</UntrustedText>
            </span>
          )}
        </h1>
        <TimeZoneSelector />
      </div>
      {error && (
        <StatusMessage kind="error" title="The status cannot be read">
          <p>
            <UntrustedText>{formatSentence(error.message)}</UntrustedText> Reload the page, or sign in with
            another token.
          </p>
        </StatusMessage>
      )}
      {status && isStale && (
        <p class="alert amber">
          <TriangleAlert />
          The status cannot be refreshed. The partitions and gaps are as of{" "}
          {formatShortTimestamp(status.fetchedMillis)}.
        </p>
      )}
      {status && <StackStatusSections status={status} isStale={isStale} />}
      {!status && !error && <LoadingSkeleton />}
      <h2>
        Rejects of {account === ALL_ACCOUNTS ? "all accounts" : <UntrustedText>{account}</UntrustedText>}
      </h2>
      <RejectList account={account} />
    </div>
  );
}

/** If `isStale`, the latest request failed, so nothing is shown as healthy. */
function StackStatusSections({ status, isStale }: { status: StackStatus; isStale: boolean }) {
  const { partitions } = status;
  const state = isStale ? "unknown" : status.state;
  const [stateLabel, colorClass] = STATE_STYLES[state] ?? [formatEnumValue(state), "grey"];
  const renderMetric = (metricText: string) => (isStale ? <span class="muted">Unknown</span> : metricText);
  const totalLagRecords = partitions.reduce((sum, partition) => sum + partition.lag_records, 0);
  const gaps = partitions.flatMap((partition) => partition.gaps.map((gap) => ({ ...gap, partition })));
  return (
    <>
      <dl class="tiles card">
        <MetricTile label="State">
          <span class={`status-indicator ${colorClass}`}>{stateLabel}</span>
        </MetricTile>
        <MetricTile label="Lag">{renderMetric(formatLag(status.lag_seconds))}</MetricTile>
        <MetricTile label="Records behind">{renderMetric(formatNumber(totalLagRecords))}</MetricTile>
        <MetricTile label="Partitions">{renderMetric(formatNumber(partitions.length))}</MetricTile>
      </dl>
      {partitions.map(
        (partition) =>
          partition.halted && (
            <p class="alert red" key={formatPartitionName(partition)}>
              <OctagonAlert />
              <span>
                <strong>
                  <UntrustedText>{formatPartitionName(partition)}</UntrustedText> has halted.
                </strong>{" "}
                <UntrustedText>{formatSentence(partition.halted.detail)}</UntrustedText>
              </span>
            </p>
          ),
      )}
      <h2>Partitions</h2>
      <DataTable
        label="Partitions"
        emptyMessage="No creator has reported yet. Start one for this stack."
        rows={partitions}
        columns={{
          Partition: (partition) => <PartitionName partition={partition} />,
          State: (partition) => <PartitionStateBadge partition={partition} isStale={isStale} />,
          Owner: ({ owner }) =>
            owner ? <UntrustedText>{owner}</UntrustedText> : <span class="muted">none</span>,
          "Next offset": (partition) => formatNumber(partition.next_offset),
          "Records behind": (partition) => formatNumber(partition.lag_records),
          Lag: (partition) => formatLag(partition.lag_seconds),
        }}
        numericColumnCount={3}
      />
      <h2>Gaps</h2>
      <DataTable
        label="Gaps"
        emptyMessage="None. This stack has not skipped any part of the log."
        rows={gaps}
        columns={{
          Partition: (gap) => <PartitionName partition={gap.partition} />,
          Offsets: formatGapOffsets,
          Accepted: (gap) => formatShortTimestamp(gap.accepted_at),
          By: (gap) => <UntrustedText>{gap.accepted_by}</UntrustedText>,
          Reason: (gap) => <UntrustedText>{gap.reason}</UntrustedText>,
        }}
      />
    </>
  );
}

function PartitionName({ partition }: { partition: PartitionStatus }) {
  return (
    <code>
      <UntrustedText>{formatPartitionName(partition)}</UntrustedText>
    </code>
  );
}

function PartitionStateBadge({ partition, isStale }: { partition: PartitionStatus; isStale: boolean }) {
  if (partition.halted)
    return <span class="badge red">Halted: {formatEnumValue(partition.halted.cause)}</span>;
  if (partition.current && isStale) return <span class="badge grey">Unknown</span>;
  if (partition.current && !partition.owner) return <span class="badge amber">No creator</span>;
  if (partition.current) return <span class="badge green">Current</span>;
  return <span class="badge grey">Former topic</span>;
}
