// The most frequent types, actors, addresses and outcomes of the current result.

import { ChevronDown } from "lucide-preact";
import { useMemo, useState } from "preact/hooks";
import type { ValueCount } from "../api/types";
import { findLatestName, parseReferenceKey } from "../lib/references";
import { escapeInvisible, formatNumber, formatSentence } from "../lib/text";
import type { EntryList } from "../state/entry-list";
import { permissions } from "../state/token";
import { fetchTopValues } from "../state/top-values";
import { isAllAccountsView, view } from "../state/view";
import { UntrustedText } from "./controls";
import { useMediaQuery, usePolling } from "./hooks";
import { ViewLink } from "./links";
import { ConditionButton } from "./value-actions";

const HEADINGS_BY_FIELD = { type: "Types", actor: "Actors", ip: "Addresses", outcome: "Outcomes" };
const POLL_INTERVAL_SECONDS = 5;

/** A sidebar on a wide screen. Otherwise a disclosure, which sends no request while it is collapsed. */
export function TopValuesPanel({ entryList }: { entryList: EntryList }) {
  const [isExpanded, setIsExpanded] = useState(false);
  const isSidebar = useMediaQuery("(min-width: 1000px)");
  const fitsBesideEntryPanel = useMediaQuery("(min-width: 1600px)");
  const isResultEmpty = entryList.isComplete.value && entryList.rows.value.length === 0;
  if (isResultEmpty || entryList.error.value) return null;
  // The component stays mounted while it is hidden, so that closing an entry does not repeat the requests.
  const isHidden = isSidebar && view.value.selectedEntryKey !== null && !fitsBesideEntryPanel;
  const headingsByField = isAllAccountsView.value
    ? { account: "Accounts", ...HEADINGS_BY_FIELD }
    : HEADINGS_BY_FIELD;
  return (
    <aside class={`top-values card ${isSidebar ? "sidebar" : ""}`} aria-label="Top values" hidden={isHidden}>
      {!isSidebar && (
        <button
          type="button"
          class="disclosure"
          aria-expanded={isExpanded}
          onClick={() => setIsExpanded(!isExpanded)}
        >
          Top values
          <ChevronDown />
        </button>
      )}
      {(isSidebar || isExpanded) && (
        <div class="top-values-sections">
          {Object.entries(headingsByField).map(([field, heading]) => (
            <section key={field}>
              <h2>{heading}</h2>
              {/* An erasure would go undetected if the counts preceded the start of the monitor. */}
              {entryList.isMonitored.value ? (
                <TopValueList entryList={entryList} field={field} heading={heading} />
              ) : (
                <p class="hint">Counting…</p>
              )}
            </section>
          ))}
        </div>
      )}
    </aside>
  );
}

interface TopValueListProps {
  entryList: EntryList;
  field: string;
  heading: string;
}

function TopValueList({ entryList, field, heading }: TopValueListProps) {
  // A timeline token receives no notices, so the revision misses the erasure of an entry that is not loaded.
  const canMissErasures = () => Boolean(permissions.peek()?.timeline) && !entryList.isComplete.peek();
  const getRevision = () => (canMissErasures() ? Date.now() : entryList.revision.peek());
  const { value: topValues, error } = usePolling(
    (abortSignal) => fetchTopValues(entryList, field, abortSignal),
    { intervalSeconds: POLL_INTERVAL_SECONDS, getRevision, isExpensive: true },
    [entryList],
  );
  if (error) {
    return (
      <p class="hint">
        Cannot be counted now. <UntrustedText>{formatSentence(error.message)}</UntrustedText>
      </p>
    );
  }
  if (topValues?.erasureRevision !== entryList.erasureRevision.value) return <p class="hint">Counting…</p>;
  if (topValues.valueCounts.length === 0) return <p class="hint">None</p>;
  return (
    <ul aria-label={heading}>
      {topValues.valueCounts.map((valueCount) => (
        <TopValueRow
          key={valueCount.value}
          entryList={entryList}
          field={field}
          valueCount={valueCount}
          totalCount={topValues.totalCount}
        />
      ))}
    </ul>
  );
}

interface TopValueRowProps {
  entryList: EntryList;
  field: string;
  valueCount: ValueCount;
  totalCount: number;
}

/** Shows an actor by its name if a loaded entry has one, and otherwise by its ID. */
function TopValueRow({ entryList, field, valueCount: { value, count }, totalCount }: TopValueRowProps) {
  const rows = entryList.rows.value;
  const isReference = field === "actor";
  const latestName = useMemo(
    () => (isReference ? findLatestName(rows, value) : undefined),
    [rows, isReference, value],
  );
  const label = isReference ? (latestName?.name ?? parseReferenceKey(value).id) : value;
  const isFailure = field === "outcome" && value === "failure";
  const labelAndCount = (
    <>
      <span class="flex-fill truncated" title={escapeInvisible(value)}>
        <UntrustedText>{label}</UntrustedText>
      </span>{" "}
      <span class="count">{formatNumber(count)}</span>
    </>
  );
  return (
    <li
      class={isFailure ? "red" : "accent"}
      style={{ "--share": `${(100 * count) / totalCount}%` }}
      data-entry={latestName?.entryKey}
    >
      {/* The account is part of the route, not a field of the query language. */}
      {field === "account" ? (
        <ViewLink to={{ account: value, selectedEntryKey: null }} class="condition-button">
          {labelAndCount}
        </ViewLink>
      ) : (
        <>
          <ConditionButton field={field} value={value} action="Include">
            {labelAndCount}
          </ConditionButton>
          <ConditionButton field={field} value={value} action="Exclude" />
        </>
      )}
    </li>
  );
}
