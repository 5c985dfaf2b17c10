// Links between the viewer's views.

import { Calendar } from "lucide-preact";
import type { AnchorHTMLAttributes } from "preact";
import type { Reference } from "../api/types";
import { formatReferenceKey, getDisplayName } from "../lib/references";
import { escapeInvisible } from "../lib/text";
import { formatLongDate, getDayRange } from "../lib/time";
import { ALL_ACCOUNTS, permissions } from "../state/token";
import { ACTIVITY_VIEW, buildFilterChanges, buildViewUrl, navigateTo, type ViewState } from "../state/view";
import { UntrustedText } from "./controls";

type ViewLinkProps = { to: Partial<ViewState>; class?: string } & Pick<
  AnchorHTMLAttributes,
  "children" | "title" | "aria-label" | "aria-current" | "tabIndex"
>;

/** Applies the view changes `to` without a page load. The browser handles a click with a modifier key. */
export function ViewLink({ to, ...attributes }: ViewLinkProps) {
  const handleClick = (event: MouseEvent) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    navigateTo(to);
  };
  return <a href={buildViewUrl(to)} onClick={handleClick} {...attributes} />;
}

interface ReferenceLinkProps {
  reference: Reference;
  /** The account of the entry that has `reference`. In another account, the same key is a different object. */
  account: string;
  class?: string;
}

/** Narrows the view of all accounts to `account`, and keeps the filters. */
export function AccountLink({ account, class: className }: { account: string; class?: string }) {
  if (account === ALL_ACCOUNTS) return <span class={className}>All accounts</span>;
  return (
    <ViewLink
      to={{ account, selectedEntryKey: null }}
      class={className}
      title={`Only account ${escapeInvisible(account)}`}
    >
      <UntrustedText>{account}</UntrustedText>
    </ViewLink>
  );
}

/** Links to the timeline of `reference`. Renders plain text if the token is restricted to one timeline. */
export function TimelineLink({ reference, account, class: className = "" }: ReferenceLinkProps) {
  const referenceKey = formatReferenceKey(reference);
  const label = <UntrustedText>{getDisplayName(reference)}</UntrustedText>;
  const attributes = { class: `reference ${className}`, title: escapeInvisible(referenceKey) };
  if (permissions.value?.timeline) return <span {...attributes}>{label}</span>;
  return (
    <ViewLink to={{ ...ACTIVITY_VIEW, account, timeline: referenceKey }} {...attributes}>
      {label}
    </ViewLink>
  );
}

/**
 * Sets the time range to the day of `timestamp`, and keeps the other filters.
 * It is not a tab stop, so that Tab goes from row to row. The range menu selects a day by keyboard.
 */
export function DayLink({ timestamp }: { timestamp: string }) {
  return (
    <ViewLink to={buildFilterChanges(getDayRange(timestamp))} title="Only this day" tabIndex={-1}>
      {formatLongDate(timestamp)}
      <Calendar />
    </ViewLink>
  );
}

/** Links to all entries whose actor is `reference`. */
export function ActorLink({ reference, account }: ReferenceLinkProps) {
  const referenceKey = formatReferenceKey(reference);
  return (
    <ViewLink
      to={{ ...ACTIVITY_VIEW, account, filters: [["actor", referenceKey]] }}
      class="reference actor"
      title={escapeInvisible(referenceKey)}
    >
      <UntrustedText>{getDisplayName(reference)}</UntrustedText>
    </ViewLink>
  );
}

/** Links to all entries that have `correlationId`, oldest first. */
export function CorrelationLink({
  correlationId,
  class: className = "",
}: {
  correlationId: string;
  class?: string;
}) {
  const viewChanges: Partial<ViewState> = {
    ...ACTIVITY_VIEW,
    filters: [["correlation_id", correlationId]],
    order: "asc",
  };
  return (
    <ViewLink to={viewChanges} class={`reference ${className}`} title="Everything with this correlation ID">
      <UntrustedText>{correlationId}</UntrustedText>
    </ViewLink>
  );
}
