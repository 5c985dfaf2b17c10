// The header of a log page: its title, the state of live updates, and the time zone selector.

import { ArrowLeft } from "lucide-preact";
import { useMemo } from "preact/hooks";
import { retryErrors } from "../api/client";
import { findLatestName, parseReferenceKey } from "../lib/references";
import { escapeInvisible } from "../lib/text";
import type { LiveUpdater } from "../state/live-updater";
import { permissions } from "../state/token";
import { ACTIVITY_VIEW, isAllAccountsView, isUtc, navigateTo } from "../state/view";
import { isStackLagging } from "./connection-banner";
import { UntrustedText } from "./controls";
import { useDocumentTitle } from "./hooks";
import { ViewLink } from "./links";

export function ActivityHeader({ updater }: { updater: LiveUpdater }) {
  const accountName = isAllAccountsView.value
    ? "all accounts"
    : escapeInvisible(updater.entryList.query.account);
  useDocumentTitle(`Activity of ${accountName}`);
  return (
    <div class="page-header">
      <h1 tabIndex={-1}>Activity</h1>
      <LiveIndicator updater={updater} />
      <TimeZoneSelector />
    </div>
  );
}

export function TimelineHeader({ updater, timeline }: { updater: LiveUpdater; timeline: string }) {
  const rows = updater.entryList.rows.value;
  const latestName = useMemo(() => findLatestName(rows, timeline), [rows, timeline]);
  const { type, id } = parseReferenceKey(timeline);
  // The title omits the name, because the browser's history would retain it after a redaction.
  useDocumentTitle(escapeInvisible(`${type} ${id}`));
  return (
    <>
      <div class="page-header breadcrumbs">
        {!permissions.value?.timeline && (
          <ViewLink to={ACTIVITY_VIEW} class="back-link">
            <ArrowLeft />
            Activity
          </ViewLink>
        )}
        <span class="reference-key">
          <UntrustedText>{type}</UntrustedText> <UntrustedText>{id}</UntrustedText>
        </span>
        <LiveIndicator updater={updater} />
        <TimeZoneSelector />
      </div>
      <h1 class="subject-title" tabIndex={-1} data-entry={latestName?.entryKey}>
        <UntrustedText>{latestName?.name ?? id}</UntrustedText>
      </h1>
    </>
  );
}

function LiveIndicator({ updater }: { updater: LiveUpdater }) {
  const state = getLiveState(updater);
  return <span class={`live-indicator ${state === "Live" ? "green" : "amber"}`}>{state}</span>;
}

function getLiveState(updater: LiveUpdater) {
  if (updater.error.value || updater.entryList.error.value) return "Stopped";
  if (retryErrors.value.length > 0) return "Reconnecting";
  if (isStackLagging()) return "Behind";
  return "Live";
}

export function TimeZoneSelector() {
  const renderOption = (label: string, selectsUtc: boolean, title?: string) => (
    <button
      type="button"
      title={title}
      aria-pressed={isUtc.value === selectsUtc}
      onClick={() => navigateTo({ isUtc: selectsUtc })}
    >
      {label}
    </button>
  );
  return (
    <fieldset class="segmented-control" aria-label="Time zone">
      {renderOption("Local", false, "This device's time zone")}
      {renderOption("UTC", true)}
    </fieldset>
  );
}
