// Sign-in and sign-out across tabs, for the viewer outside a frame.
//
// The first sign-in writes a random session ID to `localStorage`, and sign-out removes it. Each tab stores
// that ID with its token and in its history entries, and discards any state with a different ID. A broadcast
// alone would miss tabs that are on another site, closed and later reopened, or in the back/forward cache.

import { batch, effect, untracked } from "@preact/signals";
import { deleteRecentAccounts, loadRecentAccounts } from "./recent-accounts";
import { readStoredValue, writeStoredValue } from "./storage";
import { acceptedToken, decodePermissions, isTokenRejected, token } from "./token";
import { canShowView, setHistorySession } from "./view";

type TabMessage =
  | { kind: "token-request" }
  | { kind: "token-response"; token: string; sessionId: string }
  | { kind: "sign-out" };

let channel: BroadcastChannel | undefined;
/** The session that this tab's token belongs to, or null if the tab has no token. */
let tabSessionId: string | null = null;
/** False if storing the session ID failed. The session then ends when the user leaves the page. */
let isSessionStored = true;
/** The token that the user last entered in this tab. */
let enteredToken: string | null = null;
/** Tokens that were rejected in this tab. Without this set, two tabs could exchange expired tokens forever. */
const rejectedTokens = new Set<string>();

const broadcastMessage = (message: TabMessage) => channel?.postMessage(message);
const readActiveSessionId = () => readStoredValue<string>("localStorage", "session");
/** `crypto.randomUUID` is unavailable on plain HTTP. */
const generateSessionId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** Restores this tab's token unless its session has ended, and starts listening for sign-outs. */
export function restoreSession(): void {
  const activeSessionId = readActiveSessionId();
  const storedToken = readStoredValue<string>("sessionStorage", "token");
  const storedSessionId = readStoredValue<string>("sessionStorage", "session");
  if (storedToken !== null && activeSessionId !== null && storedSessionId === activeSessionId) {
    setTabSession(storedToken, activeSessionId);
  } else {
    clearTabSession(activeSessionId);
  }

  channel = new BroadcastChannel("annal");
  channel.onmessage = ({ data }: MessageEvent<TabMessage>) => handleTabMessage(data);
  addEventListener("storage", discardEndedSession);
  addEventListener("pageshow", ({ persisted }) => {
    if (persisted && !isSessionStored) clearTabSession(null);
    discardEndedSession();
  });

  effect(() => {
    if (acceptedToken.value !== null) untracked(shareToken);
  });
  effect(() => {
    if (token.value === null || !isTokenRejected.value) return;
    rejectedTokens.add(token.value);
    // If `enteredToken` was never accepted, show its error instead of replacing it with another tab's token.
    const wasRejectedAtSignIn = token.value === enteredToken && token.value !== acceptedToken.peek();
    if (!wasRejectedAtSignIn) broadcastMessage({ kind: "token-request" });
  });
}

/** Requests a token from the other tabs if this tab has none, so that a link works without containing one. */
export function requestTokenFromTabs(): void {
  if (token.value === null) broadcastMessage({ kind: "token-request" });
}

/** Uses `newToken` in this tab. It joins the active session, or starts one if there is none. */
export function signIn(newToken: string): void {
  const sessionId = readActiveSessionId() ?? generateSessionId();
  isSessionStored = writeStoredValue("localStorage", "session", sessionId);
  enteredToken = newToken;
  setTabSession(newToken, sessionId);
}

/** Ends the session in every tab, and deletes its tokens, account names and query strings. */
export function signOut(): void {
  writeStoredValue("localStorage", "session", null);
  clearTabSession(null);
  broadcastMessage({ kind: "sign-out" });
}

function handleTabMessage(message: TabMessage): void {
  if (message.kind === "sign-out") {
    clearTabSession(null);
    return;
  }
  discardEndedSession();
  if (message.kind === "token-request") {
    shareToken();
  } else if (message.kind === "token-response") {
    // The ID differs if the user signed out while the response was in flight.
    const isActiveSession = message.sessionId === readActiveSessionId();
    if (isActiveSession && shouldAdoptToken(message.token)) setTabSession(message.token, message.sessionId);
  }
}

/** Sends this tab's token to the other tabs, unless it has been rejected. */
function shareToken(): void {
  if (token.value === null || tabSessionId === null || isTokenRejected.value) return;
  broadcastMessage({ kind: "token-response", token: token.value, sessionId: tabSessionId });
}

/** A tab keeps a valid token, and replaces a rejected one only with a token that can show the same view. */
function shouldAdoptToken(sharedToken: string): boolean {
  if (token.value === null) return true;
  if (!isTokenRejected.value || rejectedTokens.has(sharedToken)) return false;
  const sharedPermissions = decodePermissions(sharedToken);
  return sharedPermissions !== null && canShowView(sharedPermissions);
}

/** Signs this tab out if its session is no longer the one in `localStorage`. */
function discardEndedSession(): void {
  const activeSessionId = readActiveSessionId();
  if (tabSessionId !== null && isSessionStored && tabSessionId !== activeSessionId) {
    clearTabSession(activeSessionId);
  }
}

function setTabSession(newToken: string, sessionId: string): void {
  tabSessionId = sessionId;
  writeStoredValue("sessionStorage", "token", newToken);
  writeStoredValue("sessionStorage", "session", sessionId);
  batch(() => {
    setHistorySession(sessionId);
    loadRecentAccounts();
    token.value = newToken;
  });
}

/** Signs this tab out. `activeSessionId` is the session that other tabs are signed in to, if any. */
function clearTabSession(activeSessionId: string | null): void {
  tabSessionId = null;
  enteredToken = null;
  rejectedTokens.clear();
  writeStoredValue("sessionStorage", "token", null);
  writeStoredValue("sessionStorage", "session", null);
  batch(() => {
    token.value = null;
    acceptedToken.value = null;
    setHistorySession(activeSessionId);
    if (activeSessionId === null) deleteRecentAccounts();
  });
}
