// The frame's side of the embedding protocol: requests tokens from the host page, and applies its theme.

import { batch, effect } from "@preact/signals";
import type { HostMessage, TokenNeededMessage } from "../protocol";
import { applyTheme } from "./theme";
import { isTokenRejected, permissions, token } from "./token";
import { setHistorySession, setThemeParams } from "./view";

/** The interval between token requests. It also bounds the renewal rate if the clocks are skewed. */
const RETRY_INTERVAL_MILLIS = 3000;
/** How long before its expiry a token is renewed. */
const RENEWAL_MARGIN_MILLIS = 60_000;
/** `setTimeout` fires immediately if its delay overflows a signed 32-bit integer. */
const MAX_TIMER_DELAY_MILLIS = 2 ** 31 - 1;

/** Whether the host has sent a token within the last `RETRY_INTERVAL_MILLIS`. */
let wasRecentlyRenewed = false;

/** Listens for messages from an allowed parent origin, and requests a token whenever one is needed. */
export function connectToHost(): void {
  const originsElement = document.querySelector<HTMLMetaElement>("meta[name=annal-origins]");
  const allowedOrigins = originsElement?.content.split(" ");
  addEventListener("message", ({ source, origin, data }: MessageEvent<HostMessage | null>) => {
    if (source !== parent || !allowedOrigins?.includes(origin)) return;
    if (data?.type === "annal:token" && typeof data.token === "string") acceptHostToken(data.token.trim());
    if (data?.type === "annal:token-reset") discardToken();
    if (data?.type === "annal:theme") applyHostTheme(data.theme, data.accent);
  });
  // The host's user may sign out or change while the page is in the back/forward cache.
  addEventListener("pagehide", discardToken);

  // This effect runs again, and so reschedules the request, whenever the token changes or is rejected.
  effect(() => {
    let timer: number;
    const requestToken = () => {
      // The target `*` is safe: the message has no secret, and `frame-ancestors` restricts the parent.
      parent.postMessage({ type: "annal:token-needed" } satisfies TokenNeededMessage, "*");
      timer = window.setTimeout(requestToken, RETRY_INTERVAL_MILLIS);
    };
    timer = window.setTimeout(requestToken, computeRenewalDelayMillis());
    return () => clearTimeout(timer);
  });
}

/** Applies the host's theme, and stores it in the frame's URL. */
export function applyHostTheme(theme?: string | null, accent?: string | null): void {
  applyTheme(theme, accent);
  setThemeParams(theme, accent);
}

/** Returns the delay before the next token request: 0 without a token, or until shortly before expiry. */
function computeRenewalDelayMillis(): number {
  if (token.value === null) return 0;
  if (isTokenRejected.value || permissions.value === null) {
    return wasRecentlyRenewed ? RETRY_INTERVAL_MILLIS : 0;
  }
  const remainingMillis = permissions.value.expiresAtMillis - Date.now();
  const delayMillis = remainingMillis - Math.min(remainingMillis / 2, RENEWAL_MARGIN_MILLIS);
  return Math.min(Math.max(delayMillis, RETRY_INTERVAL_MILLIS), MAX_TIMER_DELAY_MILLIS);
}

/** Clears `token`, which removes the entries and stops API requests until the host sends a new token. */
function discardToken(): void {
  token.value = null;
}

/** Uses `newToken`, and resets the view if the token is for another account or timeline. */
export function acceptHostToken(newToken: string): void {
  wasRecentlyRenewed = true;
  setTimeout(() => {
    wasRecentlyRenewed = false;
  }, RETRY_INTERVAL_MILLIS);
  batch(() => {
    token.value = newToken;
    if (!permissions.value) return;
    // The previous account's or timeline's view must not be restored under `newToken`, even after Back or a reload.
    setHistorySession(JSON.stringify([permissions.value.account, permissions.value.timeline]));
  });
}
