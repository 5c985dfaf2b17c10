// The activity page: rows, paging, the histogram and scroll restoration.

import { expect, getButton, getRows, getSummaries, getUrlParam, test } from "./fixtures";
import { ADA, createNumberedEntries, createTimestamp, INCIDENT } from "./test-data";

test("rows show time, actor, type and subject, newest first, grouped by local or UTC day", async ({
  page,
  account,
  openViewer,
}) => {
  await account.publishEntries(
    { created_at: "2024-03-04T18:00:00Z", summary: "Before midnight" },
    {
      created_at: "2024-03-04T19:00:00Z",
      summary: "After midnight",
      type: "snooze",
      actor: ADA,
      subject: INCIDENT,
    },
  );
  await openViewer();
  const dayHeadings = getRows(page).getByRole("heading", { level: 2 });
  await expect(getSummaries(page)).toHaveText(["After midnight", "Before midnight"]);
  await expect(getRows(page).first()).toContainText(/00:30:00\s*Ada snooze Disk is full/);
  await expect(dayHeadings).toHaveText(["Tuesday, March 5, 2024", "Monday, March 4, 2024"]);

  await getButton(page, "UTC").click();
  await expect(dayHeadings).toHaveText(["Monday, March 4, 2024"]);
  await expect(getRows(page).first()).toContainText("19:00:00");
  expect(getUrlParam(page, "tz")).toBe("utc");
});

test("the first rows need only one API request", async ({ page, account, openViewer }) => {
  await account.publishEntries(...createNumberedEntries(2));
  let requestCount = 0;
  // Only the first request receives a response.
  await page.route("**/v1/**", async (route) => {
    requestCount++;
    if (requestCount === 1) await route.continue();
  });
  await openViewer();
  await expect(getSummaries(page)).toHaveText(["Number 1", "Number 0"]);
});

test("scrolling loads 10,000 rows and renders fewer than 50", async ({ page, account, openViewer }) => {
  await account.publishEntries(...createNumberedEntries(10_000));
  await openViewer();
  await page.waitForFunction(() => {
    scrollTo(0, document.body.scrollHeight);
    return document.querySelector('[aria-posinset="10000"][aria-setsize="10000"]');
  });
  await expect(page.getByText("10,000 entries in all")).toBeVisible();
  await expect(getSummaries(page).last()).toHaveText("Number 0");

  await page.evaluate(() => scrollTo(0, document.body.scrollHeight / 2));
  await expect(getSummaries(page).first()).toHaveText(/^Number [45]\d\d\d$/);
  const rowNumbers = (await getSummaries(page).allTextContents()).map((summary) =>
    Number(summary.slice("Number ".length)),
  );
  expect(rowNumbers).toEqual(rowNumbers.map((_, index) => Number(rowNumbers[0]) - index));
  expect(rowNumbers.length).toBeLessThan(50);
  await expect(getRows(page).nth(Math.floor(rowNumbers.length / 2))).toBeInViewport();
});

test("an empty page with a cursor does not end the list", async ({ page, account, openViewer }) => {
  await account.publishEntries(...createNumberedEntries(3));
  await page.route(/entries\?order=desc&limit=100$/, async (route) => {
    const firstPageResponse = await route.fetch({
      url: route.request().url().replace("limit=100", "limit=1"),
    });
    await route.fulfill({ json: { entries: [], next_cursor: (await firstPageResponse.json()).next_cursor } });
  });
  // Feed requests receive no response, so that the backfill cannot add the skipped entry.
  await page.route("**/feed?*", () => {});
  await openViewer();
  await expect(getSummaries(page)).toHaveText(["Number 1", "Number 0"]);
});

test("dragging on the histogram sets the time range to the selected bars", async ({
  page,
  account,
  openViewer,
}) => {
  await account.publishEntries(...createNumberedEntries(60), {
    created_at: createTimestamp(1),
    outcome: "failure",
  });
  await openViewer();
  const histogram = page.getByRole("region", { name: "Histogram" });
  await expect(histogram).toContainText(/61 entries\s*1 failed/);

  const { x, y, width } = (await page.getByRole("slider").boundingBox()) ?? { x: 0, y: 0, width: 0 };
  // The plot has 60 bars of one minute. Drag from the centre of bar 12 to the centre of bar 10.
  await page.mouse.move(x + (width * 12.5) / 60, y + 20);
  await page.mouse.down();
  await page.mouse.move(x + (width * 10.5) / 60, y + 20, { steps: 3 });
  await expect(histogram).toContainText("3 entries Mar 4, 2024, 15:40 – 15:43");
  await page.mouse.up();

  await expect(getSummaries(page)).toHaveText(["Number 12", "Number 11", "Number 10"]);
  expect([getUrlParam(page, "since"), getUrlParam(page, "until")]).toEqual([
    createTimestamp(600),
    createTimestamp(780),
  ]);
});

test("histogram bars align to local days and are selectable by keyboard", async ({
  page,
  account,
  openViewer,
}) => {
  const timestamps = [
    "2024-01-05T00:00:00Z",
    "2024-03-03T18:29:59Z",
    "2024-03-03T18:30:00Z",
    "2024-03-04T18:29:00Z",
  ];
  await account.publishEntries(
    ...timestamps.map((timestamp) => ({ created_at: timestamp, summary: timestamp })),
  );
  await openViewer();
  const slider = page.getByRole("slider");
  await expect(slider).toHaveAttribute("aria-valuetext", "Mar 4, 2024 – Mar 5, 2024: 2 entries");
  await slider.press("End");
  await slider.press("Shift+ArrowLeft");
  await slider.press("Enter");
  await expect(getSummaries(page)).toHaveText(timestamps.slice(1).reverse());
  expect(getUrlParam(page, "since")).toBe("2024-03-02T18:30:00.000Z");
});

test("histogram bars align to local months over several years", async ({ page, account, openViewer }) => {
  // In the tests' time zone, March 2024 starts at 18:30 UTC on 29 February.
  const timestamps = ["2019-01-05T00:00:00Z", "2024-02-29T18:29:59Z", "2024-02-29T18:30:00Z"];
  await account.publishEntries(...timestamps.map((timestamp) => ({ created_at: timestamp })));
  await openViewer();
  const slider = page.getByRole("slider");
  await expect(slider).toHaveAttribute("aria-valuetext", "Mar 1, 2024 – Apr 1, 2024: 1 entry");
  await slider.press("End");
  await slider.press("Enter");
  expect(getUrlParam(page, "since")).toBe("2024-02-29T18:30:00.000Z");
});

test("the histogram uses UTC if the server does not know the time zone", async ({
  page,
  account,
  openViewer,
}) => {
  await account.publishEntries({ created_at: "2024-01-05T00:00:00Z" }, { created_at: createTimestamp(0) });
  await page.route(/time_zone=Asia/, (route) =>
    route.continue({ url: route.request().url().replace("Asia", "Unknown") }),
  );
  await openViewer();
  await expect(page.getByRole("slider")).toHaveAttribute(
    "aria-valuetext",
    /^Mar 4, 2024, 05:30 .*: 1 entry$/,
  );
});

test("the histogram counts entries that are decades apart", async ({ page, account, openViewer }) => {
  await account.publishEntries(
    { created_at: "1970-01-01T00:00:01Z" },
    { created_at: "1999-05-05T00:00:00Z" },
    {},
  );
  await openViewer();
  await expect(page.getByRole("region", { name: "Histogram" })).toContainText("3 entries");
});

test("Back restores the scroll position", async ({ page, account, openViewer }) => {
  await account.publishEntries(
    ...createNumberedEntries(500).map((entry) => ({ ...entry, subject: INCIDENT })),
  );
  await openViewer();
  await page.waitForFunction(() => {
    // Rows are 61 px high, so this offset renders row 196, which is `Number 304`.
    scrollTo(0, 12_000);
    return document.querySelector('[aria-posinset="196"]');
  });
  const targetRow = page.locator('[aria-posinset="196"]');
  await targetRow.getByRole("link", { name: INCIDENT.name }).click();
  await expect(getSummaries(page).first()).toHaveText("Number 0");
  await page.goBack();
  await expect(targetRow.getByText("Number 304")).toBeInViewport();
});
