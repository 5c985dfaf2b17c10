// The page on which an admin sees an account's retention rules, legal holds and unfinished erasures.

import { buildAccountUrl, fetchJson } from "../api/client";
import type { PendingFloor, RecordOrigin, RetentionReport } from "../api/types";
import { formatHoldRange, formatPeriod } from "../lib/notices";
import { formatCount, formatNumber, formatSentence } from "../lib/text";
import { formatShortTimestamp } from "../lib/time";
import { ALL_ACCOUNTS } from "../state/token";
import { CopyButton, MetricTile, UntrustedText } from "./controls";
import { DataTable } from "./data-table";
import { useDocumentTitle, usePolling } from "./hooks";
import { TimeZoneSelector } from "./page-header";
import { RequestError } from "./paged-list";
import { LoadingSkeleton } from "./placeholders";

const ERASURE_LABELS: Record<string, string> = {
  "annal.redaction": "Redaction",
  "annal.value_redaction": "Redaction of a value",
  "annal.purge": "Purge of a reject",
};

const ACCOUNT_COLUMN = {
  Account: ({ account }: RecordOrigin) =>
    account === ALL_ACCOUNTS ? "All accounts" : <UntrustedText>{account}</UntrustedText>,
};
/** The columns that every table ends with. Commands take the ID to release a hold or to cancel a floor. */
const ORIGIN_COLUMNS = {
  Reason: ({ reason }: RecordOrigin) => <UntrustedText>{reason}</UntrustedText>,
  Requested: ({ actor, received_at }: RecordOrigin) => (
    <>
      <p>{formatShortTimestamp(received_at)}</p>
      <p class="muted">
        by <UntrustedText>{actor}</UntrustedText>
      </p>
    </>
  ),
  ID: ({ id }: RecordOrigin) => (
    <span class="copyable-id">
      <code>{id}</code>
      <CopyButton text={id} label="Copy ID" />
    </span>
  ),
};

const getRowKey = ({ account, id }: RecordOrigin) => `${id}/${account}`;

export function RetentionPage({ account }: { account: string }) {
  const fetchReport = (abortSignal: AbortSignal) =>
    fetchJson<RetentionReport>(buildAccountUrl(account, "retention"), abortSignal);
  const { value: report, error } = usePolling(fetchReport, { intervalSeconds: 3 }, [account]);
  useDocumentTitle("Retention");
  return (
    <div class="page">
      <div class="page-header">
        <h1 tabIndex={-1}>Retention</h1>
        <TimeZoneSelector />
      </div>
      {error && <RequestError error={error} />}
      {report && !error && <ReportSections report={report} isAllAccounts={account === ALL_ACCOUNTS} />}
      {!report && !error && <LoadingSkeleton />}
    </div>
  );
}

function ReportSections({ report, isAllAccounts }: { report: RetentionReport; isAllAccounts: boolean }) {
  const renderTime = (time: string | null) =>
    time ? formatShortTimestamp(time) : <span class="muted">None</span>;
  return (
    <>
      <dl class="tiles card">
        <MetricTile label={isAllAccounts ? "Default retention" : "Retention"}>
          {report.keep ? formatPeriod(report.keep) : "Unlimited"}
        </MetricTile>
        <MetricTile label="Legal holds">{formatNumber(report.holds.length)}</MetricTile>
        <MetricTile label="Hidden before">{renderTime(report.hidden_before)}</MetricTile>
        <MetricTile label="Deleted before">{renderTime(report.deleted_before)}</MetricTile>
      </dl>
      <h2>Legal holds</h2>
      <DataTable
        label="Legal holds"
        emptyMessage="None. A hold defers every deletion and redaction of the entries that it covers."
        rows={report.holds}
        getRowKey={getRowKey}
        columns={{
          ...(isAllAccounts && ACCOUNT_COLUMN),
          Covers: (hold) => formatSentence(formatHoldRange(hold)).replace(/\.$/, ""),
          ...ORIGIN_COLUMNS,
        }}
      />
      <h2>Pending floors</h2>
      <DataTable
        label="Pending floors"
        emptyMessage="None. A floor hides older entries at once, and can be cancelled until it deletes them."
        rows={report.pending_floors}
        getRowKey={getRowKey}
        columns={{
          ...ACCOUNT_COLUMN,
          "Entries before": (floor) => formatShortTimestamp(floor.before),
          Deletes: (floor) => <FloorSchedule floor={floor} />,
          ...ORIGIN_COLUMNS,
        }}
      />
      {report.deferred_erasures.length > 0 && (
        <>
          <h2>Deferred erasures</h2>
          <DataTable
            label="Deferred erasures"
            emptyMessage="None."
            rows={report.deferred_erasures}
            getRowKey={getRowKey}
            columns={{
              ...(isAllAccounts && ACCOUNT_COLUMN),
              Erasure: ({ type }) => ERASURE_LABELS[type] ?? type,
              State: ({ deferred_by }) => <DeferralBadge holdIds={deferred_by} />,
              ...ORIGIN_COLUMNS,
            }}
          />
        </>
      )}
      <h2>Rules</h2>
      <DataTable
        label="Rules"
        emptyMessage="None. Entries are kept until a floor deletes them."
        rows={report.rules}
        getRowKey={getRowKey}
        columns={{
          Account: ({ account }) =>
            account === ALL_ACCOUNTS ? "Default" : <UntrustedText>{account}</UntrustedText>,
          Keeps: ({ keep }) => formatPeriod(keep),
          Reason: ORIGIN_COLUMNS.Reason,
          Requested: ORIGIN_COLUMNS.Requested,
        }}
      />
    </>
  );
}

function FloorSchedule({ floor }: { floor: PendingFloor }) {
  return (
    <>
      <p>{floor.deletes_at ? formatShortTimestamp(floor.deletes_at) : "On release"}</p>
      {floor.deferred_by.length > 0 && <DeferralBadge holdIds={floor.deferred_by} />}
    </>
  );
}

function DeferralBadge({ holdIds }: { holdIds: string[] }) {
  return (
    <span class="badge amber" title={holdIds.join(", ")}>
      Deferred by {formatCount(holdIds.length, "hold", "holds")}
    </span>
  );
}
