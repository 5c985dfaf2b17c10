// Time ranges: single days, daylight saving time, and histogram bars at the edges of a range.

import type { Page } from "@playwright/test";
import { expect, getButton, getLink, getRows, getSummaries, getUrlParam, test } from "./fixtures";
import { createNumberedEntries, createTimestamp } from "./test-data";

const getRange = (page: Page) => [getUrlParam(page, "since"), getUrlParam(page, "until")];

for (const key of ["Home", "End"]) {
  test(`the count of the bar that ${key} selects equals the number of entries in its range`, async ({
    page,
    account,
    openViewer,
  }) => {
    await account.publishEntries(...createNumberedEntries(400));
    // Bars are 5 minutes wide, and the range includes 2 minutes of the first and of the last.
    await openViewer(`since=${createTimestamp(3 * 60)}&until=${createTimestamp(362 * 60)}`);
    const slider = page.getByRole("slider");
    await slider.press(key);
    await expect(slider).toHaveAttribute("aria-valuetext", /: 2 entries$/);
    await slider.press("Enter");
    await expect(page.getByText("2 entries in all")).toBeVisible();
  });
}

test("a range shorter than a minute has no bar outside it", async ({ page, openViewer, account }) => {
  await account.publishEntries(...createNumberedEntries(1));
  await openViewer(`since=${createTimestamp(0)}&until=${createTimestamp(5)}`);
  await expect(page.locator(".plot .bar")).toHaveCount(5);
});

test.describe("on the day that clocks go back", () => {
  // In New York, 01:00 to 02:00 occurs twice on 3 November 2024: from 05:00 UTC, and from 06:00 UTC.
  test.use({ timezoneId: "America/New_York" });

  test("an unchanged bound is preserved, and an edited one keeps its offset", async ({
    page,
    openViewer,
  }) => {
    const since = "2024-11-03T06:10:00.250Z";
    const until = "2024-11-03T06:40:00.000Z";
    await openViewer(`since=${since}&until=${until}`);
    await getButton(page, "Range").click();
    await getButton(page, "Set range").click();
    expect(getRange(page)).toEqual([since, until]);
    await getButton(page, "Range").click();
    await page.getByLabel("To (local time)").fill("2024-11-03T01:50");
    await getButton(page, "Set range").click();
    expect(getRange(page)).toEqual([since, "2024-11-03T06:50:00.000Z"]);
  });

  test("a range across the change names both offsets", async ({ page, openViewer }) => {
    await openViewer("since=2024-11-03T05:30:00Z&until=2024-11-03T06:30:00Z");
    await expect(getButton(page, "Range")).toContainText("01:30 EDT – 01:30 EST");
  });

  test("one click on a day heading selects its 25 hours and keeps the filters", async ({
    page,
    account,
    openViewer,
  }) => {
    const timestamps = [
      "2024-11-03T03:59:59Z",
      "2024-11-03T04:00:00Z",
      "2024-11-04T04:59:59Z",
      "2024-11-04T05:00:00Z",
    ];
    await account.publishEntries(
      ...timestamps.map((timestamp) => ({ created_at: timestamp, summary: timestamp })),
    );
    await openViewer("type=note&order=asc");
    await getLink(page, "Sunday, November 3, 2024").click();
    await expect(getSummaries(page)).toHaveText(timestamps.slice(1, 3));
    await expect(getButton(page, "Range")).toHaveText("Range: Nov 3, 2024");
    expect(getUrlParam(page, "type")).toBe("note");

    await page.goBack();
    await expect(getRows(page)).toHaveCount(4);
    await page.locator(".sticky-overlay .day-heading a").click();
    await expect(getSummaries(page)).toHaveText(timestamps.slice(0, 1));
  });
});

test("the range menu selects a day in the view's time zone", async ({ page, openViewer }) => {
  await page.clock.setFixedTime("2024-03-04T20:00:00Z");
  await openViewer();
  await getButton(page, "Range").click();
  await getButton(page, "Yesterday").click();
  expect(getRange(page)).toEqual(["2024-03-03T18:30:00.000Z", "2024-03-04T18:30:00.000Z"]);
  await getButton(page, "UTC").click();
  await getButton(page, "Range").click();
  await page.getByLabel("Day (UTC)").fill("2024-02-29");
  expect(getRange(page)).toEqual(["2024-02-29T00:00:00.000Z", "2024-03-01T00:00:00.000Z"]);
});
