// The top values panel: its counts, its buttons, its requests, and what a token may see in it.

import {
  expect,
  getButton,
  getFrame,
  getRows,
  getSummaries,
  getTopValues,
  getUrlParam,
  test,
} from "./fixtures";
import { ADA, BO, createNumberedEntries, createTimestamp, INCIDENT, LOGIN_ENTRIES } from "./test-data";

/** Exceeds `MAX_COOLDOWN_SECONDS` in src/ui/hooks.ts, the longest delay between two counts. */
const RECOUNT_TIMEOUT_MILLIS = 70_000;
const TOP_VALUES_REQUEST_PATTERN = /\/stats\?.*top=/;

test("the panel counts the current result, and a click includes or excludes a value", async ({
  page,
  account,
  openViewer,
}) => {
  await account.publishEntries(...LOGIN_ENTRIES);
  await openViewer(`until=${createTimestamp(200)}`);
  await expect(getTopValues(page, "Types")).toHaveText(["user.login 3", "user.logout 1"]);
  await expect(getTopValues(page, "Actors")).toHaveText(["Ada 3", "Bo 1"]);
  await expect(getTopValues(page, "Addresses")).toHaveText(["203.0.113.9 2", "2001:db8::1 1"]);
  await expect(getTopValues(page, "Outcomes")).toHaveText(["success 2", "failure 1"]);

  await getButton(page, /^Ada 3/).click();
  await expect(getTopValues(page, "Outcomes")).toHaveText(["success 2"]);
  await getButton(page, 'Exclude ip:"2001:db8::1"').click();
  await expect(getSummaries(page)).toHaveText(["Ada out", "Ada in"]);
  expect(getUrlParam(page, "q")).toBe('actor:user:U1 -ip:"2001:db8::1"');
  expect(getUrlParam(page, "until")).toBe(createTimestamp(200));
});

test("the counts include new entries, and a redacted value disappears before it is recounted", async ({
  page,
  account,
  openViewer,
}) => {
  const [firstId] = await account.publishEntries({ context: { ip: "192.0.2.1" } });
  await openViewer();
  await expect(getTopValues(page, "Addresses")).toHaveText(["192.0.2.1 1"]);
  const [secondId] = await account.publishEntries({ context: { ip: "192.0.2.1" } });
  await expect(getTopValues(page, "Addresses")).toHaveText(["192.0.2.1 2"], {
    timeout: RECOUNT_TIMEOUT_MILLIS,
  });
  // The recount never receives a response.
  await page.route(TOP_VALUES_REQUEST_PATTERN, () => {});
  await account.eraseEntries({ ids: [firstId, secondId] });
  await expect(page.getByText("192.0.2.1")).toHaveCount(0);
});

test("the page sends one stats request at a time, and waits for Retry-After", async ({
  page,
  account,
  openViewer,
}) => {
  await account.publishEntries(...LOGIN_ENTRIES);
  const requestTimesMillis: number[] = [];
  let activeRequestCount = 0;
  let maxActiveRequestCount = 0;
  await page.route("**/stats?*", async (route) => {
    requestTimesMillis.push(performance.now());
    if (requestTimesMillis.length === 1)
      return route.fulfill({ status: 429, headers: { "Retry-After": "2" } });
    maxActiveRequestCount = Math.max(maxActiveRequestCount, ++activeRequestCount);
    const response = await route.fetch();
    activeRequestCount--;
    await route.fulfill({ response });
  });
  await openViewer();
  for (const heading of ["Types", "Actors", "Addresses", "Outcomes"])
    await expect(getTopValues(page, heading)).not.toHaveCount(0);
  expect(maxActiveRequestCount).toBe(1);
  // `Retry-After` is 2 seconds. The assertion allows 100 ms for timer imprecision.
  expect(Number(requestTimesMillis[1]) - Number(requestTimesMillis[0])).toBeGreaterThan(1900);
  await page.unrouteAll({ behavior: "ignoreErrors" });
});

test("a failed count affects neither the list nor the other fields", async ({
  page,
  account,
  openViewer,
}) => {
  await account.publishEntries(...LOGIN_ENTRIES);
  await page.route(/group_by=ip/, (route) => route.fulfill({ status: 503, json: { detail: "it is busy" } }));
  await openViewer();
  await expect(page.getByRole("complementary")).toContainText("Cannot be counted now. It is busy.");
  await expect(getTopValues(page, "Outcomes")).toHaveCount(2);
  await expect(getRows(page)).toHaveCount(5);
  await expect(page.locator(".live-indicator")).toHaveText("Live");
  await page.unroute(/group_by=ip/);
  await expect(getTopValues(page, "Addresses")).toHaveCount(2);
});

test("in a 360 px viewport, the panel sends no request until it is expanded", async ({
  page,
  account,
  openViewer,
  waitForFeedPoll,
}) => {
  await page.setViewportSize({ width: 360, height: 740 });
  await account.publishEntries(...LOGIN_ENTRIES);
  const requestUrls: string[] = [];
  page.on("request", (request) => requestUrls.push(request.url()));
  await openViewer();
  await waitForFeedPoll();
  expect(requestUrls.filter((url) => TOP_VALUES_REQUEST_PATTERN.test(url))).toEqual([]);
  await getButton(page, "Top values").click();
  await getButton(page, "Exclude type:user.login").click();
  await expect(getSummaries(page)).toHaveText(["Bo paid", "Ada out"]);
  await expect(getTopValues(page, "Types")).toHaveCount(2);
});

test("the panel filters an embedded viewer", async ({ page, account, hostOrigin }) => {
  await account.publishEntries(...LOGIN_ENTRIES);
  await page.route("**/audit-token", (route) => route.fulfill({ body: account.createToken() }));
  await page.setViewportSize({ width: 800, height: 800 });
  await page.goto(hostOrigin);
  await getButton(getFrame(page), "Top values").click();
  await getButton(getFrame(page), /^failure 1/).click();
  await expect(getSummaries(getFrame(page))).toHaveText(["Bo denied"]);
});

test("a timeline token counts only its timeline, and detects the redaction of an entry that is not loaded", async ({
  page,
  account,
  openViewer,
}) => {
  const timelineEntries = createNumberedEntries(120).map((entry) => ({
    ...entry,
    subject: INCIDENT,
    actor: ADA,
  }));
  await account.publishEntries(...LOGIN_ENTRIES, ...timelineEntries);
  const ids = await account.publishEntries({ subject: INCIDENT, actor: BO, context: { ip: "192.0.2.1" } });
  await openViewer("", { timeline: "incident:P1" });
  await expect(getTopValues(page, "Types")).toHaveText(["note 121"]);
  await expect(getTopValues(page, "Actors")).toHaveText(["Ada 120", "U2 1"]);
  await expect(getTopValues(page, "Addresses")).toHaveText(["192.0.2.1 1"]);
  await expect(page.getByRole("complementary")).toContainText(/Outcomes\s*None/);
  await account.eraseEntries({ ids });
  await expect(page.getByText("192.0.2.1")).toHaveCount(0, { timeout: RECOUNT_TIMEOUT_MILLIS });
});
