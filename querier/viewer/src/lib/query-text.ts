// Edits the text of a search. It finds only the boundaries of terms: the server parses and evaluates the query.

/** The API's limit on the length of `q`. */
export const MAX_QUERY_BYTES = 1024;

/** A value or key has backslash escapes, and a phrase has none. The closing quote may not be typed yet. */
const QUOTED_PATTERN = /(?<=[:.])"(?:\\.|[^"\\])*"?|["“”„][^"“”„]*["“”„]?/gs;
/** A parenthesis, or a term: text up to the next white space or parenthesis outside quotes. */
const TOKEN_PATTERN = new RegExp(String.raw`[()]|(?:${QUOTED_PATTERN.source}|[^\s()])+`, "gs");
/** A field and the first `:` outside quotes. */
const FIELD_PATTERN = /^((?:"(?:\\.|[^"\\])*"|[^:"])+):/s;
/** Text that ends inside a group of values, such as `type:(a OR `. */
const VALUE_GROUP_PATTERN = /([^\s(-][^\s(]*):\([^()]*$/;
/** Text after which `(` starts a group. In `foo(a OR b)`, it is part of a word. */
const GROUP_START_PATTERN = /(^|\s)[-(]*$/;
/** A value that needs no quotes: it is not an operator, and has no `..`, which would denote a range. */
const PLAIN_VALUE_PATTERN = /^(?!.*\.\.|(OR|AND|NOT)$)\w[\w.:@-]*$/;
const IPV4_PATTERN = /^((25[0-5]|(2[0-4]|1\d|[1-9]|)\d)(\.(?!$)|$)){4}$/;

interface Token {
  tokenText: string;
  startIndex: number;
  endIndex: number;
  /** Whether the token is certainly inside a group. */
  isGrouped: boolean;
}

/** The field name or the value that a completion replaces. */
export interface CompletionTarget {
  startIndex: number;
  endIndex: number;
  /** The field whose value is being typed. Absent while a field's name is being typed. */
  field?: string;
  /** The name or the unquoted value, up to the caret. */
  prefix: string;
}

function splitTokens(queryText: string): Token[] {
  let groupDepth = 0;
  return [...queryText.matchAll(TOKEN_PATTERN)].map(({ 0: tokenText, index }) => {
    if (tokenText === "(" && GROUP_START_PATTERN.test(queryText.slice(0, index))) groupDepth++;
    if (tokenText === ")" && groupDepth > 0) groupDepth--;
    return { tokenText, startIndex: index, endIndex: index + tokenText.length, isGrouped: groupDepth > 0 };
  });
}

const quoteText = (text: string) => `"${text.replace(/["\\]/g, "\\$&")}"`;

/** Returns a path such as `details."a.b".c`. `keys` are the object keys from the entry's root. */
export function formatFieldPath(keys: string[]): string {
  return keys.map((key) => (/^\w[\w-]*$/.test(key) ? key : quoteText(key))).join(".");
}

/** Returns the text that matches exactly `value` after `field:`. */
export function formatValue(field: string, value: string): string {
  // The server rejects an unquoted `ip` that is a malformed address, although an entry may have one.
  const plainPattern = field === "ip" ? IPV4_PATTERN : PLAIN_VALUE_PATTERN;
  return plainPattern.test(value) ? value : quoteText(value);
}

/** Returns `queryText` AND `condition`, or AND NOT. An identical or opposite top-level term is replaced. */
export function addCondition(queryText: string, condition: string, isExclusion: boolean): string {
  const newTerm = isExclusion ? `-${condition}` : condition;
  const topLevelTokens = splitTokens(queryText).filter(({ isGrouped }) => !isGrouped);
  const hasOperator = (operator: string) =>
    topLevelTokens.some(({ tokenText }) => tokenText.split(QUOTED_PATTERN).includes(operator));
  // Without the parentheses, the new term would apply only to the last alternative.
  if (hasOperator("OR")) return `(${queryText}) ${newTerm}`;
  const oldToken = topLevelTokens.find(({ tokenText }) => [condition, `-${condition}`].includes(tokenText));
  if (!oldToken || hasOperator("NOT")) return `${removeUnmatchedParentheses(queryText)} ${newTerm}`.trim();
  return queryText.slice(0, oldToken.startIndex) + newTerm + queryText.slice(oldToken.endIndex);
}

/** Removes unmatched parentheses, because `error (timeout` is a valid query only while it has no condition. */
function removeUnmatchedParentheses(queryText: string): string {
  const unclosedIndexes: number[] = [];
  const unopenedIndexes: number[] = [];
  for (const { tokenText, startIndex } of splitTokens(queryText)) {
    if (tokenText === "(") unclosedIndexes.push(startIndex);
    if (tokenText === ")" && unclosedIndexes.pop() === undefined) unopenedIndexes.push(startIndex);
  }
  const unmatchedIndexes = [...unclosedIndexes, ...unopenedIndexes];
  return queryText.replace(/(?<!\S)\(|\)(?!\S)/g, (match, index) =>
    unmatchedIndexes.includes(index) ? "" : match,
  );
}

/** Returns the field name or the value at `caretIndex`, which is empty if the caret is between terms. */
export function findCompletionTarget(queryText: string, caretIndex: number): CompletionTarget {
  const token = splitTokens(queryText).find(
    ({ tokenText, startIndex, endIndex }) =>
      !"()".includes(tokenText) && startIndex < caretIndex && caretIndex <= endIndex,
  );
  const termIndex = token ? token.startIndex + (token.tokenText.startsWith("-") ? 1 : 0) : caretIndex;
  const endIndex = token?.endIndex ?? caretIndex;
  const typedText = queryText.slice(termIndex, caretIndex);
  const groupField = queryText.slice(0, termIndex).match(VALUE_GROUP_PATTERN)?.[1];
  const field = groupField ?? typedText.match(FIELD_PATTERN)?.[1];
  if (field === undefined) {
    // A new name keeps the term's value.
    const oldNameLength = queryText.slice(termIndex, endIndex).match(FIELD_PATTERN)?.[0].length;
    return {
      startIndex: termIndex,
      endIndex: oldNameLength ? termIndex + oldNameLength : endIndex,
      prefix: typedText,
    };
  }
  const startIndex = groupField ? termIndex : termIndex + `${field}:`.length;
  const valueText = queryText.slice(startIndex, caretIndex);
  const prefix = valueText.startsWith('"') ? valueText.replace(/\\(["\\])|"/g, "$1") : valueText;
  return { startIndex, endIndex, field, prefix };
}
