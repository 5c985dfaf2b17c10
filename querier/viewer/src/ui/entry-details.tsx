// The entry panel's sections for the `details` field.

import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { selectJsonFormatter } from "../lib/change-format";
import { extractChanges, type FieldChange } from "../lib/changes";
import type { JsonNode } from "../lib/json-node";
import { escapeInvisible, formatNumber } from "../lib/text";
import { JsonValue } from "./json-value";

const ROWS_PER_PAGE = 200;

/** Renders an entry's `details`: a table of the field changes, followed by all other values. */
export function EntryDetails({ details }: { details: JsonNode }) {
  const [showsChangeSources, setShowsChangeSources] = useState(false);
  const { changes, consumedKeys } = extractChanges(details);
  const leaves = details.members
    .filter(([key]) => showsChangeSources || !consumedKeys.includes(key))
    .flatMap(([key, value]) => value.getLeavesAsMember(key));
  const [visibleChanges, moreChangesButton] = usePagedRows(changes);
  const [visibleLeaves, moreLeavesButton] = usePagedRows(leaves);
  return (
    <>
      {changes.length > 0 && (
        <>
          <div class="section-header">
            <h3>Changes</h3>
            {/* The table omits unchanged values, and the other members of a change. */}
            <button
              type="button"
              class={`button small ${showsChangeSources ? "active" : ""}`}
              aria-pressed={showsChangeSources}
              onClick={() => setShowsChangeSources(!showsChangeSources)}
            >
              List all values
            </button>
          </div>
          <table class="changes">
            <thead>
              <tr>
                <th scope="col">Field</th>
                <th scope="col">Before</th>
                <th scope="col">After</th>
              </tr>
            </thead>
            <tbody>
              {visibleChanges.map((change, index) => (
                <ChangeRow key={index} change={change} />
              ))}
            </tbody>
          </table>
          {moreChangesButton}
        </>
      )}
      {leaves.length > 0 && (
        <>
          <h3>Details</h3>
          <dl class="property-list">
            {visibleLeaves.map(([path, value]) => (
              <div key={path}>
                <dt>
                  <PathLabel path={path} />
                </dt>
                <dd>
                  <JsonValue value={value} />
                </dd>
              </div>
            ))}
          </dl>
          {moreLeavesButton}
        </>
      )}
    </>
  );
}

/** Allows a line break after each `.` of `path`. */
function PathLabel({ path }: { path: string }) {
  const segments = escapeInvisible(path).split(/(?<=\.)/);
  return <bdi>{segments.map((segment, index) => [index > 0 && <wbr key={index} />, segment])}</bdi>;
}

function ChangeRow({ change }: { change: FieldChange }) {
  const formatJson = selectJsonFormatter(change) ?? undefined;
  const renderCell = (value: JsonNode | undefined, Tag: "del" | "ins") =>
    value ? <JsonValue value={value} formatJson={formatJson} Tag={Tag} /> : <span class="muted">none</span>;
  return (
    <tr>
      <th scope="row">
        <PathLabel path={change.field} />
      </th>
      <td>{renderCell(change.before, "del")}</td>
      <td>{renderCell(change.after, "ins")}</td>
    </tr>
  );
}

/** Returns the first `ROWS_PER_PAGE` of `rows`, and a button that adds the next page if there is one. */
function usePagedRows<Row>(rows: Row[]): [visibleRows: Row[], moreButton: ComponentChildren] {
  const [rowLimit, setRowLimit] = useState(ROWS_PER_PAGE);
  const moreButton = rows.length > rowLimit && (
    <button type="button" class="button small" onClick={() => setRowLimit(rowLimit + ROWS_PER_PAGE)}>
      Show more ({formatNumber(rows.length - rowLimit)} remaining)
    </button>
  );
  return [rows.slice(0, rowLimit), moreButton];
}
