// The selected entry: a side panel on a wide screen, and a modal dialog on a narrow one.

import { EyeOff, X } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import type { Entry, Reference } from "../api/types";
import { JsonNode } from "../lib/json-node";
import { formatReferenceKey, getDisplayName } from "../lib/references";
import { formatSentence } from "../lib/text";
import { formatFullTimestamp } from "../lib/time";
import type { SelectedEntry } from "../state/entry-selection";
import { buildFilterChanges, isAllAccountsView, navigateTo } from "../state/view";
import { CopyButton, UntrustedText } from "./controls";
import { EntryDetails } from "./entry-details";
import { EntryIcon } from "./entry-icon";
import { EntryProofSection } from "./entry-proof";
import { useMediaQuery } from "./hooks";
import { AccountLink, ActorLink, CorrelationLink, TimelineLink, ViewLink } from "./links";
import { LoadingSkeleton, StatusMessage } from "./placeholders";
import { FilterableValue } from "./value-actions";

const OUTCOME_COLORS: Record<string, string> = { success: "green", failure: "red" };

const closePanel = () => navigateTo({ selectedEntryKey: null });

export function EntryPanel({ selectedEntry }: { selectedEntry: SelectedEntry }) {
  const { key: entryKey, entry, json, error } = selectedEntry;
  const dialogRef = useRef<HTMLDialogElement | null>(null);
  const isSidePanel = useMediaQuery("(min-width: 1100px)");
  const latestKeyRef = useRef(entryKey);
  latestKeyRef.current = entryKey;
  useLayoutEffect(() => {
    const dialog = dialogRef.current;
    const handleKeyDown = ({ key }: KeyboardEvent) => {
      if (key === "Escape" && !document.querySelector(":popover-open")) closePanel();
    };
    if (isSidePanel) dialog?.show();
    else dialog?.showModal();
    addEventListener("keydown", handleKeyDown);
    return () => {
      removeEventListener("keydown", handleKeyDown);
      dialog?.close();
      const rowLinkSelector = `li[data-entry="${CSS.escape(latestKeyRef.current)}"] .time-link`;
      document.querySelector<HTMLElement>(rowLinkSelector)?.focus({ preventScroll: true });
    };
  }, [isSidePanel]);

  const jsonRoot = useMemo(() => (json ? JsonNode.parseDocument(json) : undefined), [json]);
  return (
    <dialog
      class="panel"
      ref={dialogRef}
      aria-label="Entry"
      data-entry={entry && entryKey}
      onCancel={closePanel}
    >
      <div class="panel-header">
        {entry && <EntryIcon entry={entry} />}
        <h2 class="flex-fill">{entry ? <UntrustedText>{entry.type}</UntrustedText> : "Entry"}</h2>
        <button type="button" class="button icon borderless" title="Close" onClick={closePanel}>
          <X />
        </button>
      </div>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: keyboard scrolling requires a focusable element. */}
      <div class="panel-body" key={entryKey} tabIndex={0}>
        {entry && <EntryProperties entry={entry} />}
        {entry && json && <EntryProofSection entry={entry} json={json} />}
        {jsonRoot && <EntryJsonSections jsonRoot={jsonRoot} />}
        {!entry && !error && <LoadingSkeleton />}
        {error && (
          <StatusMessage kind="error" title="This entry cannot be shown">
            <p>
              {error.status === 404 ? (
                "It has been erased, this token may not read it, or it has not reached this region yet. Close this panel to return to the list."
              ) : (
                <UntrustedText>{formatSentence(error.message)}</UntrustedText>
              )}
            </p>
          </StatusMessage>
        )}
      </div>
    </dialog>
  );
}

/** Renders a label and its value, or nothing if the value is empty. */
function PropertyRow({ label, children }: { label: string; children: ComponentChildren }) {
  if (!children) return null;
  return (
    <div>
      <dt>{label}</dt>
      <dd>{children}</dd>
    </div>
  );
}

const renderText = (value?: string) => value && <UntrustedText>{value}</UntrustedText>;
const renderCode = (value?: string) => value && <code>{renderText(value)}</code>;
const renderCodeValue = (field: string, value?: string) => renderFieldValue(field, value, renderCode(value));

/** Renders `content` with the buttons that include or exclude `value`, or nothing if `value` is empty. */
function renderFieldValue(field: string, value?: string, content: ComponentChildren = renderText(value)) {
  return (
    value && (
      <FilterableValue field={field} value={value}>
        {content}
      </FilterableValue>
    )
  );
}

/** Names are not unique, so the reference's type and ID are always shown too. */
function renderReference(field: string, account: string, reference?: Reference) {
  if (!reference) return null;
  const ReferenceLink = field === "actor" ? ActorLink : TimelineLink;
  const hasName = getDisplayName(reference) !== reference.id;
  return (
    <FilterableValue field={field} value={formatReferenceKey(reference)}>
      <ReferenceLink reference={reference} account={account} />{" "}
      <span class="muted">
        {renderText(reference.type)} {hasName && renderText(reference.id)}
      </span>
    </FilterableValue>
  );
}

/** Renders the entry's standard fields, and a banner if the entry is redacted. */
function EntryProperties({ entry }: { entry: Entry }) {
  const { account, actor, subject, impersonator, related = [], context, outcome, correlation_id } = entry;
  const typeLink = (
    <ViewLink to={buildFilterChanges({ type: entry.type })} title="Only entries of this type">
      {renderText(entry.type)}
    </ViewLink>
  );
  const outcomeBadge = outcome && <span class={`badge ${OUTCOME_COLORS[outcome] ?? "grey"}`}>{outcome}</span>;
  const correlationLink = correlation_id && <CorrelationLink correlationId={correlation_id} />;
  return (
    <>
      {entry.redacted && (
        <p class="alert grey">
          <EyeOff />
          This entry has been redacted. The erased content is permanently lost, and only what is below
          remains.
        </p>
      )}
      {entry.summary && <div class="panel-summary">{renderFieldValue("summary", entry.summary)}</div>}
      <dl class="property-list">
        <PropertyRow label="Account">
          {isAllAccountsView.value && <AccountLink account={account} />}
        </PropertyRow>
        <PropertyRow label="Time">{formatFullTimestamp(entry.created_at)}</PropertyRow>
        <PropertyRow label="Type">{renderFieldValue("type", entry.type, typeLink)}</PropertyRow>
        <PropertyRow label="Outcome">{renderFieldValue("outcome", outcome, outcomeBadge)}</PropertyRow>
        <PropertyRow label="Actor">{renderReference("actor", account, actor)}</PropertyRow>
        <PropertyRow label="Impersonator">
          {renderReference("impersonator", account, impersonator)}
        </PropertyRow>
        <PropertyRow label="Subject">{renderReference("subject", account, subject)}</PropertyRow>
        <PropertyRow label="Related">
          {related.length > 0 && related.map((reference) => renderReference("related", account, reference))}
        </PropertyRow>
        <PropertyRow label="Correlation ID">
          {renderFieldValue("correlation_id", correlation_id, correlationLink)}
        </PropertyRow>
        <PropertyRow label="IP address">{renderFieldValue("ip", context?.ip)}</PropertyRow>
        <PropertyRow label="User agent">{renderFieldValue("user_agent", context?.user_agent)}</PropertyRow>
        <PropertyRow label="Source">{renderFieldValue("source", entry.source)}</PropertyRow>
        <PropertyRow label="Source ID">{renderCodeValue("source_id", entry.source_id)}</PropertyRow>
        <PropertyRow label="ID">{renderCodeValue("id", entry.id)}</PropertyRow>
        <PropertyRow label="Position">{renderCode(entry.position)}</PropertyRow>
        <PropertyRow label="Received">
          {entry.received_at && formatFullTimestamp(entry.received_at)}
        </PropertyRow>
      </dl>
    </>
  );
}

/** Renders the sections that need the entry's exact JSON: its `details`, and the entire document. */
function EntryJsonSections({ jsonRoot }: { jsonRoot: JsonNode }) {
  const details = useMemo(() => jsonRoot.getMember("details"), [jsonRoot]);
  const prettyJson = useMemo(() => jsonRoot.toPrettyString(), [jsonRoot]);
  return (
    <>
      {details && <EntryDetails details={details} />}
      <div class="section-header">
        <h3>JSON</h3>
        <CopyButton text={prettyJson} label="Copy JSON" />
      </div>
      <pre>{prettyJson}</pre>
    </>
  );
}
