// The view state and navigation. The state is stored in the query string, so links and Back restore it.

import { computed, signal } from "@preact/signals";
import type { QueryParam, QueryParams } from "../api/client";
import { ALL_ACCOUNTS, isEmbedded, type Permissions, permissions } from "./token";

/** The API's exact-match filters, and their labels. */
export const FILTER_LABELS = {
  type: "Type",
  actor: "Actor",
  subject: "Subject",
  related: "Related",
  actor_type: "Actor type",
  subject_type: "Subject type",
  outcome: "Outcome",
  correlation_id: "Correlation ID",
  source_id: "Source ID",
  id: "Entry ID",
} as const;
export type FilterField = keyof typeof FILTER_LABELS;

export const isFilterField = (name: string): name is FilterField => Object.hasOwn(FILTER_LABELS, name);

/** The pages that require the scope `admin`, by their value of the parameter `view`. */
const ADMIN_PAGES = ["retention", "access-log", "destinations", "stack"] as const;
export type AdminPage = (typeof ADMIN_PAGES)[number];

/** The parsed query string: which page, entries and panel the viewer shows. */
export interface ViewState {
  account: string | null;
  /** Null selects the activity or a timeline. */
  adminPage: AdminPage | null;
  timeline: string | null;
  /** API parameters: each `FilterField`, `q`, `since`, `until` and `at_least`. */
  filters: QueryParams;
  /** Null selects the default: ascending for a timeline, and descending for activity. */
  order: "asc" | "desc" | null;
  isUtc: boolean;
  /** See `getEntryKey`. */
  selectedEntryKey: string | null;
}

/** The changes that show the unfiltered activity. They preserve only the account and the time zone. */
export const ACTIVITY_VIEW: Partial<ViewState> = {
  adminPage: null,
  timeline: null,
  filters: [],
  order: null,
  selectedEntryKey: null,
};

const queryString = signal(location.search);
/** The state of each history entry: the sign-in session's ID, or in a frame the token's account and timeline. */
let historySessionId: string | null = null;
let wasLastNavigationPopState = false;
/** An embedded viewer's `theme` and `accent`. Every URL has them, so that a reload of the frame keeps them. */
let themeParams: QueryParams = [];

export const view = computed((): ViewState => {
  const params = new URLSearchParams(queryString.value);
  const getParam = (name: string) => params.get(name) || null;
  const isFilterName = (name: string) =>
    isFilterField(name) || ["q", "since", "until", "at_least"].includes(name);
  const order = getParam("order");
  const tokenAccount = permissions.value?.account;
  const defaultAccount = tokenAccount && tokenAccount !== ALL_ACCOUNTS ? tokenAccount : null;
  return {
    account: getParam("account") ?? defaultAccount,
    adminPage: ADMIN_PAGES.find((pageName) => pageName === getParam("view")) ?? null,
    timeline: getParam("timeline") ?? permissions.value?.timeline ?? null,
    filters: [...params].filter(([name, value]) => value && isFilterName(name)),
    order: order === "asc" || order === "desc" ? order : null,
    isUtc: getParam("tz") === "utc",
    selectedEntryKey: getParam("entry"),
  };
});

export const isUtc = computed(() => view.value.isUtc);
export const isAllAccountsView = computed(() => view.value.account === ALL_ACCOUNTS);
export const sortOrder = computed(() => view.value.order ?? (view.value.timeline ? "asc" : "desc"));

/** Whether a token with these permissions can show the current view. */
export function canShowView({ account, timeline, canRead, isAdmin }: Permissions): boolean {
  const currentView = view.value;
  if (currentView.adminPage === "stack") return isAdmin;
  if (currentView.adminPage && !isAdmin) return false;
  const coversAccount =
    account === ALL_ACCOUNTS || currentView.account === null || account === currentView.account;
  const coversTimeline = timeline === null || timeline === currentView.timeline;
  // A token with only the scope `admin` shows the stack page at any URL.
  if (permissions.value?.canRead === false) return coversAccount && isAdmin;
  return canRead && coversAccount && coversTimeline;
}

/** Returns the query string of the current view with `changes` applied. */
export function buildViewUrl(changes: Partial<ViewState>): string {
  const nextView = { ...view.value, ...changes };
  const params: [string, string | null][] = [
    ["account", nextView.account],
    ["view", nextView.adminPage],
    ["timeline", nextView.timeline],
    ...nextView.filters,
    ["order", nextView.order],
    ["tz", nextView.isUtc ? "utc" : null],
    ["entry", nextView.selectedEntryKey],
    ...themeParams,
  ];
  const nonNullParams = params.filter((param): param is QueryParam => param[1] !== null);
  return `?${new URLSearchParams(nonNullParams).toString().replaceAll("%3A", ":")}`;
}

/** Applies `changes` to the view, and records the new URL with `historyMethod`. */
export function navigateTo(
  changes: Partial<ViewState>,
  historyMethod: "pushState" | "replaceState" = "pushState",
): void {
  const url = buildViewUrl(changes);
  if (url !== location.search) history[historyMethod](historySessionId, "", url);
  wasLastNavigationPopState = false;
  queryString.value = location.search;
}

/** Whether the user reached the current view with Back or Forward. */
export function isHistoryNavigation(): boolean {
  return wasLastNavigationPopState;
}

export function listenToHistory(): void {
  // The browser would restore the scroll offset before the rows at that offset have been loaded again.
  history.scrollRestoration = "manual";
  addEventListener("popstate", () => {
    wasLastNavigationPopState = true;
    synchronizeHistoryEntry();
  });
}

/** Sets the session that history entries must belong to. `sessionId` is null after a sign-out. */
export function setHistorySession(sessionId: string | null): void {
  historySessionId = sessionId;
  synchronizeHistoryEntry();
}

/** Loads the current history entry, after removing its view if its session has ended. */
function synchronizeHistoryEntry(): void {
  const hasSessionEnded = history.state !== null && history.state !== historySessionId;
  // In a frame, the time zone is the host's setting, so `tz` is retained when the token's account changes.
  const retainedParams = [...new URLSearchParams(location.search)].filter(
    ([name]) => isEmbedded && name === "tz",
  );
  history.replaceState(historySessionId, "", hasSessionEnded ? formatUrl(retainedParams) : undefined);
  if (isEmbedded) writeThemeParams();
  queryString.value = location.search;
}

function formatUrl(params: QueryParams): string {
  return params.length > 0 ? `?${new URLSearchParams(params)}` : location.pathname;
}

/** Stores an embedded viewer's theme in its current URL and in all later ones. */
export function setThemeParams(theme?: string | null, accent?: string | null): void {
  themeParams = Object.entries({ theme, accent }).filter((param): param is QueryParam => Boolean(param[1]));
  writeThemeParams();
}

function writeThemeParams(): void {
  const viewParams = [...new URLSearchParams(location.search)].filter(
    ([name]) => name !== "theme" && name !== "accent",
  );
  history.replaceState(history.state, "", formatUrl([...viewParams, ...themeParams]) + location.hash);
}

/** Returns the first value of the filter `name`. */
export function getFilterValue(name: string, filters = view.value.filters): string | undefined {
  return filters.find(([filterName]) => filterName === name)?.[1];
}

/** Returns the view changes that set each filter in `values`. An empty or undefined value removes the filter. */
export function buildFilterChanges(values: Record<string, string | undefined>): Partial<ViewState> {
  const otherFilters = view.value.filters.filter(([name]) => !Object.hasOwn(values, name));
  const newFilters = Object.entries(values).filter((param): param is QueryParam => Boolean(param[1]));
  return { filters: [...otherFilters, ...newFilters], selectedEntryKey: null };
}

/** Returns the current filters, except the one with this `name` and `value`. */
export function getFiltersExcept(name: string, value: string): QueryParams {
  return view.value.filters.filter(
    ([filterName, filterValue]) => filterName !== name || filterValue !== value,
  );
}
