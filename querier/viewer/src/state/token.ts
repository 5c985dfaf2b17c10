// The current token and its decoded claims. Only the server verifies the signature.

import { computed, signal } from "@preact/signals";
import { decodeBase64Text } from "../lib/text";

export const ALL_ACCOUNTS = "*";
export const isEmbedded = window.parent !== window;

/** What a token's claims permit. */
export interface Permissions {
  /** An account name, or `ALL_ACCOUNTS`. */
  account: string;
  /** The only timeline that the token may read, or null if it may read the entire account. */
  timeline: string | null;
  canRead: boolean;
  isAdmin: boolean;
  expiresAtMillis: number;
}

export const token = signal<string | null>(null);
/** The last token that received status 401. A successful response clears it. */
const rejectedToken = signal<string | null>(null);

/** The last token that received a successful response. */
export const acceptedToken = signal<string | null>(null);

/** Null if there is no token, or if the token is malformed. */
export const permissions = computed(() => (token.value === null ? null : decodePermissions(token.value)));

/** Whether the current token is malformed, or has received status 401. */
export const isTokenRejected = computed(
  () => token.value !== null && (permissions.value === null || rejectedToken.value === token.value),
);

/** Whether no request has succeeded since the last 401. A new token alone does not reset this flag. */
export const isAuthenticationFailing = computed(() => rejectedToken.value !== null);

/** Records whether the server accepted `sentToken`, unless that token has been replaced since. */
export function recordTokenResult(sentToken: string | null, isAccepted: boolean): void {
  if (sentToken !== token.peek()) return;
  rejectedToken.value = isAccepted ? null : sentToken;
  if (isAccepted) acceptedToken.value = sentToken;
}

/** Returns null if `jwt` is malformed. */
export function decodePermissions(jwt: string): Permissions | null {
  const payload = jwt.match(/^[\w-]+\.([\w-]+)\.[\w-]+$/)?.[1] ?? "";
  try {
    const base64 = payload.replaceAll("-", "+").replaceAll("_", "/");
    const { account, scope, timeline, exp } = JSON.parse(decodeBase64Text(base64));
    const scopes: string[] = scope.split(/\s+/);
    if (typeof account !== "string") return null;
    return {
      account,
      timeline: typeof timeline === "string" ? timeline : null,
      canRead: scopes.includes("read"),
      isAdmin: scopes.includes("admin") && !timeline,
      expiresAtMillis: Number(exp) * 1000,
    };
  } catch {
    return null;
  }
}

/** Passes the token in `#token=T` to `onToken`, and removes it so that neither Back nor a copied URL has it. */
export function consumeFragmentToken(onToken: (token: string) => void): void {
  const fragmentToken = new URLSearchParams(location.hash.slice(1)).get("token");
  if (fragmentToken === null) return;
  history.replaceState(history.state, "", location.pathname + location.search);
  onToken(fragmentToken.trim());
}
