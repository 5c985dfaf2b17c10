// Defers work until after the browser's next paint.

/** A hidden tab fires no animation frames, so the wait needs a timeout. */
const PAINT_TIMEOUT_MILLIS = 500;

/** Resolves after the browser's next paint, so that the caller's remaining work does not delay that paint. */
export function waitForPaint(): Promise<void> {
  return new Promise((resolve) => {
    requestAnimationFrame(() => requestAnimationFrame(() => resolve()));
    setTimeout(resolve, PAINT_TIMEOUT_MILLIS);
  });
}
