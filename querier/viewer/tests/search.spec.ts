// The toolbar: search, filters, the time range and exports.

import { readFile } from "node:fs/promises";
import type { Page } from "@playwright/test";
import {
  addFilter,
  expect,
  getButton,
  getHeading,
  getLink,
  getRows,
  getSearchBox,
  getSummaries,
  getUrlParam,
  test,
} from "./fixtures";
import { createTimestamp, INCIDENT_ENTRIES } from "./test-data";

/** Downloads the current view in `format`, and returns the file's content. */
async function exportText(page: Page, format: string): Promise<string> {
  await getButton(page, "Export").click();
  const [download] = await Promise.all([page.waitForEvent("download"), getButton(page, format).click()]);
  return readFile(await download.path(), "utf8");
}

async function exportLines(page: Page, format: string): Promise<string[]> {
  return (await exportText(page, format)).trim().split("\n");
}

test("the search and filters are stored in the URL, so Back and shared links restore them", async ({
  page,
  context,
  account,
  openViewer,
}) => {
  await account.publishEntries(...INCIDENT_ENTRIES);
  await openViewer();
  await getSearchBox(page).fill("ada");
  await page.keyboard.press("Enter");
  await expect(getSummaries(page)).toHaveText(["Looking into it", "Called Ada"]);
  await addFilter(page, "Type", "notify");
  await expect(getSummaries(page)).toHaveText(["Called Ada"]);
  expect(page.url()).toBe(`${account.devServer.url}/ui?account=${account.name}&q=ada&type=notify`);

  const secondTab = await context.newPage();
  await secondTab.goto(page.url());
  await expect(getSummaries(secondTab)).toHaveText(["Called Ada"]);
  await secondTab.close();

  await page.goBack();
  await expect(getRows(page)).toHaveCount(2);
  await page.goBack();
  await expect(getRows(page)).toHaveCount(4);
  await expect(getSearchBox(page)).toHaveValue("");
  expect(page.url()).not.toContain("token");
});

test("a repeated filter matches either value, and a chip removes only its own value", async ({
  page,
  account,
  openViewer,
}) => {
  await account.publishEntries(...INCIDENT_ENTRIES);
  await openViewer("actor=user:U1");
  await addFilter(page, "Actor", "user:U2");
  await expect(page.getByRole("list", { name: "Filters" })).toContainText(/Actor\s*Ada\s*Actor\s*Bo/);
  await getLink(page, "Remove Actor user:U1").click();
  await expect(getSummaries(page)).toHaveText(["Cleared old uploads"]);
  await expect(getHeading(page, "Activity")).toBeFocused();
  await page.keyboard.press("j");
  await expect(getRows(page).locator(".time-link")).toBeFocused();
});

test("a time range is entered in the selected time zone and must end after it starts", async ({
  page,
  account,
  openViewer,
}) => {
  await account.publishEntries(...INCIDENT_ENTRIES);
  await openViewer();
  await getButton(page, "Range").click();
  await page.getByLabel("From (local time)").fill("2024-03-04T15:31");
  await page.getByLabel("To (local time)").fill("2024-03-04T15:00");
  await getButton(page, "Set range").click();
  await expect(page.getByRole("alert")).toHaveText("Choose an end that is after the start.");
  await page.getByLabel("To (local time)").fill("2024-03-04T16:00");
  await getButton(page, "Set range").click();
  await expect(getSummaries(page)).toHaveText(["Looking into it"]);
  expect(getUrlParam(page, "since")).toBe(createTimestamp(60));

  await getButton(page, "Range").click();
  await getButton(page, "Last hour").click();
  await expect(getHeading(page, "No entries match")).toBeVisible();
  await getLink(page, "Clear the filters").click();
  await expect(getRows(page)).toHaveCount(4);
});

test("an invalid filter shows the API's error and can be cleared", async ({ page, account, openViewer }) => {
  await account.publishEntries(...INCIDENT_ENTRIES);
  await openViewer("since=yesterday");
  await expect(page.getByRole("alert")).toContainText("since");
  await getLink(page, "Clear the filters").click();
  await expect(getRows(page)).toHaveCount(4);
});

test("an export contains the current view, and a failed export saves nothing", async ({
  page,
  account,
  openViewer,
}) => {
  await account.publishEntries(...INCIDENT_ENTRIES, { correlation_id: "page-7", summary: "Of no timeline" });
  await openViewer("timeline=service:storage&correlation_id=page-7");
  const exportedSummaries = (await exportLines(page, "NDJSON")).map((line) => JSON.parse(line).summary);
  expect(exportedSummaries).toEqual(["Called Ada", "Looking into it"]);
  expect(await exportLines(page, "CSV")).toEqual(
    ["summary", ...exportedSummaries].map((text) => expect.stringContaining(text)),
  );

  await page.route("**/export?*", (route) =>
    route.fulfill({ status: 429, json: { detail: "too many exports" } }),
  );
  await getButton(page, "Export").click();
  await getButton(page, "CSV").click();
  await expect(page.getByRole("alert")).toContainText("nothing was saved. Too many exports.");
});

test("a Parquet export is saved as a complete file", async ({ page, account, openViewer }) => {
  await account.publishEntries(...INCIDENT_ENTRIES);
  await openViewer();
  expect(await exportText(page, "Parquet")).toMatch(/^PAR1.*correlation_id.*PAR1$/s);
});

test("only a CSV export starts with a byte order mark", async ({ page, account, openViewer }) => {
  await account.publishEntries({ summary: "Zoë" });
  await openViewer();
  expect(await exportText(page, "CSV")).toMatch(/^\ufeff"id",.*"Zoë"/s);
  expect(await exportText(page, "NDJSON")).toMatch(/^\{.*"Zoë"/);
});
