// The viewer's entry point: initializes the token, theme and history, and renders the application.

import "./styles/index.css";
import { effect, untracked } from "@preact/signals";
import { render } from "preact";
import { preloadFormatters } from "./lib/time";
import { acceptHostToken, applyHostTheme, connectToHost } from "./state/host-connection";
import { requestTokenFromTabs, restoreSession, signIn } from "./state/session";
import { readStoredValue, writeStoredValue } from "./state/storage";
import { applyTheme, type Theme, theme } from "./state/theme";
import { consumeFragmentToken, isEmbedded, permissions } from "./state/token";
import { listenToHistory, navigateTo } from "./state/view";
import { App } from "./ui/app";

const applyFragmentToken = () => consumeFragmentToken(isEmbedded ? acceptHostToken : signIn);

if (isEmbedded) {
  // An embedded viewer uses no storage, because two frames on one page may be for different customers.
  const params = new URLSearchParams(location.search);
  document.documentElement.classList.add("embedded");
  applyHostTheme(params.get("theme"), params.get("accent"));
  applyFragmentToken();
  connectToHost();
} else {
  theme.value = readStoredValue<Theme>("localStorage", "theme") ?? "auto";
  effect(() => {
    writeStoredValue("localStorage", "theme", theme.value);
    applyTheme(theme.value);
  });
  restoreSession();
  applyFragmentToken();
  requestTokenFromTabs();
}

listenToHistory();
// Write the token's account to the URL. Otherwise a shared link would open the recipient's own account.
effect(() => {
  if (permissions.value) untracked(() => navigateTo({}, "replaceState"));
});
addEventListener("hashchange", applyFragmentToken);
render(<App />, document.getElementById("app") as HTMLElement);
preloadFormatters();
