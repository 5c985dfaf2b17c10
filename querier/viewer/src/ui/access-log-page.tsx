// The page on which an admin sees who read or exported an account's entries.

import { Search, TriangleAlert } from "lucide-preact";
import { useState } from "preact/hooks";
import { fetchJson, type QueryParams } from "../api/client";
import type { AccessDetails, Entry, EntryPage, StackStatus } from "../api/types";
import { escapeInvisible, formatCount, formatNumber } from "../lib/text";
import { formatShortTimestamp } from "../lib/time";
import { ACCESS_RECORD_TYPE } from "../state/access-records";
import { getEntryKey } from "../state/entry-key";
import { ALL_ACCOUNTS } from "../state/token";
import { ACTIVITY_VIEW } from "../state/view";
import { UntrustedText } from "./controls";
import { DataTable } from "./data-table";
import { useDocumentTitle, usePolling } from "./hooks";
import { AccountLink, ViewLink } from "./links";
import { TimeZoneSelector } from "./page-header";
import { PagedList } from "./paged-list";

const PAGE_SIZE = 50;
const EXPORT_COLORS: Record<string, string> = { started: "amber", aborted: "red", failed: "red" };
const WARNINGS_BY_STATE: Record<string, string> = {
  disabled: "This server records no reads or exports. Ask its operator to enable the access log.",
  failing: "This server cannot store its access records at the moment, so recent reads are missing.",
};

const getDetails = (record: Entry) => (record.details ?? {}) as AccessDetails;

export function AccessLogPage({ account }: { account: string }) {
  const [showsOnlyExports, setShowsOnlyExports] = useState(false);
  const filters: QueryParams = [["type", ACCESS_RECORD_TYPE]];
  if (showsOnlyExports) filters.push(["q", "details.action:export"]);
  useDocumentTitle("Access log");
  const renderOption = (label: string, selectsExports: boolean) => (
    <button
      type="button"
      aria-pressed={showsOnlyExports === selectsExports}
      onClick={() => setShowsOnlyExports(selectsExports)}
    >
      {label}
    </button>
  );
  return (
    <div class="page">
      <div class="page-header">
        <h1 tabIndex={-1}>Access log</h1>
        <TimeZoneSelector />
      </div>
      <RecordingWarning />
      <div class="table-toolbar">
        <fieldset class="segmented-control" aria-label="Records">
          {renderOption("All", false)}
          {renderOption("Exports", true)}
        </fieldset>
        <span class="muted flex-fill">
          Exports appear when they end. Other reads are summed every few minutes.
        </span>
        <ViewLink class="button" to={{ ...ACTIVITY_VIEW, filters }}>
          <Search />
          Search or export
        </ViewLink>
      </div>
      <PagedList<EntryPage>
        key={showsOnlyExports}
        account={account}
        path="entries"
        params={[...filters, ["limit", String(PAGE_SIZE)]]}
        renderPage={(page) => (
          <RecordTable page={page} showsAccount={account === ALL_ACCOUNTS} filters={filters} />
        )}
      />
    </div>
  );
}

/** An empty table must not suggest that nobody has read the account while nothing is recorded. */
function RecordingWarning() {
  const fetchStatus = (abortSignal: AbortSignal) => fetchJson<StackStatus>("v1/status", abortSignal);
  const accessLog = usePolling(fetchStatus, { intervalSeconds: 15 }, []).value?.access_log;
  if (!accessLog) return null;
  const lossWarning = `This server has lost ${formatCount(accessLog.dropped_records, "access record", "access records")}.`;
  const warning =
    WARNINGS_BY_STATE[accessLog.state] ?? (accessLog.dropped_records > 0 ? lossWarning : undefined);
  if (!warning) return null;
  return (
    <p class="alert amber" role="status">
      <TriangleAlert />
      {warning}
    </p>
  );
}

interface RecordTableProps {
  page: EntryPage;
  showsAccount: boolean;
  /** The filters of the activity view in which a record's link opens it. */
  filters: QueryParams;
}

function RecordTable({ page, showsAccount, filters }: RecordTableProps) {
  return (
    <DataTable
      label="Access log"
      emptyMessage={
        page.next_cursor ? "None on this page. There may be older records." : "Nothing has been recorded."
      }
      rows={page.entries}
      getRowKey={getEntryKey}
      columns={{
        Time: (record) => (
          <ViewLink
            to={{ ...ACTIVITY_VIEW, filters, selectedEntryKey: getEntryKey(record) }}
            title={record.created_at}
          >
            {formatShortTimestamp(record.created_at)}
          </ViewLink>
        ),
        ...(showsAccount && { Account: (record: Entry) => <AccountLink account={record.account} /> }),
        Reader: ({ actor }) => actor && <UntrustedText>{actor.id}</UntrustedText>,
        Address: ({ context }) => (
          <code title={context?.user_agent && escapeInvisible(context.user_agent)}>
            <UntrustedText>{context?.ip ?? ""}</UntrustedText>
          </code>
        ),
        Action: (record) => <RecordAction record={record} />,
        Routes: (record) => <UntrustedText>{formatRoutes(getDetails(record))}</UntrustedText>,
        Filters: (record) => <UntrustedText>{formatList(getDetails(record).filters, String)}</UntrustedText>,
      }}
    />
  );
}

/** A record that was written directly to the log may have any `details`, so `items` may not be an array. */
function formatList<Item>(items: Item[] | undefined, formatItem: (item: Item) => string): string {
  return Array.isArray(items) ? items.map(formatItem).join(", ") : "";
}

function formatRoutes({ routes }: AccessDetails): string {
  return formatList(routes, (routeCount) => {
    const routeName = String(routeCount?.route).replace("/v1/accounts/{account}/", "");
    return routeCount?.requests > 1 ? `${routeName} ×${formatNumber(routeCount.requests)}` : routeName;
  });
}

function RecordAction({ record }: { record: Entry }) {
  const { action, state = "", format, entries, requests, denied = 0, all_accounts } = getDetails(record);
  if (action === "export") {
    const facts = [
      entries !== undefined && formatCount(entries, "entry", "entries"),
      String(format).toUpperCase(),
      all_accounts && "across all accounts",
    ];
    return (
      <>
        <span class={`badge ${EXPORT_COLORS[state] ?? "blue"}`}>
          <UntrustedText>{state === "completed" ? "Export" : `Export ${state}`}</UntrustedText>
        </span>{" "}
        <UntrustedText>{facts.filter(Boolean).join(", ")}</UntrustedText>
      </>
    );
  }
  if (requests === undefined) return <span class="redacted">Redacted</span>;
  return (
    <>
      {formatCount(requests, "read", "reads")}{" "}
      {denied > 0 && <span class="badge red">{formatNumber(denied)} denied</span>}
    </>
  );
}
