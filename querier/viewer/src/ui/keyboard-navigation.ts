// Keyboard navigation between the rows of the entry list.

import { useEffect } from "preact/hooks";
import { navigateTo, view } from "../state/view";

const ROW_OFFSETS_BY_KEY: Record<string, number> = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 };

function getRowOffset({ key, ctrlKey, metaKey, altKey }: KeyboardEvent): number | undefined {
  return ctrlKey || metaKey || altKey ? undefined : ROW_OFFSETS_BY_KEY[key];
}

/** Focuses the first row that is below the sticky day heading. */
export function focusFirstVisibleRow(listElement: HTMLElement | null): void {
  const stickyHeading = listElement?.parentElement?.querySelector(".sticky-overlay .day-heading");
  const headingBottom = stickyHeading?.getBoundingClientRect().bottom ?? 0;
  const links = [...(listElement?.querySelectorAll<HTMLElement>(".time-link") ?? [])];
  links.find((link) => link.getBoundingClientRect().top >= headingBottom)?.focus();
}

/**
 * Returns the list's `keydown` handler. Outside the list, `j` and `k` move the focus into it,
 * and the arrow keys retain their default behaviour of scrolling.
 */
export function useRowNavigation(listRef: { current: HTMLElement | null }): (event: KeyboardEvent) => void {
  useEffect(() => {
    const handleGlobalKeyDown = (event: KeyboardEvent) => {
      const isHandledByTarget = (event.target as Element).closest("input, select, [popover], .entries ol");
      if (!getRowOffset(event) || event.key.startsWith("Arrow") || isHandledByTarget) return;
      const selectedRowLink = listRef.current?.querySelector<HTMLElement>(".selected .time-link");
      if (selectedRowLink) selectedRowLink.focus();
      else focusFirstVisibleRow(listRef.current);
    };
    addEventListener("keydown", handleGlobalKeyDown);
    return () => removeEventListener("keydown", handleGlobalKeyDown);
  }, [listRef]);

  return (event) => {
    const rowOffset = getRowOffset(event);
    if (!rowOffset) return;
    const currentIndex = Number((event.target as Element).closest("li")?.dataset.index);
    const nextRow = listRef.current?.querySelector<HTMLElement>(`[data-index="${currentIndex + rowOffset}"]`);
    if (!nextRow) return;
    event.preventDefault();
    nextRow.querySelector<HTMLElement>(".time-link")?.focus();
    if (view.value.selectedEntryKey) navigateTo({ selectedEntryKey: nextRow.dataset.entry }, "replaceState");
  };
}
