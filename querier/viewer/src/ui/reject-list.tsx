// The table of rejects: records that did not become entries. It polls, so that a purge also clears the page.

import type { RejectPage } from "../api/types";
import { formatShortTimestamp } from "../lib/time";
import { UntrustedText } from "./controls";
import { DataTable } from "./data-table";
import { PagedList } from "./paged-list";
import { RejectDetail } from "./reject-detail";

const REJECT_PAGE_SIZE = 20;

export function RejectList({ account }: { account: string }) {
  return (
    <PagedList<RejectPage>
      account={account}
      path="rejects"
      params={[["limit", String(REJECT_PAGE_SIZE)]]}
      renderPage={(page) => <RejectTable page={page} />}
    />
  );
}

function RejectTable({ page }: { page: RejectPage }) {
  return (
    <DataTable
      label="Rejects"
      emptyMessage="None. Records that break a rule, or reuse an ID, will be listed here."
      rows={page.rejects}
      getRowKey={(reject) => reject.position}
      columns={{
        Received: (reject) => formatShortTimestamp(reject.received_at),
        Account: (reject) =>
          reject.account ? (
            <UntrustedText>{reject.account}</UntrustedText>
          ) : (
            <span class="muted">unknown</span>
          ),
        Reason: (reject) => <span class="badge amber">{reject.reason}</span>,
        "ID and position": ({ id, position }) => (
          <>
            <p>
              {id ? (
                <code>
                  <UntrustedText>{id}</UntrustedText>
                </code>
              ) : (
                <span class="muted">no ID</span>
              )}
            </p>
            <code class="muted">
              <UntrustedText>{position}</UntrustedText>
            </code>
          </>
        ),
        Detail: (reject) => <RejectDetail reject={reject} />,
      }}
    />
  );
}
