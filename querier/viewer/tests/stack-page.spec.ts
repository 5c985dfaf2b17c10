// The stack page: a reject's ID and next step, an unreachable server, and the account that the page names.

import { expect, getHeading, getLink, getPanel, getProperty, test } from "./fixtures";

test("a reject shows its ID and next step, and links to the entry that was kept", async ({
  page,
  account,
  openViewer,
}) => {
  const [id = ""] = await account.publishEntries({ summary: "The original" });
  await account.publishEntries({ id, summary: "A conflict" });
  await openViewer("view=stack", { account: "*", scope: "read admin" });
  const rejectRow = page.getByRole("row").filter({ hasText: account.name });
  await expect(rejectRow).toContainText(id);
  await expect(rejectRow).toContainText(/annal rejected retry annal\.entries\.v1:0:\d+ --new-id/);
  await rejectRow.getByRole("link", { name: "Open the entry that was kept" }).click();
  await expect(getPanel(page)).toContainText("The original");
});

test("an expanded reject stays expanded when another arrives", async ({ page, account, openViewer }) => {
  const [id] = await account.publishEntries({});
  await account.publishEntries({ id, summary: "First conflict" });
  await openViewer("view=stack", { scope: "admin" });
  await page.getByText("Record", { exact: true }).click();
  await account.publishEntries({ id, summary: "Second conflict" });
  await expect(page.locator("details")).toHaveCount(2);
  await expect(page.getByText("First conflict")).toBeVisible();
  await expect(page.getByText("Second conflict")).toBeHidden();
  // The token cannot read entries, and its commands need its account.
  await expect(page.getByRole("link")).toHaveCount(0);
  await expect(page.getByRole("table", { name: "Rejects" })).toContainText(`--account=${account.name}`);
});

test("the state is unknown while the server is unreachable", async ({ page, context, openViewer }) => {
  await openViewer("", { scope: "admin" });
  await expect(getProperty(page, "State")).toHaveText("Running");
  await context.setOffline(true);
  await expect(page.locator(".tile dd")).toHaveText(["Unknown", "Unknown", "Unknown", "Unknown"]);
  await expect(page.locator(".green")).toHaveCount(0);
  await context.setOffline(false);
  await expect(getProperty(page, "State")).toHaveText("Running");
});

test("the page names the account whose rejects it lists, not the URL's", async ({
  page,
  account,
  openViewer,
}) => {
  await openViewer("account=other&view=stack", { scope: "read admin" });
  await expect(page.locator(".top-bar .account")).toHaveText(`Account: ${account.name}`);
  await expect(getHeading(page, `Rejects of ${account.name}`)).toBeVisible();
  await getLink(page, "Activity").click();
  await expect(getHeading(page, "No entries yet")).toBeVisible();

  await openViewer("account=other&view=stack", { account: "*", scope: "read admin" });
  await expect(getHeading(page, "Rejects of all accounts")).toBeVisible();
  await expect(page.locator(".top-bar")).not.toContainText("other");
});
