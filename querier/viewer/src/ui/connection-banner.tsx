// The banner that reports connection failures and stack lag.

import { Clock, CloudOff } from "lucide-preact";
import { lagSeconds, retryErrors } from "../api/client";
import { formatSentence } from "../lib/text";
import { formatDuration } from "../lib/time";
import { isTokenRejected, permissions } from "../state/token";
import { UntrustedText } from "./controls";

const LAG_WARNING_SECONDS = 10;

export const isStackLagging = () => lagSeconds.value >= LAG_WARNING_SECONDS;

/** Warns that requests are being retried or that the stack lags. It is an overlay, to avoid a layout shift. */
export function ConnectionBanner() {
  const [retryError] = retryErrors.value;
  const hasValidToken = permissions.value !== null && !isTokenRejected.value;
  const showsLag = !retryError && hasValidToken && isStackLagging();
  return (
    <div class="banner-container" role="status">
      {retryError && (
        <p class="banner">
          <CloudOff />
          <span>
            <UntrustedText>{formatSentence(retryError.message)}</UntrustedText> This page keeps trying, and
            will catch up by itself.
          </span>
        </p>
      )}
      {showsLag && (
        <p class="banner">
          <Clock />
          This stack is {formatDuration(lagSeconds.value * 1000)} behind. Newer entries will appear as it
          catches up.
        </p>
      )}
    </div>
  );
}
