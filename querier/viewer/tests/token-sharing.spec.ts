// Expired tokens on pages that read no entries, and their replacement by another tab's token.

import type { Page } from "@playwright/test";
import { expect, getButton, getHeading, getRows, getSummaries, test } from "./fixtures";
import { INCIDENT_ENTRIES } from "./test-data";

async function submitToken(page: Page, token: string): Promise<void> {
  await page.getByLabel("Token").fill(token);
  await getButton(page, "Sign in").click();
}

for (const [pageName, query, tokenOptions] of [
  ["the account picker", "", { account: "*" }],
  ["a link to another account", "account=other", {}],
  ["a page that needs another scope", "", { scope: "publish" }],
] as const) {
  test(`an expired token is reported instead of ${pageName}`, async ({ page, openViewer }) => {
    await openViewer(query, { ...tokenOptions, ttlSeconds: -600 });
    await expect(getHeading(page, "Your token has expired")).toBeVisible();
  });
}

test("a new token in one tab replaces an expired one in another, if it can show that tab's view", async ({
  page,
  context,
  account,
  openViewer,
}) => {
  await account.publishEntries(...INCIDENT_ENTRIES);
  await openViewer("type=resolve", { ttlSeconds: -600 });
  await expect(getHeading(page, "Your token has expired")).toBeVisible();
  const secondTab = await context.newPage();
  await secondTab.goto(`${account.devServer.url}/ui#token=${account.createToken({ account: "other" })}`);
  await expect(getHeading(secondTab, "No entries yet")).toBeVisible();
  await expect(getHeading(page, "Your token has expired")).toBeVisible();

  const thirdTab = await context.newPage();
  await thirdTab.goto(`${account.devServer.url}/ui#token=malformed`);
  await expect(getHeading(thirdTab, "That is not a token")).toBeVisible();
  await submitToken(thirdTab, account.createToken());
  await expect(getSummaries(page)).toHaveText(["Cleared old uploads"]);
  await expect(getHeading(secondTab, "No entries yet")).toBeVisible();
});

test("a tab whose token is rejected after sign-in adopts another tab's token", async ({
  page,
  context,
  account,
}) => {
  await account.publishEntries(...INCIDENT_ENTRIES);
  const oldToken = account.createToken();
  const newToken = account.createToken();
  await page.goto(`${account.devServer.url}/ui#token=${oldToken}`);
  await expect(getRows(page)).toHaveCount(4);
  const secondTab = await context.newPage();
  await secondTab.goto(`${account.devServer.url}/ui#token=${newToken}`);
  await expect(getRows(secondTab)).toHaveCount(4);

  await page.route("**/v1/**", (route) =>
    route.request().headers().authorization === `Bearer ${oldToken}`
      ? route.fulfill({ status: 401 })
      : route.continue(),
  );
  await page.waitForRequest((request) => request.headers().authorization === `Bearer ${newToken}`);
  await expect(getRows(page)).toHaveCount(4);
});
