// The access log page, and access records in the activity view.

import type { TestAccount } from "./dev-server";
import {
  expect,
  getButton,
  getHeading,
  getLink,
  getPanel,
  getProperty,
  getRows,
  getTableRows,
  test,
} from "./fixtures";
import { HALTED_STATUS } from "./test-data";

async function exportEntries(account: TestAccount): Promise<void> {
  const url = `${account.devServer.url}/v1/accounts/${account.name}/export?format=csv&q=note`;
  const response = await fetch(url, { headers: { Authorization: `Bearer ${account.createToken()}` } });
  expect(await response.text()).toContain("note");
}

test("an admin sees reads and exports, which the activity omits", async ({ page, account, openViewer }) => {
  await account.publishEntries({}, {});
  await exportEntries(account);
  await openViewer("", { scope: "read admin" });
  await expect(getRows(page)).toHaveCount(2);
  await getLink(page, "Access log").click();
  const recordRows = getTableRows(page, "Access log");
  await expect(recordRows.filter({ hasText: /\d+ reads?/ }).last()).toContainText("entries");
  await getButton(page, "Exports").click();
  await expect(recordRows).toHaveText([/test\s*127\.0\.0\.1\s*Export 2 entries, CSV\s*export\s*q$/]);
  await getLink(page, "Activity").click();
  await expect(getRows(page)).toHaveCount(2);
});

test("a record opens in the entry panel, and stays listed after a refetch", async ({
  page,
  account,
  openViewer,
}) => {
  await account.publishEntries({});
  await exportEntries(account);
  await openViewer("view=access-log", { scope: "read admin" });
  await getButton(page, "Exports").click();
  await expect(getTableRows(page, "Access log")).toHaveCount(1);
  await getTableRows(page, "Access log").getByRole("link").click();
  await expect(getProperty(getPanel(page), "Type")).toContainText("annal.access");
  await expect(getPanel(page)).toContainText("token_id");
  // The second request for notices follows the refetch of the first page.
  for (let pollIndex = 0; pollIndex < 2; pollIndex++)
    await page.waitForResponse(/feed\?type=annal\.redaction(?!.*cursor=now)/);
  await expect(getRows(page)).toHaveText([/Export completed: 1 entry/]);
});

test("the page warns if the server records nothing", async ({ page, openViewer }) => {
  const access_log = { state: "disabled", pending_records: 0, dropped_records: 0 };
  await page.route("**/v1/status", (route) => route.fulfill({ json: { ...HALTED_STATUS, access_log } }));
  await openViewer("view=access-log", { scope: "read admin" });
  await expect(page.getByText("This server records no reads or exports.")).toBeVisible();
});

for (const pageName of ["access-log", "retention"]) {
  test(`the page ${pageName} requires the scope admin`, async ({ page, openViewer }) => {
    await openViewer(`view=${pageName}`);
    await expect(getHeading(page, "This token cannot see this page")).toBeVisible();
    await expect(page.getByRole("navigation", { name: "Pages" })).toHaveCount(0);
  });
}
