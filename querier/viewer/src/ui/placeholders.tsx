// Components that replace content while it is loading, empty or unavailable.

import { CircleAlert, Inbox, KeyRound, Library, SearchX } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useDelayedFlag } from "./hooks";

/** An indicator for a shorter wait would flicker, and rendering it would delay the content. */
export const LOADING_INDICATOR_DELAY_MILLIS = 400;
const SKELETON_ROW_COUNT = 6;

const ICONS_BY_KIND = {
  empty: Inbox,
  noMatches: SearchX,
  error: CircleAlert,
  unauthorized: KeyRound,
  selection: Library,
};

interface StatusMessageProps {
  kind: keyof typeof ICONS_BY_KIND;
  title: string;
  /** Whether the message is the page's only content, in which case its title is the `h1`. */
  isFullPage?: boolean;
  children: ComponentChildren;
}

/** A centred message with an icon for its `kind`, a title, and an explanation in `children`. */
export function StatusMessage({ kind, title, isFullPage, children }: StatusMessageProps) {
  const Icon = ICONS_BY_KIND[kind];
  const Heading = isFullPage ? "h1" : "h2";
  const isError = kind === "error";
  return (
    <div class={`status-message ${isFullPage ? "card full-page" : ""}`} role={isError ? "alert" : undefined}>
      <span class={`icon-badge large ${isError ? "red" : "accent"}`}>
        <Icon />
      </span>
      <Heading tabIndex={isFullPage ? -1 : undefined}>{title}</Heading>
      {children}
    </div>
  );
}

/** Placeholder rows, which appear once loading has lasted `LOADING_INDICATOR_DELAY_MILLIS`. */
export function LoadingSkeleton() {
  const isSlow = useDelayedFlag(true, LOADING_INDICATOR_DELAY_MILLIS);
  return (
    <div class="loading" role="status">
      {isSlow && <span class="visually-hidden">Loading…</span>}
      {isSlow &&
        Array.from({ length: SKELETON_ROW_COUNT }, (_, index) => <div key={index} class="skeleton-row" />)}
    </div>
  );
}
