// Verifies the token on pages that otherwise send no request, and so would never receive a 401.

import { buildAccountUrl, fetchText } from "../api/client";
import { type Permissions, token } from "../state/token";
import { usePolling } from "./hooks";

const CHECK_INTERVAL_SECONDS = 10;

/** Polls an inexpensive route. The HTTP client records whether the server accepts the token. */
export function useTokenCheck({ account, canRead }: Permissions): void {
  const url = canRead ? buildAccountUrl(account, "feed", [["cursor", "now"]]) : "v1/status";
  usePolling((abortSignal) => fetchText(url, abortSignal), { intervalSeconds: CHECK_INTERVAL_SECONDS }, [
    url,
    token.value,
  ]);
}
