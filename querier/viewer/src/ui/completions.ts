// Fetches the completions of the field or value that is being typed in the search box.

import { buildAccountUrl, fetchJsonOnce, type QueryParams } from "../api/client";
import type { CompletionResponse } from "../api/types";
import { type CompletionTarget, findCompletionTarget, formatValue } from "../lib/query-text";
import { escapeForInput, formatNumber, unescapeInput } from "../lib/text";
import type { EntryList, EntryQuery } from "../state/entry-list";
import { useDebouncedFetch } from "./hooks";

const MAX_COMPLETIONS = 20;

/** The search box's text, which may not have been submitted. */
export interface SearchDraft {
  inputText: string;
  caretIndex: number;
}

/** An option that replaces the input's text from `startIndex` to `endIndex` with `insertedText`. */
export interface Completion {
  label: string;
  /** The number of entries that have the value, followed by `+` if it is from a sample. Absent for a field. */
  countLabel?: string;
  isValue: boolean;
  insertedText: string;
  startIndex: number;
  endIndex: number;
}

/** Sends the view's timeline, range and filters, but not `q`, which the draft replaces. */
function buildCompletionUrl({ account, filters }: EntryQuery, { field, prefix }: CompletionTarget): string {
  const params: QueryParams = filters.filter(([name]) => name !== "q");
  params.push(["limit", String(MAX_COMPLETIONS)]);
  if (prefix) params.push(["prefix", unescapeInput(prefix)]);
  if (field) params.push(["field", unescapeInput(field)]);
  return buildAccountUrl(account, field ? "values" : "fields", params);
}

/** Returns no completions while the request is pending, or if it fails, as it does for an unknown field. */
export function useCompletions(entryList: EntryList, draft: SearchDraft | null): Completion[] {
  const target = draft && findCompletionTarget(draft.inputText, draft.caretIndex);
  // `fetch` does not send the fragment. It changes the URL after an erasure, which discards the response.
  const url = target && `${buildCompletionUrl(entryList.query, target)}#${entryList.erasureRevision.value}`;
  const { value: response } = useDebouncedFetch(url, fetchJsonOnce<CompletionResponse>);
  if (!draft || !target || !response) return [];
  const { field, startIndex, endIndex } = target;
  if (!field) {
    return (response.fields ?? []).map(({ name }) => {
      return { label: name, isValue: false, insertedText: escapeForInput(`${name}:`), startIndex, endIndex };
    });
  }
  const separator = /^[\s)]/.test(draft.inputText.slice(endIndex)) ? "" : " ";
  return (response.values ?? []).map(({ value, count }) => {
    const insertedText = escapeForInput(formatValue(field, value)) + separator;
    const countLabel = formatNumber(count) + (response.sampled ? "+" : "");
    return { label: value || '""', countLabel, isValue: true, insertedText, startIndex, endIndex };
  });
}
