// Buttons that include or exclude a value, by adding a condition to the search.

import { CircleMinus, CirclePlus } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { addCondition, formatValue, MAX_QUERY_BYTES } from "../lib/query-text";
import { escapeInvisible } from "../lib/text";
import { buildFilterChanges, getFilterValue, navigateTo } from "../state/view";

interface FieldValue {
  /** A field of the query language, or a path that `formatFieldPath` has formatted. */
  field: string;
  value: string;
}

interface ConditionButtonProps extends FieldValue {
  action: "Include" | "Exclude";
  /** Content before the icon, which is then part of the accessible name. */
  children?: ComponentChildren;
}

/** Changes only `q`, so the time range and the other filters still apply. */
export function ConditionButton({ field, value, action, children }: ConditionButtonProps) {
  const condition = `${field}:${formatValue(field, value)}`;
  const isExclusion = action === "Exclude";
  const isTooLong = new TextEncoder().encode(`-${condition}`).length > MAX_QUERY_BYTES;
  const applyCondition = () => {
    const queryText = addCondition(getFilterValue("q") ?? "", condition, isExclusion);
    navigateTo(buildFilterChanges({ q: queryText }));
  };
  return (
    <button
      type="button"
      class="condition-button"
      title={isTooLong ? "This value is too long for a search" : `${action} ${escapeInvisible(condition)}`}
      disabled={isTooLong}
      onClick={applyCondition}
    >
      {children}
      {isExclusion ? <CircleMinus /> : <CirclePlus aria-label={children ? action : undefined} />}
    </button>
  );
}

export function ValueActions(fieldValue: FieldValue) {
  return (
    <span class="value-actions">
      <ConditionButton {...fieldValue} action="Include" />
      <ConditionButton {...fieldValue} action="Exclude" />
    </span>
  );
}

/** Renders `children`, which display `value`, followed by the buttons at the end of the line. */
export function FilterableValue({ children, ...fieldValue }: FieldValue & { children: ComponentChildren }) {
  return (
    <div class="filterable-value">
      <div class="flex-fill">{children}</div>
      <ValueActions {...fieldValue} />
    </div>
  );
}
