// Sign-out must remove the token and the query from every tab, including tabs that miss the broadcast.

import type { Page } from "@playwright/test";
import type { TestAccount } from "./dev-server";
import { expect, getButton, getHeading, getRows, getSearchBox, test } from "./fixtures";
import { INCIDENT_ENTRIES } from "./test-data";

/** Signs in with a token for all accounts, selects `account` and searches it. */
async function signInAndSearch(page: Page, account: TestAccount): Promise<void> {
  await account.publishEntries(...INCIDENT_ENTRIES);
  await page.goto(`${account.devServer.url}/ui#token=${account.createToken({ account: "*" })}`);
  await page.getByRole("textbox", { name: "Account" }).fill(account.name);
  await page.keyboard.press("Enter");
  await getSearchBox(page).fill("ada");
  await page.keyboard.press("Enter");
  await expect(getRows(page)).toHaveCount(2);
}

async function duplicateTab(page: Page): Promise<Page> {
  const newTab = await page.context().newPage();
  await newTab.goto(page.url());
  await expect(getRows(newTab)).toHaveCount(2);
  return newTab;
}

/** Asserts that the tab shows the sign-in form, has no query string, and stores only the theme. */
async function expectSignedOut(page: Page): Promise<void> {
  await expect(getHeading(page, "Sign in")).toBeVisible();
  await expect(page).toHaveURL(/\/ui$/);
  const getStorageKeys = () => [...Object.keys(localStorage), ...Object.keys(sessionStorage)];
  await expect.poll(() => page.evaluate(getStorageKeys)).toEqual(["annal.theme"]);
}

test("sign-out applies to a tab that was on another site at the time", async ({
  page,
  account,
  hostOrigin,
}) => {
  await signInAndSearch(page, account);
  const secondTab = await duplicateTab(page);
  await secondTab.goto(`${hostOrigin}/another-site`);
  await getButton(page, "Sign out").click();
  await secondTab.goBack();
  await expectSignedOut(secondTab);
  await page.reload();
  await expectSignedOut(page);
});

test("sign-out clears storage, the URL and earlier history entries in every tab", async ({
  page,
  account,
}) => {
  await signInAndSearch(page, account);
  const secondTab = await duplicateTab(page);
  await getButton(page, "Sign out").click();
  await expectSignedOut(page);
  await expectSignedOut(secondTab);
  await page.goBack();
  await expectSignedOut(page);
});

test("a new sign-in does not restore the previous session's token", async ({ page, account, hostOrigin }) => {
  await signInAndSearch(page, account);
  const secondTab = await duplicateTab(page);
  await secondTab.goto(`${hostOrigin}/another-site`);
  await getButton(page, "Sign out").click();
  const newToken = account.createToken();
  await page.getByLabel("Token").fill(newToken);
  await getButton(page, "Sign in").click();
  await expect(getRows(page)).toHaveCount(4);

  const firstRequest = secondTab.waitForRequest("**/v1/**");
  await secondTab.goBack();
  expect((await firstRequest).headers().authorization).toBe(`Bearer ${newToken}`);
  await expect(getRows(secondTab)).toHaveCount(4);
});

// Playwright disables the back/forward cache, so this test dispatches the event that a restore fires.
test("a page restored from the back/forward cache detects a missed sign-out", async ({ page, account }) => {
  await signInAndSearch(page, account);
  await page.evaluate(() => {
    localStorage.removeItem("annal.session");
    dispatchEvent(new PageTransitionEvent("pageshow", { persisted: true }));
  });
  await expectSignedOut(page);
});

test("a user whose token has expired can still sign out", async ({ page, openViewer }) => {
  await openViewer("q=ada", { ttlSeconds: -600 });
  await expect(getHeading(page, "Your token has expired")).toBeVisible();
  await getButton(page, "Sign out").click();
  await expectSignedOut(page);
});
