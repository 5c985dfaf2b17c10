// The message for a malformed search, which marks the position that the server reports.

import type { ApiError } from "../api/client";
import { escapeForInput, formatSentence } from "../lib/text";
import type { EntryList } from "../state/entry-list";
import { buildFilterChanges, getFilterValue } from "../state/view";
import { MessageText } from "./controls";
import { ViewLink } from "./links";
import { StatusMessage } from "./placeholders";

export const QUERY_ERROR_ID = "query-error";

/** Returns the list's error if the server has rejected `q`. */
export function getQueryError(entryList: EntryList): ApiError | null {
  const error = entryList.error.value;
  return error?.status === 400 && error.location.parameter === "q" ? error : null;
}

/** Splits the active search, as the search box shows it, around the character at the error's offset. */
export function splitAtError({ location: { offset } }: ApiError) {
  if (offset === undefined) return null;
  const codePoints = [...(getFilterValue("q") ?? "")];
  const escapeSlice = (startIndex: number, endIndex?: number) =>
    escapeForInput(codePoints.slice(startIndex, endIndex).join(""));
  return {
    textBefore: escapeSlice(0, offset),
    markedText: escapeSlice(offset, offset + 1),
    textAfter: escapeSlice(offset + 1),
  };
}

export function QueryErrorMessage({ error }: { error: ApiError }) {
  const errorParts = splitAtError(error);
  return (
    <StatusMessage kind="error" title="This search is not valid">
      {errorParts && (
        <pre class="invalid-query" dir="ltr">
          {errorParts.textBefore}
          <mark>{errorParts.markedText || " "}</mark>
          {errorParts.textAfter}
        </pre>
      )}
      <p id={QUERY_ERROR_ID}>
        <MessageText>{formatSentence(error.message.replace(/^`q` /, "it "))}</MessageText>
      </p>
      <ViewLink to={buildFilterChanges({ q: undefined })} class="button">
        Clear the search
      </ViewLink>
    </StatusMessage>
  );
}
