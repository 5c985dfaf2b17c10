// The footer of the entry list.

import { Lightbulb, LoaderCircle } from "lucide-preact";
import { formatCount, formatSentence } from "../lib/text";
import type { EntryList } from "../state/entry-list";
import { ALL_ACCOUNTS, permissions } from "../state/token";
import { view } from "../state/view";
import { MessageText, UntrustedText } from "./controls";
import { ViewLink } from "./links";
import { LoadingSkeleton, StatusMessage } from "./placeholders";
import { getQueryError, QueryErrorMessage } from "./query-error";

/** Renders the list's state below its rows: an error, a loading indicator, the total, or an empty state. */
export function ListFooter({ entryList, onRetry }: { entryList: EntryList; onRetry: () => void }) {
  const error = entryList.error.value;
  const rowCount = entryList.rows.value.length;
  const hints = entryList.hints.value;
  const hasFilters = view.value.filters.length > 0;
  const clearFiltersLink = (
    <ViewLink to={{ filters: [] }} class="button">
      Clear the filters
    </ViewLink>
  );
  const queryError = getQueryError(entryList);
  if (queryError) return <QueryErrorMessage error={queryError} />;
  if (error) {
    const hasInvalidFilter = error.status === 400 && hasFilters;
    return (
      <StatusMessage kind="error" title="These entries cannot be read">
        <p>
          <UntrustedText>{formatSentence(error.message)}</UntrustedText>
        </p>
        {hasInvalidFilter ? (
          clearFiltersLink
        ) : (
          <button type="button" class="button" onClick={onRetry}>
            Try again
          </button>
        )}
      </StatusMessage>
    );
  }
  if (entryList.loadedPageCount.value === 0) return <LoadingSkeleton />;
  if (!entryList.isComplete.value) {
    return (
      <>
        <p class="list-footer">
          <LoaderCircle class="spinning" />
          {rowCount > 0 ? "Reading more…" : "Still searching. A shorter range of time is quicker."}
        </p>
        {rowCount === 0 && <HintList hints={hints} />}
      </>
    );
  }
  if (rowCount > 0) return <p class="list-footer">{formatCount(rowCount, "entry", "entries")} in all</p>;
  if (hasFilters) {
    return (
      <StatusMessage kind="noMatches" title="No entries match">
        {hints.length === 0 && <p>Try fewer words, fewer filters or a longer range of time.</p>}
        <HintList hints={hints} />
        {clearFiltersLink}
      </StatusMessage>
    );
  }
  // An account or timeline that does not come from the token is user input, and may be misspelled.
  const isNameUserInput =
    permissions.value?.account === ALL_ACCOUNTS || view.value.timeline !== permissions.value?.timeline;
  return (
    <StatusMessage kind="empty" title="No entries yet">
      <p>
        They will appear here as they are published.
        {isNameUserInput && " If you expected some, check the spelling of the name."}
      </p>
      <HintList hints={hints} />
    </StatusMessage>
  );
}

function HintList({ hints }: { hints: string[] }) {
  if (hints.length === 0) return null;
  return (
    <ul class="query-hints" aria-label="Hints">
      {hints.map((hint) => (
        <li key={hint} class="alert amber">
          <Lightbulb />
          <MessageText>{formatSentence(hint)}</MessageText>
        </li>
      ))}
    </ul>
  );
}
