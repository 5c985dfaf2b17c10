// Selects the notation for a field change, so that different values never look identical.

import type { FieldChange } from "./changes";
import type { JsonNode } from "./json-node";
import { escapeCodeUnits, escapeInvisibleInJson } from "./text";

/** Text that could be mistaken for a value of another JSON type, or for the marker of an absent value. */
const LITERAL_PATTERN = /^(true|false|null|none|-?\d+(\.\d+)?(e[+-]?\d+)?|[["{].*)$/is;
/** Any white space other than a single space between words. */
const IRREGULAR_SPACE_PATTERN = /^ | $| {2}|[^\S ]/;

/** Returns a function that formats the change's values as JSON, or null if plain text is unambiguous. */
export function selectJsonFormatter({ before, after }: FieldChange): ((sourceText: string) => string) | null {
  const normalizeValue = (value?: JsonNode) => (value?.stringValue ?? value?.sourceText)?.normalize();
  const looksIdentical = normalizeValue(before) === normalizeValue(after);
  if (!looksIdentical && !isAmbiguous(before) && !isAmbiguous(after)) return null;
  const differsInUnicodeForm = looksIdentical && before?.sourceText !== after?.sourceText;
  const escapedPattern = differsInUnicodeForm ? /\P{ASCII}/gu : /[^\S ]/g;
  return (sourceText) => escapeInvisibleInJson(sourceText).replace(escapedPattern, escapeCodeUnits);
}

/** Returns whether `value`, as plain text, could be mistaken for a different value. */
function isAmbiguous(value?: JsonNode): boolean {
  if (!value) return false;
  const stringValue = value.stringValue;
  if (stringValue === undefined) return IRREGULAR_SPACE_PATTERN.test(value.sourceText);
  return LITERAL_PATTERN.test(stringValue) || IRREGULAR_SPACE_PATTERN.test(stringValue);
}
