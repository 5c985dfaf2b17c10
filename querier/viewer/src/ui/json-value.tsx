// One value of an entry's `details`, with buttons that include or exclude each scalar in it.

import { Fragment } from "preact";
import { type JsonNode, MAX_SCALARS_PER_LEAF } from "../lib/json-node";
import { formatFieldPath } from "../lib/query-text";
import { escapeInvisibleInJson, isSafeHttpUrl } from "../lib/text";
import { UntrustedText } from "./controls";
import { FilterableValue, ValueActions } from "./value-actions";

interface JsonValueProps {
  value: JsonNode;
  /** If set, a string is shown as JSON too, formatted by this function. */
  formatJson?: (sourceText: string) => string;
  /** The element that encloses the value's text. */
  Tag?: "del" | "ins" | "span";
}

function getFieldValue(scalar: JsonNode) {
  return { field: formatFieldPath(scalar.keyPath), value: scalar.stringValue ?? scalar.sourceText };
}

/** Renders a non-empty string as text or as a link, and any other value as its JSON source. */
export function JsonValue({ value, formatJson, Tag = "span" }: JsonValueProps) {
  const formatSource = formatJson ?? escapeInvisibleInJson;
  if (value.isScalar) {
    const { stringValue } = value;
    return (
      <FilterableValue {...getFieldValue(value)}>
        <Tag>
          {stringValue && !formatJson ? (
            renderString(stringValue)
          ) : (
            <code>{formatSource(value.sourceText)}</code>
          )}
        </Tag>
      </FilterableValue>
    );
  }
  return (
    <Tag>
      <code>
        {value.splitAfterScalars(MAX_SCALARS_PER_LEAF).map(({ sourceText, scalar }, index) => (
          <Fragment key={index}>
            {formatSource(sourceText)}
            {scalar && <ValueActions {...getFieldValue(scalar)} />}
          </Fragment>
        ))}
      </code>
    </Tag>
  );
}

function renderString(stringValue: string) {
  if (!isSafeHttpUrl(stringValue)) return <UntrustedText>{stringValue}</UntrustedText>;
  return (
    <a href={stringValue} target="_blank" rel="noopener noreferrer">
      {stringValue}
    </a>
  );
}
