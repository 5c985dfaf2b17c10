// Escaping of untrusted text, and formatting of numbers and messages.

/** Control, bidirectional and zero-width characters, which are escaped wherever they occur. */
const ALWAYS_ESCAPED_PATTERN =
  /(?![\t\n\r])[\p{Cc}\p{Bidi_Control}\u200b\u2028\u2029\u2060-\u2064\u3164\ufeff]/u;
/**
 * Ignorable characters at the start of a string or after ASCII, where they can only spoof other text.
 * Emoji and Persian need these characters elsewhere, and a keycap emoji needs U+FE0F after its digit.
 */
const ESCAPED_AFTER_ASCII_PATTERN = /(?<!\P{ASCII})(?!\ufe0f\u20e3)\p{Default_Ignorable_Code_Point}+/u;
const INVISIBLE_CHARACTER_PATTERN = new RegExp(
  `${ESCAPED_AFTER_ASCII_PATTERN.source}|${ALWAYS_ESCAPED_PATTERN.source}`,
  "gu",
);

const formatHex = (codePoint = 0) => codePoint.toString(16).padStart(4, "0");
const escapeCodePoint = (character: string) => `[U+${formatHex(character.codePointAt(0)).toUpperCase()}]`;

/** Replaces each invisible character with its code point, such as `[U+202E]`. */
export function escapeInvisible(text: string): string {
  return text.replace(INVISIBLE_CHARACTER_PATTERN, (match) => match.replace(/./gsu, escapeCodePoint));
}

/** Like `escapeInvisible`, but `unescapeInput` reverses it. It escapes line breaks, which an `input` would drop. */
export function escapeForInput(text: string): string {
  return escapeInvisible(text.replace(/[\t\n\r]|\[(?=U\+)/g, escapeCodePoint));
}

export function unescapeInput(inputText: string): string {
  return inputText.replace(/\[U\+((?:10|[\dA-F])?[\dA-F]{4})\]/g, (_, hexDigits) =>
    String.fromCodePoint(Number.parseInt(hexDigits, 16)),
  );
}

/** Replaces every UTF-16 code unit of `text` with a `\uXXXX` escape. */
export function escapeCodeUnits(text: string): string {
  return text.replace(/./gs, (codeUnit) => `\\u${formatHex(codeUnit.charCodeAt(0))}`);
}

/** Replaces each invisible character with a `\uXXXX` escape, so that the result is equivalent JSON. */
export function escapeInvisibleInJson(json: string): string {
  return json.replace(INVISIBLE_CHARACTER_PATTERN, escapeCodeUnits);
}

/** Whether `text` is an ASCII HTTP(S) URL without a user name, which could be mistaken for the host. */
export function isSafeHttpUrl(text: string): boolean {
  return /^https?:\/\/[\w.:[\]-]+([/?#][!-~]*)?$/i.test(text) && URL.canParse(text);
}

export function formatNumber(value: number): string {
  return value.toLocaleString();
}

export function formatCount(count: number, singular: string, plural: string): string {
  return `${formatNumber(count)} ${count === 1 ? singular : plural}`;
}

/** Capitalizes an API error's `detail`, and appends a full stop unless it ends in `.` or `?`. */
export function formatSentence(detail: string): string {
  const terminator = /[.?]$/.test(detail) ? "" : ".";
  return `${detail.charAt(0).toUpperCase()}${detail.slice(1)}${terminator}`;
}

/** Decodes base64 to bytes, and those bytes as UTF-8. */
export function decodeBase64Text(base64: string): string {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new TextDecoder().decode(bytes);
}
