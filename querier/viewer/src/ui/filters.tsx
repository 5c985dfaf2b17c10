// The menu that adds a filter, and the chips that show and remove the active filters.

import { ListFilter, X } from "lucide-preact";
import { useId, useMemo, useState } from "preact/hooks";
import type { Entry, Reference } from "../api/types";
import { findLatestName, formatReferenceKey } from "../lib/references";
import { escapeInvisible } from "../lib/text";
import type { EntryList } from "../state/entry-list";
import {
  FILTER_LABELS,
  type FilterField,
  getFiltersExcept,
  isFilterField,
  navigateTo,
  view,
} from "../state/view";
import { LocalForm, NON_BLANK_INPUT_ATTRIBUTES, PopoverMenu, UntrustedText } from "./controls";
import { ViewLink } from "./links";

const MAX_SUGGESTIONS = 50;

/** For each filter whose value is a reference key, a function that returns an entry's references. */
const REFERENCE_GETTERS: Partial<Record<FilterField, (entry: Entry) => Reference[]>> = {
  actor: (entry) => (entry.actor ? [entry.actor] : []),
  subject: (entry) => (entry.subject ? [entry.subject] : []),
  related: (entry) => entry.related ?? [],
};
const REFERENCE_INPUT_ATTRIBUTES = {
  placeholder: "type:id",
  pattern: "\\s*[^:\\s][^:]*:.*\\S.*",
  title: "type:id",
};

type Suggestion = [value: string, displayName: string | undefined];

/** Maps each distinct value of `field` in `entries` to its display name. */
function collectValues(field: FilterField, entries: Entry[]): Map<string, string | undefined> {
  const getReferences = REFERENCE_GETTERS[field];
  const suggestions = entries.flatMap((entry): Suggestion[] => {
    if (getReferences)
      return getReferences(entry).map((reference) => [formatReferenceKey(reference), reference.name]);
    const fieldValues = { ...entry, actor_type: entry.actor?.type, subject_type: entry.subject?.type };
    const value = fieldValues[field];
    return typeof value === "string" && field !== "id" ? [[value, undefined]] : [];
  });
  return new Map(suggestions);
}

/** Returns values of `field` in `entries`, for autocompletion. */
function collectSuggestions(field: FilterField, entries: Entry[]): Suggestion[] {
  // The browser renders a `datalist` value unescaped, so omit values that have invisible characters.
  const safeSuggestions = [...collectValues(field, entries)].filter(
    ([value]) => escapeInvisible(value) === value,
  );
  return safeSuggestions.slice(0, MAX_SUGGESTIONS).sort();
}

export function FilterMenu({ entryList }: { entryList: EntryList }) {
  const buttonContent = (
    <>
      <ListFilter />
      Filter
    </>
  );
  return (
    <PopoverMenu buttonContent={buttonContent} label="Add a filter">
      {(closeMenu) => <FilterForm entries={entryList.rows.value} closeMenu={closeMenu} />}
    </PopoverMenu>
  );
}

function FilterForm({ entries, closeMenu }: { entries: Entry[]; closeMenu: () => void }) {
  const [field, setField] = useState<FilterField>("type");
  const datalistId = useId();
  const inputId = `${datalistId}-value`;
  const addFilter = (inputText: string) => {
    // White space around a value is a pasting artefact, unless an entry has exactly that value.
    const value = collectValues(field, entries).has(inputText) ? inputText : inputText.trim();
    closeMenu();
    navigateTo({ filters: [...getFiltersExcept(field, value), [field, value]], selectedEntryKey: null });
  };
  const inputAttributes =
    field in REFERENCE_GETTERS ? REFERENCE_INPUT_ATTRIBUTES : NON_BLANK_INPUT_ATTRIBUTES;
  return (
    <LocalForm class="stacked-form" onSubmit={(getField) => addFilter(getField("value"))}>
      <label>
        Field
        <select value={field} onChange={({ currentTarget }) => setField(currentTarget.value as FilterField)}>
          {Object.entries(FILTER_LABELS).map(([name, label]) => (
            <option key={name} value={name}>
              {label}
            </option>
          ))}
        </select>
      </label>
      <label for={inputId}>
        Value
        {field === "outcome" ? (
          <select id={inputId} name="value">
            <option>failure</option>
            <option>success</option>
          </select>
        ) : (
          <input
            id={inputId}
            name="value"
            list={datalistId}
            autocomplete="off"
            required
            {...inputAttributes}
          />
        )}
      </label>
      <datalist id={datalistId}>
        {collectSuggestions(field, entries).map(([value, displayName]) => (
          <option key={value} value={value} label={displayName && escapeInvisible(displayName)} />
        ))}
      </datalist>
      <button type="submit" class="button primary">
        Add filter
      </button>
    </LocalForm>
  );
}

export function FilterChipList({ entryList }: { entryList: EntryList }) {
  const chips = view.value.filters.flatMap(([field, value]) => {
    if (!isFilterField(field)) return [];
    return <FilterChip key={`${field}=${value}`} field={field} value={value} entryList={entryList} />;
  });
  if (chips.length === 0) return null;
  return (
    <ul class="chips" aria-label="Filters">
      {chips}
      <li>
        <ViewLink to={{ filters: [] }} class="clear-link">
          Clear all
        </ViewLink>
      </li>
    </ul>
  );
}

/** One active filter with a link that removes it. A reference is shown by its latest name. */
function FilterChip({
  field,
  value,
  entryList,
}: {
  field: FilterField;
  value: string;
  entryList: EntryList;
}) {
  const rows = entryList.rows.value;
  const latestName = useMemo(
    () => (field in REFERENCE_GETTERS ? findLatestName(rows, value) : undefined),
    [rows, field, value],
  );
  const escapedValue = escapeInvisible(value);
  return (
    <li class="chip" data-entry={latestName?.entryKey} title={escapedValue}>
      <span>{FILTER_LABELS[field]}</span>
      <UntrustedText>{latestName?.name ?? value}</UntrustedText>
      <ViewLink
        to={{ filters: getFiltersExcept(field, value) }}
        aria-label={`Remove ${FILTER_LABELS[field]} ${escapedValue}`}
      >
        <X />
      </ViewLink>
    </li>
  );
}
