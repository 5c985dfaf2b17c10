// Polls one page of a list, and renders it above the buttons for the adjacent pages.

import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { type ApiError, buildAccountUrl, fetchJson, type QueryParams } from "../api/client";
import { formatSentence } from "../lib/text";
import { UntrustedText } from "./controls";
import { usePolling } from "./hooks";
import { LoadingSkeleton } from "./placeholders";

interface PagedListProps<Page> {
  account: string;
  /** The account's route, whose pages are newest first. */
  path: string;
  /** A change requires a new `key`, which discards the cursors. */
  params: QueryParams;
  renderPage: (page: Page) => ComponentChildren;
}

export function PagedList<Page extends { next_cursor: string | null }>({
  account,
  path,
  params,
  renderPage,
}: PagedListProps<Page>) {
  // The cursor of each page visited after the first. The last element is the current page's cursor.
  const [cursorStack, setCursorStack] = useState<string[]>([]);
  const currentCursor = cursorStack.at(-1);
  const url = buildAccountUrl(account, path, currentCursor ? [...params, ["cursor", currentCursor]] : params);
  const { value: page, error } = usePolling(
    (abortSignal) => fetchJson<Page>(url, abortSignal),
    { intervalSeconds: 5 },
    [url],
  );
  if (error) return <RequestError error={error} />;
  if (!page) return <LoadingSkeleton />;
  const nextCursor = page.next_cursor;
  return (
    <>
      {renderPage(page)}
      {(nextCursor || currentCursor) && (
        <div class="pager">
          <button
            type="button"
            class="button"
            disabled={!currentCursor}
            onClick={() => setCursorStack(cursorStack.slice(0, -1))}
          >
            Newer
          </button>
          <button
            type="button"
            class="button"
            disabled={!nextCursor}
            onClick={() => nextCursor && setCursorStack([...cursorStack, nextCursor])}
          >
            Older
          </button>
        </div>
      )}
    </>
  );
}

/** Replaces content whose polling has stopped after `error`. */
export function RequestError({ error }: { error: ApiError }) {
  return (
    <p class="card empty-state" role="alert">
      <UntrustedText>{formatSentence(error.message)}</UntrustedText> Reload the page to try again.
    </p>
  );
}
