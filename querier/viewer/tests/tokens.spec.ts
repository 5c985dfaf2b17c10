// How the viewer stores a token, and reports one that is invalid. Every JWT starts with `eyJ`.

import { join } from "node:path";
import type { Request } from "@playwright/test";
import { DevServer } from "./dev-server";
import { expect, getButton, getHeading, getLink, getRows, test } from "./fixtures";
import { INCIDENT_ENTRIES } from "./test-data";

test("the token is removed from the URL, persists across a reload, and is deleted in every tab at sign-out", async ({
  page,
  context,
  account,
  openViewer,
}) => {
  await account.publishEntries(...INCIDENT_ENTRIES);
  await openViewer();
  await expect(getRows(page)).toHaveCount(4);
  await expect(page).toHaveURL(`${account.devServer.url}/ui?account=${account.name}`);
  await page.reload();
  await expect(getRows(page)).toHaveCount(4);
  expect(await page.evaluate(() => JSON.stringify([localStorage, document.cookie]))).not.toContain("eyJ");
  expect((await page.content()) + account.devServer.process.getOutput()).not.toContain("eyJ");

  const secondTab = await context.newPage();
  await secondTab.goto(page.url());
  await expect(getRows(secondTab)).toHaveCount(4);
  await getButton(page, "Sign out").click();
  await expect(getHeading(secondTab, "Sign in")).toBeVisible();
  await page.reload();
  await expect(getHeading(page, "Sign in")).toBeVisible();
});

test("an expired, malformed or untrusted token shows an error, and a valid token restores the view", async ({
  page,
  account,
  openViewer,
}) => {
  await account.publishEntries(...INCIDENT_ENTRIES);
  const submitToken = async (token: string) => {
    await page.getByLabel("Token").fill(token);
    await getButton(page, "Sign in").click();
  };
  await openViewer("type=resolve", { ttlSeconds: -600 });
  await expect(getHeading(page, "Your token has expired")).toBeVisible();
  await submitToken("tökén");
  await expect(getHeading(page, "That is not a token")).toBeVisible();
  // Replace the signature with 64 zero bytes, which are 86 base64 characters.
  await submitToken(account.createToken().replace(/[^.]+$/, "A".repeat(86)));
  await expect(getHeading(page, "Your token was refused")).toBeVisible();
  await submitToken(` ${account.createToken()} `);
  await expect(getRows(page)).toHaveCount(1);
});

test("a link to another account shows an error instead of the token's own account", async ({
  page,
  openViewer,
}) => {
  await openViewer("account=other");
  await expect(getHeading(page, "This link is for another account")).toBeVisible();
  await getLink(page, "See what this token can read").click();
  await expect(getHeading(page, "No entries yet")).toBeVisible();
});

test("the demo link shows the demo entries with a read-only token", async ({ page, tempDirectory }) => {
  const demoServer = await DevServer.startServer(join(tempDirectory, "demo"), "--demo");
  try {
    const [demoUrl = "", token = ""] = demoServer.process.getOutput().match(/http\S+\/ui#token=(\S+)/) ?? [];
    await page.goto(demoUrl);
    await expect(page.getByRole("region", { name: "Histogram" })).toContainText(/\d{3} entries/);
    await expect(getRows(page).first()).toBeVisible();
    const claims = JSON.parse(Buffer.from(token.split(".")[1] ?? "", "base64url").toString());
    expect(claims).toMatchObject({ account: "acme", scope: "read" });
    // The token expires within 12 hours.
    expect(claims.exp - Date.now() / 1000).toBeLessThanOrEqual(12 * 3600);
  } finally {
    await demoServer.process.killProcess();
  }
});

test("signing out cancels an export", async ({ page, account, openViewer }) => {
  await account.publishEntries(...INCIDENT_ENTRIES);
  await openViewer();
  const isExportRequest = (request: Request) => request.url().includes("/export?");
  // The export request never receives a response.
  await page.route("**/export?*", () => {});
  await getButton(page, "Export").click();
  await Promise.all([page.waitForRequest(isExportRequest), getButton(page, "CSV").click()]);
  const [request] = await Promise.all([
    page.waitForEvent("requestfailed", isExportRequest),
    getButton(page, "Sign out").click(),
  ]);
  expect(request.failure()?.errorText).toBe("net::ERR_ABORTED");
});
