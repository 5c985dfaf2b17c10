// The colour theme and the accent colour.

import { signal } from "@preact/signals";

export type Theme = "auto" | "light" | "dark";

/** The theme that the user has selected. An embedded viewer uses its host's theme instead. */
export const theme = signal<Theme>("auto");

/** Styles the document. An invalid `themeName` or `accentColor` selects the default. */
export function applyTheme(themeName?: string | null, accentColor?: string | null): void {
  const root = document.documentElement;
  root.dataset.theme = themeName === "light" || themeName === "dark" ? themeName : "auto";
  const isValidColor = accentColor && CSS.supports("color", accentColor);
  root.style.setProperty("--accent", isValidColor ? accentColor : null);
}
