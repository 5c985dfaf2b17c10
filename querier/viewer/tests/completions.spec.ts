// The search box: completions, the position of an error, hints and the syntax help.

import type { Route } from "@playwright/test";
import {
  expect,
  getButton,
  getCompletions,
  getHeading,
  getLink,
  getRows,
  getSearchBox,
  getSummaries,
  getUrlParam,
  submitSearch,
  test,
} from "./fixtures";
import { INCIDENT, LOGIN_ENTRIES } from "./test-data";

test("the keyboard completes a field and then its value", async ({ page, account, openViewer }) => {
  await account.publishEntries(...LOGIN_ENTRIES);
  await openViewer();
  const searchBox = getSearchBox(page);
  await searchBox.pressSequentially("ada -ty");
  await expect(getCompletions(page)).toHaveText(["type"]);
  await expect(searchBox).toHaveAttribute("aria-expanded", "true");
  await searchBox.press("ArrowDown");
  const optionId = await page.getByRole("option", { selected: true }).getAttribute("id");
  await expect(searchBox).toHaveAttribute("aria-activedescendant", String(optionId));
  await searchBox.press("Tab");
  await searchBox.pressSequentially("us");
  await expect(getCompletions(page)).toHaveText(["user.login 3", "user.logout 1"]);
  await expect(page.getByText("2 completions")).toHaveAttribute("aria-live", "polite");
  await searchBox.press("ArrowUp");
  await searchBox.press("Enter");
  await expect(searchBox).toHaveValue("ada -type:user.logout ");
  await expect(searchBox).toHaveAttribute("aria-expanded", "false");
  await searchBox.press("Enter");
  await expect(getSummaries(page)).toHaveText(["Ada again", "Ada in"]);
});

test("a click completes a path and a quoted value, and Escape keeps the text", async ({
  page,
  account,
  openViewer,
}) => {
  await account.publishEntries(...LOGIN_ENTRIES);
  await openViewer();
  const searchBox = getSearchBox(page);
  await searchBox.fill("details.t");
  await page.getByRole("option", { name: "details.team" }).click();
  await expect(getCompletions(page)).toHaveText(['On "call" 1']);
  await searchBox.press("Escape");
  await expect(getCompletions(page)).toHaveCount(0);
  await searchBox.pressSequentially('"On \\"c');
  await page.getByRole("option", { name: 'On "call"' }).click();
  await expect(searchBox).toHaveValue('details.team:"On \\"call\\"" ');
  await searchBox.press("Enter");
  await expect(getSummaries(page)).toHaveText(["Bo paid"]);
});

test("a completion inside a group replaces only the value at the caret", async ({
  page,
  account,
  openViewer,
}) => {
  await account.publishEntries(...LOGIN_ENTRIES);
  await openViewer();
  const searchBox = getSearchBox(page);
  await searchBox.fill("type:(user.logout OR )");
  await searchBox.press("ArrowLeft");
  await searchBox.pressSequentially("or");
  await page.getByRole("option", { name: "order.paid" }).click();
  await expect(searchBox).toHaveValue("type:(user.logout OR order.paid)");
});

test("the completions of earlier text are never shown", async ({ page, account, openViewer }) => {
  await account.publishEntries(...LOGIN_ENTRIES);
  await openViewer();
  const searchBox = getSearchBox(page);
  await searchBox.fill("type:o");
  await expect(getCompletions(page)).toHaveText(["order.paid 1"]);
  const delayedRoute = new Promise<Route>((resolve) => page.route(/prefix=u&/, resolve));
  await searchBox.fill("type:u");
  const route = await delayedRoute;
  await expect(getCompletions(page)).toHaveCount(0);
  await Promise.all([
    page.waitForEvent("requestfailed", (request) => request === route.request()),
    searchBox.fill("type:user.logo"),
  ]);
  await route.fulfill({ json: { values: [{ value: "stale", count: 1 }] } });
  await expect(getCompletions(page)).toHaveText(["user.logout 1"]);
});

test("a failed completion does not affect the search", async ({ page, account, openViewer }) => {
  await account.publishEntries(...LOGIN_ENTRIES);
  await page.route("**/values?*", (route) => route.fulfill({ status: 503 }));
  await openViewer();
  await Promise.all([page.waitForResponse("**/values?*"), getSearchBox(page).fill("type:order.*")]);
  await page.keyboard.press("Enter");
  await expect(getSummaries(page)).toHaveText(["Bo paid"]);
  await expect(page.locator(".banner")).toHaveCount(0);
});

test("a timeline token completes only the fields and values of its timeline", async ({
  page,
  account,
  openViewer,
}) => {
  await account.publishEntries(...LOGIN_ENTRIES, {
    type: "trigger",
    subject: INCIDENT,
    details: { disk: "sda" },
  });
  await openViewer("", { timeline: "incident:P1" });
  await getSearchBox(page).fill("details.");
  await expect(getCompletions(page)).toHaveText(["details.disk"]);
  await getSearchBox(page).fill("type:");
  await expect(getCompletions(page)).toHaveText(["trigger 1"]);
});

test("a malformed search marks the position of the error", async ({ page, account, openViewer }) => {
  await account.publishEntries(...LOGIN_ENTRIES);
  await openViewer();
  // The emoji is one code point in the server's offset, and two code units in the input.
  await submitSearch(page, "😀 type:a*b c");
  await expect(getHeading(page, "This search is not valid")).toBeVisible();
  await expect(page.getByRole("alert").locator("mark")).toHaveText("*");
  const searchBox = getSearchBox(page);
  await expect(searchBox).toHaveAttribute("aria-invalid", "true");
  await expect(searchBox).toHaveAccessibleDescription(/column 9/);
  await expect(searchBox).toHaveJSProperty("selectionStart", "😀 type:a".length);
  await getLink(page, "Clear the search").click();
  await expect(getRows(page)).toHaveCount(5);
});

test("an empty result shows the server's hints", async ({ page, account, openViewer }) => {
  await account.publishEntries(...LOGIN_ENTRIES);
  await openViewer("q=tpye:login");
  await expect(page.getByRole("list", { name: "Hints" })).toContainText("tpye");
  await getButton(page, "Clear").click();
  await expect(getRows(page)).toHaveCount(5);
  expect(getUrlParam(page, "q")).toBeNull();
});

test("an empty page with a cursor is reported as a search in progress", async ({ page, openViewer }) => {
  await page.route(/entries\?q=rare&order=desc&limit=100$/, (route) =>
    route.fulfill({ json: { entries: [], next_cursor: "pending" } }),
  );
  // The request for the second page never receives a response.
  await page.route(/cursor=pending/, () => {});
  await openViewer("q=rare");
  await expect(page.getByText("Still searching")).toBeVisible();
  await expect(page.getByText("No entries")).toHaveCount(0);
});

test("the server accepts every example of the syntax help", async ({ page, account, openViewer }) => {
  await openViewer();
  await getButton(page, "Search syntax").click();
  const examples = page.getByRole("dialog", { name: "Search syntax" }).locator("code");
  await expect(examples).toHaveCount(10);
  const headers = { Authorization: `Bearer ${account.createToken()}` };
  for (const example of await examples.allTextContents()) {
    const url = `${account.devServer.url}/v1/accounts/${account.name}/entries?q=${encodeURIComponent(example)}`;
    expect((await fetch(url, { headers })).status, example).toBe(200);
  }
});

test("live updates apply the query language and a relative range", async ({
  page,
  account,
  openViewer,
  waitForFeedPoll,
}) => {
  await account.publishEntries(...LOGIN_ENTRIES, { type: "user.login", summary: "Recent" });
  await openViewer(
    `since=1h30m&q=${encodeURIComponent("(type:user.* OR details.amount:>=100) -outcome:failure")}`,
  );
  await waitForFeedPoll();
  await account.publishEntries(
    { type: "user.login", outcome: "failure", summary: "Excluded" },
    { details: { amount: 99 }, summary: "Too small" },
    { details: { amount: 100 }, summary: "Large" },
  );
  await expect(getSummaries(page)).toHaveText(["Large", "Recent"]);
  await expect(getButton(page, "Range")).toContainText("Since");
  await expect(page.getByRole("region", { name: "Histogram" })).toContainText("2 entries");
});
