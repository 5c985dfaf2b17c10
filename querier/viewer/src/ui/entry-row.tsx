// One row of the entry list.

import type { Entry, Reference } from "../api/types";
import { describeNotice } from "../lib/notices";
import { formatReferenceKey } from "../lib/references";
import { escapeInvisible } from "../lib/text";
import { formatDuration, formatTimeOfDay } from "../lib/time";
import { getEntryKey } from "../state/entry-key";
import { isAllAccountsView, navigateTo, view } from "../state/view";
import { UntrustedText } from "./controls";
import { EntryIcon } from "./entry-icon";
import { AccountLink, ActorLink, CorrelationLink, TimelineLink, ViewLink } from "./links";

const MAX_RELATED_TAGS = 2;
/** Longer than a row can display. The layout of a 256 KiB summary would take an entire animation frame. */
const MAX_SUMMARY_LENGTH = 400;

interface EntryRowProps {
  entry: Entry;
  /** The preceding row of a timeline, from which the elapsed time is shown. */
  previousEntry?: Entry;
  isNewlyAdded: boolean;
}

function formatElapsedTime(previousEntry: Entry, entry: Entry): string {
  const elapsedMillis = Date.parse(entry.created_at) - Date.parse(previousEntry.created_at);
  if (elapsedMillis === 0) return "at the same time";
  return `${formatDuration(Math.abs(elapsedMillis))} ${elapsedMillis > 0 ? "later" : "earlier"}`;
}

/** Renders the entry's time, actor, type, subject, summary and related references. */
export function EntryRow({ entry, previousEntry, isNewlyAdded }: EntryRowProps) {
  const entryKey = getEntryKey(entry);
  const { account, created_at, subject, actor, impersonator, summary, correlation_id } = entry;
  const { selectedEntryKey, timeline } = view.value;
  const isOtherTimeline = (reference: Reference) => formatReferenceKey(reference) !== timeline;
  const related = (entry.related ?? []).filter(isOtherTimeline);
  const noticeDescription = describeNotice(entry);
  const timeOfDay = formatTimeOfDay(created_at);
  const rowClass = `row ${isNewlyAdded ? "newly-added" : ""} ${selectedEntryKey === entryKey ? "selected" : ""}`;
  const handleClick = ({ target }: MouseEvent) => {
    const isLinkClick = (target as Element).closest("a") !== null;
    // A click that ends a text selection does not open the entry.
    if (!isLinkClick && getSelection()?.isCollapsed) navigateTo({ selectedEntryKey: entryKey });
  };
  return (
    <>
      {previousEntry && <p class="elapsed-time">{formatElapsedTime(previousEntry, entry)}</p>}
      {/* biome-ignore lint/a11y: the time link provides the same action for keyboard users. */}
      <div class={rowClass} onClick={handleClick}>
        <ViewLink
          to={{ selectedEntryKey: entryKey }}
          class="time-link"
          title={created_at}
          aria-label={`${timeOfDay}, open ${escapeInvisible(entry.type)}`}
        >
          <time dateTime={created_at}>{timeOfDay}</time>
        </ViewLink>
        <EntryIcon entry={entry} />
        <div class="row-text">
          <p class="row-headline">
            {isAllAccountsView.value && <AccountLink account={account} class="tag account-tag" />}{" "}
            {impersonator && (
              <>
                <TimelineLink reference={impersonator} account={account} class="actor" />{" "}
                <span class="muted">as</span>{" "}
              </>
            )}
            {actor && <ActorLink reference={actor} account={account} />}{" "}
            <span class="type">
              <UntrustedText>{entry.type}</UntrustedText>
            </span>{" "}
            {subject && isOtherTimeline(subject) && (
              <TimelineLink reference={subject} account={account} class="subject" />
            )}{" "}
            {noticeDescription && <span class="muted">{noticeDescription}</span>}
            {entry.outcome === "failure" && <span class="badge red">Failed</span>}{" "}
            {entry.redacted && summary && <span class="badge grey">Value redacted</span>}
          </p>
          {entry.redacted && !summary && <p class="summary redacted">Redacted</p>}
          {summary && (
            <p class="summary">
              <UntrustedText>{summary.slice(0, MAX_SUMMARY_LENGTH)}</UntrustedText>
            </p>
          )}
        </div>
        <p class="tags">
          {correlation_id && <CorrelationLink correlationId={correlation_id} class="tag correlation" />}
          {related.slice(0, MAX_RELATED_TAGS).map((reference, index) => (
            <TimelineLink key={index} reference={reference} account={account} class="tag" />
          ))}
          {related.length > MAX_RELATED_TAGS && (
            <span class="muted">+{related.length - MAX_RELATED_TAGS}</span>
          )}
        </p>
      </div>
    </>
  );
}
