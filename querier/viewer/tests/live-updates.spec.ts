// Updates to an open page: new entries, erasures, and retries after failures.

import { expect, getButton, getHeading, getPanel, getRows, getSummaries, test } from "./fixtures";
import { ADA, createNumberedEntries, createTimestamp, INCIDENT, INCIDENT_ENTRIES } from "./test-data";

test("new matching entries are inserted in sort order, even with old IDs", async ({
  page,
  account,
  openViewer,
  waitForFeedPoll,
}) => {
  await openViewer("type=note");
  await expect(getHeading(page, "No entries match")).toBeVisible();
  await waitForFeedPoll();
  await account.publishEntries(...createNumberedEntries(2), { type: "other", summary: "Filtered out" });
  await expect(getSummaries(page)).toHaveText(["Number 1", "Number 0"]);
  await account.publishEntries({ created_at: createTimestamp(30), summary: "Late" });
  await expect(getSummaries(page)).toHaveText(["Number 1", "Late", "Number 0"]);
  await expect(page.getByRole("region", { name: "Histogram" })).toContainText("3 entries");
});

test("new entries do not move the rows while the user has scrolled", async ({
  page,
  account,
  openViewer,
}) => {
  await account.publishEntries(...createNumberedEntries(60));
  await openViewer();
  await expect(page.getByRole("slider")).toBeVisible();
  await page.evaluate(() => scrollTo(0, 1200));
  const targetRow = page.getByText("Number 38");
  await expect(targetRow).toBeInViewport();
  const initialBounds = await targetRow.boundingBox();

  await account.publishEntries({ summary: "New" }, { summary: "Newer" });
  await expect(getButton(page, "2 new entries")).toBeInViewport();
  expect(await targetRow.boundingBox()).toEqual(initialBounds);
  await getButton(page, "2 new entries").click();
  await expect(getSummaries(page).first()).toHaveText("Newer");
  await expect(getSummaries(page).first()).toBeInViewport();
  await expect(getRows(page).first().locator(".time-link")).toBeFocused();
});

test("changes between the first page and the first feed request are applied", async ({
  page,
  account,
  openViewer,
}) => {
  const ids = await account.publishEntries({ summary: "A secret" });
  const publishAndRedact = async () => {
    await account.publishEntries({ summary: "In between" });
    await account.eraseEntries({ ids });
  };
  await page.route("**/feed?*", (route) => publishAndRedact().then(() => route.continue()), {
    times: 1,
  });
  await openViewer("type=note");
  await expect(getSummaries(page)).toHaveText(["In between", "Redacted"]);
});

test("150 entries published before the first feed request are all listed", async ({
  page,
  account,
  openViewer,
}) => {
  await account.publishEntries({ created_at: createTimestamp(-1) });
  await page.route(
    "**/feed?*",
    (route) => account.publishEntries(...createNumberedEntries(150)).then(() => route.continue()),
    {
      times: 1,
    },
  );
  await openViewer();
  await expect(page.getByText("151 entries in all")).toBeVisible();
});

test("a new entry is retained while a search returns empty pages", async ({
  page,
  account,
  openViewer,
  waitForFeedPoll,
}) => {
  await account.publishEntries(
    { created_at: createTimestamp(0), summary: "Rare" },
    { created_at: createTimestamp(1), summary: "Rare too" },
  );
  let isScanning = true;
  await page.route(/entries\?q=rare&order=desc&limit=[13]00/, async (route) => {
    const url = new URL(route.request().url());
    const cursor = url.searchParams.get("cursor");
    if (!isScanning) return route.continue();
    url.searchParams.set("limit", "1");
    let nextCursor = cursor;
    if (nextCursor === null) {
      const firstPageResponse = await route.fetch({ url: url.href });
      nextCursor = (await firstPageResponse.json()).next_cursor;
    }
    await route.fulfill({ json: { entries: [], next_cursor: nextCursor } });
  });
  await openViewer("q=rare");
  await waitForFeedPoll();
  const feedResponse = page.waitForResponse(
    async (response) => response.url().includes("/feed?") && (await response.text()).includes("Rare and new"),
  );
  await account.publishEntries({ summary: "Rare and new" });
  await feedResponse;
  // Wait for the page request that was in flight, and for one that started after the feed response.
  for (const _ of [1, 2]) await page.waitForResponse(/limit=300/);
  isScanning = false;
  await expect(getSummaries(page)).toHaveText(["Rare and new", "Rare"]);
});

test("a redaction is applied while the view's searches return 429", async ({ page, account, openViewer }) => {
  const ids = await account.publishEntries({ summary: "A secret" });
  await page.route("**/feed?q=*", (route) => route.fulfill({ status: 429, json: { detail: "it is busy" } }));
  await openViewer("q=secret");
  await expect(page.locator(".banner")).toBeVisible();
  await page.route(/entries\?.*q=/, (route) =>
    route.fulfill({ status: 429, json: { detail: "it is busy" } }),
  );
  await account.eraseEntries({ ids });
  await expect(getSummaries(page)).toHaveText(["Redacted"]);
});

test("with a timeline token, a redaction clears rows that are off screen too", async ({
  page,
  account,
  openViewer,
  waitForFeedPoll,
}) => {
  // Ada's entry is not the newest, because the newest supplies the heading and so counts as rendered.
  const entries = [...createNumberedEntries(60), { actor: ADA, created_at: createTimestamp(3000) }].map(
    (entry) => ({
      ...entry,
      subject: INCIDENT,
    }),
  );
  const ids = await account.publishEntries(...entries);
  await openViewer("", { timeline: "incident:P1" });
  await waitForFeedPoll();
  await getButton(page, /^Filter$/).click();
  await page.getByLabel("Field").selectOption("actor");
  await expect(page.locator("datalist option")).toHaveAttribute("label", "Ada");
  await account.eraseEntries({ ids: ids.slice(-1) });
  await expect(page.locator("datalist option[label=Ada]")).toHaveCount(0);
});

test("the list reloads from the first page after more than 2,000 new entries", async ({
  page,
  account,
  openViewer,
  waitForFeedPoll,
}) => {
  await account.publishEntries({ created_at: createTimestamp(-1) });
  await openViewer();
  await getRows(page).hover();
  await waitForFeedPoll();
  await account.publishEntries(...createNumberedEntries(2600));
  await getButton(page, "Many new entries").click();
  await expect(getSummaries(page).first()).toHaveText("Number 2599");
});

for (const timeline of [undefined, "incident:P1"]) {
  const tokenKind = timeline ? "a timeline token" : "an account token";
  test(`erasures clear an open page, with ${tokenKind}`, async ({
    page,
    account,
    openViewer,
    waitForFeedPoll,
  }) => {
    const ids = await account.publishEntries(
      { created_at: createTimestamp(0), summary: "Old", subject: { ...INCIDENT, name: null } },
      {
        created_at: createTimestamp(60),
        summary: "A secret",
        subject: INCIDENT,
        actor: ADA,
        details: { card: "4111-1111" },
      },
    );
    await openViewer(`timeline=incident:P1&type=note&entry=${ids[1]}`, { timeline });
    await expect(getPanel(page)).toContainText("4111-1111");
    await expect(getHeading(page, "Disk is full")).toBeVisible();
    await waitForFeedPoll();

    await account.eraseEntries({ ids: ids.slice(1) });
    await expect(getPanel(page).locator("pre")).toContainText('"redacted": true');
    await expect(getSummaries(page)).toHaveText(["Old", "Redacted"]);
    await expect(getRows(page).last()).toContainText("U1");
    expect(await page.content()).not.toMatch(/secret|4111-1111|Ada|Disk is full/);

    await account.eraseEntries({ before: createTimestamp(30) });
    await expect(getSummaries(page)).toHaveText(["Redacted"]);
  });
}

test("a deferred entry that is redacted never shows its content", async ({ page, account, openViewer }) => {
  const olderIds = await account.publishEntries({ summary: "First" });
  await openViewer("type=note");
  await getRows(page).hover();
  const ids = await account.publishEntries({ summary: "A secret" });
  await expect(getButton(page, "1 new entry")).toBeVisible();
  await account.eraseEntries({ ids: [...ids, ...olderIds] });
  await expect(getSummaries(page)).toHaveText(["Redacted"]);
  // Requests receive no response from here on, so the row cannot come from a refetch.
  await page.route("**/v1/**", () => {});
  await getButton(page, "1 new entry").click();
  await expect(getSummaries(page)).toHaveText(["Redacted", "Redacted"]);
});

test("an unreachable or lagging stack shows a banner, retains the rows and catches up", async ({
  page,
  context,
  account,
  openViewer,
}) => {
  await account.publishEntries(...INCIDENT_ENTRIES);
  await openViewer();
  await expect(getRows(page)).toHaveCount(4);
  const banner = page.locator(".banner");
  await context.setOffline(true);
  await expect(banner).toContainText("The server cannot be reached. This page keeps trying");
  await account.publishEntries({ summary: "Meanwhile" });
  await expect(getRows(page)).toHaveCount(4);
  await context.setOffline(false);
  await expect(getSummaries(page).first()).toHaveText("Meanwhile");
  await expect(banner).toHaveCount(0);

  await page.route("**/v1/**", async (route) => {
    const response = await route.fetch();
    await route.fulfill({ response, headers: { ...response.headers(), "annal-lag-seconds": "125" } });
  });
  await expect(banner).toContainText("This stack is 2 min 5 s behind");
  await expect(getRows(page)).toHaveCount(5);
  await page.unrouteAll({ behavior: "ignoreErrors" });
});

test("a request that receives 429 is retried no sooner than Retry-After", async ({
  page,
  account,
  openViewer,
}) => {
  await account.publishEntries(...INCIDENT_ENTRIES);
  const requestTimesMillis: number[] = [];
  await page.route("**/v1/**", (route) => {
    requestTimesMillis.push(performance.now());
    if (requestTimesMillis.length > 1) return route.continue();
    return route.fulfill({ status: 429, headers: { "Retry-After": "2" }, json: { detail: "it is busy" } });
  });
  await openViewer();
  await expect(getRows(page)).toHaveCount(4);
  // `Retry-After` is 2 seconds. The assertion allows 100 ms for timer imprecision.
  expect(Number(requestTimesMillis[1]) - Number(requestTimesMillis[0])).toBeGreaterThan(1900);
});
