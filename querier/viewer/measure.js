// Measures the viewer in Chromium: the time to its first rows, and its frame times while scrolling.

import { parseArgs } from "node:util";
import { chromium } from "@playwright/test";
import { launchOptions } from "./chromium.js";

const USAGE = "Usage: ANNAL_TOKEN=T node measure.js --url URL --account A [--rows 10000] [--runs 9]";
const MAX_FIRST_ROWS_MILLIS = 300;
const WINDOW_STARTUP_MILLIS = 1500;
const FRAME_COUNT = 600;
const PIXELS_PER_FRAME = 100;

const { values: options } = parseArgs({
  options: {
    url: { type: "string", default: process.env.ANNAL_URL },
    account: { type: "string" },
    rows: { type: "string", default: "10000" },
    runs: { type: "string", default: "9" },
  },
});
const token = process.env.ANNAL_TOKEN?.trim();
const targetRowCount = Number(options.rows);
const runCount = Number(options.runs);
if (!token || !options.url || !options.account || !(targetRowCount > 0 && runCount > 0)) {
  console.error(USAGE);
  process.exit(2);
}
const viewerUrl = `${options.url.replace(/\/$/, "")}/ui?${new URLSearchParams({ account: options.account })}`;
const browser = await chromium.launch(launchOptions);

/** Opens the viewer with an empty cache. `firstRowsMillis` runs from navigation to the rows' first paint. */
async function openViewer() {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
  await page.addInitScript((token) => {
    // The token is not in the URL, because Playwright's errors print the URL.
    sessionStorage.setItem("annal.token", JSON.stringify(token));
    sessionStorage.setItem("annal.session", JSON.stringify("measurement"));
    localStorage.setItem("annal.session", JSON.stringify("measurement"));
    new MutationObserver((_, observer) => {
      if (!document.querySelector(".row")) return;
      observer.disconnect();
      requestAnimationFrame(() => setTimeout(() => console.info("rows", performance.now())));
    }).observe(document, { childList: true, subtree: true });
  }, token);
  // Exclude the start-up work of a new window, which a user's running browser has already done.
  await page.waitForTimeout(WINDOW_STARTUP_MILLIS);
  // Waiting with a locator would inject Playwright's large script during the render that is being measured.
  const [rowsMessage] = await Promise.all([
    page.waitForEvent("console", (message) => message.text().startsWith("rows ")),
    page.goto(viewerUrl),
  ]);
  const stepTimes = await page.evaluate(() => {
    const resources = /** @type {PerformanceResourceTiming[]} */ (performance.getEntriesByType("resource"));
    const script = resources.find(({ name }) => name.includes("/viewer.js"));
    const firstPage = resources.find(({ name }) => name.includes("/entries?"));
    return {
      "script loaded": script?.responseEnd,
      "page requested": firstPage?.startTime,
      "response received": firstPage?.responseEnd,
    };
  });
  return { page, stepTimes, firstRowsMillis: Number(rowsMessage.text().split(" ")[1]) };
}

/** @type {(samples: number[], quantile: number) => number} */
const computeQuantile = (samples, quantile) => {
  const sortedSamples = samples.toSorted((left, right) => left - right);
  return sortedSamples[Math.round((samples.length - 1) * quantile)] ?? Number.NaN;
};

/** @type {(samples: number[], quantilesByLabel: Record<string, number>) => string} */
const formatQuantiles = (samples, quantilesByLabel) =>
  Object.entries(quantilesByLabel)
    .map(([label, quantile]) => `${label} ${computeQuantile(samples, quantile).toFixed(1)} ms`)
    .join(", ");

try {
  const firstRowsSamples = [];
  for (let runIndex = 0; runIndex < runCount; runIndex++) {
    const { page, firstRowsMillis } = await openViewer();
    firstRowsSamples.push(firstRowsMillis);
    await page.close();
  }
  const firstRowsSummary = formatQuantiles(firstRowsSamples, { min: 0, median: 0.5, max: 1 });
  console.log(`First rows, ${runCount} runs, empty cache: ${firstRowsSummary}`);

  const { page, stepTimes, firstRowsMillis } = await openViewer();
  const stepLabels = Object.entries({ ...stepTimes, "rows painted": firstRowsMillis }).map(
    ([step, millis]) => `${step} at ${millis?.toFixed(0)} ms`,
  );
  console.log(`One more run, step by step: ${stepLabels.join(", ")}`);
  const loadedRowCount = await page.waitForFunction(
    (targetRowCount) => {
      scrollTo(0, document.body.scrollHeight);
      const lastRow = document.querySelector(".entries li:last-child");
      const rowCount = Number(lastRow?.getAttribute("aria-posinset"));
      const isListComplete = rowCount === Number(lastRow?.getAttribute("aria-setsize"));
      return rowCount >= targetRowCount || isListComplete ? rowCount : false;
    },
    targetRowCount,
    { timeout: 300_000 },
  );
  const frameSamples = await page.evaluate(
    async ({ frameCount, pixelsPerFrame }) => {
      const waitForFrame = () => new Promise((resolve) => requestAnimationFrame(resolve));
      const durations = [];
      let previousMillis = await waitForFrame();
      while (durations.length < frameCount) {
        scrollBy(0, -pixelsPerFrame);
        const currentMillis = await waitForFrame();
        durations.push(currentMillis - previousMillis);
        previousMillis = currentMillis;
      }
      return durations;
    },
    { frameCount: FRAME_COUNT, pixelsPerFrame: PIXELS_PER_FRAME },
  );
  const frameSummary = formatQuantiles(frameSamples, { median: 0.5, p95: 0.95, p99: 0.99, max: 1 });
  const rowCount = await loadedRowCount.jsonValue();
  console.log(`Frames, scrolling ${PIXELS_PER_FRAME} px each at ${rowCount} rows: ${frameSummary}`);

  const medianMillis = computeQuantile(firstRowsSamples, 0.5);
  if (medianMillis > MAX_FIRST_ROWS_MILLIS) {
    console.error(
      `error: median time to first rows is ${medianMillis.toFixed(1)} ms, expected at most ${MAX_FIRST_ROWS_MILLIS} ms`,
    );
    process.exitCode = 1;
  }
} finally {
  await browser.close();
}
