// The stack page, and account selection with a token for all accounts.

import { TestAccount } from "./dev-server";
import {
  expect,
  getButton,
  getHeading,
  getLink,
  getProperty,
  getRows,
  getSummaries,
  getUrlParam,
  test,
} from "./fixtures";
import { HALTED_STATUS, INCIDENT_ENTRIES } from "./test-data";

test("an admin token shows the partitions and pages through its account's rejects", async ({
  page,
  account,
  openViewer,
}) => {
  const [id] = await account.publishEntries({});
  // A page has 20 rejects, so 21 need a second page.
  // The gateway refuses conflicting entries in one request.
  for (let index = 0; index < 21; index++) await account.publishEntries({ id, summary: `Conflict ${index}` });
  await openViewer("", { scope: "read admin" });
  await getLink(page, "Stack").click();
  await expect(getProperty(page, "State")).toHaveText("Running");
  await expect(page.getByRole("table", { name: "Partitions" })).toContainText("annal.entries.v1:0");

  const rejectRows = page.getByRole("table", { name: "Rejects" }).locator("tbody tr");
  await expect(rejectRows).toHaveCount(20);
  await getButton(page, "Older").click();
  await expect(rejectRows).toHaveText([/id_conflict.*Conflict 0/]);
});

test("a token with only the admin scope shows lag, halts and gaps", async ({ page, openViewer }) => {
  await page.route("**/v1/status", (route) => route.fulfill({ json: HALTED_STATUS }));
  await openViewer("", { scope: "admin" });
  await expect(getProperty(page, "Lag")).toHaveText("1 min 35 s");
  await expect(getProperty(page, "Records behind")).toHaveText("1,234");
  await expect(page.getByText("restore a snapshot")).toContainText("offset 48211");
  await expect(page.getByRole("table", { name: "Gaps" })).toContainText(/100 to 249.*ops\s*Lost disk/);
});

test("a partition without an owner is shown as having no creator", async ({ page, openViewer }) => {
  const partitions = [{ ...HALTED_STATUS.partitions[1], owner: null }];
  await page.route("**/v1/status", (route) => route.fulfill({ json: { ...HALTED_STATUS, partitions } }));
  await openViewer("", { scope: "admin" });
  await expect(page.getByRole("table", { name: "Partitions" })).toContainText("No creator");
});

test("the stack page resumes its polling interval after a 503", async ({ page, openViewer }) => {
  let requestCount = 0;
  await page.route("**/v1/status", (route) => {
    requestCount++;
    if (requestCount === 1) return route.fulfill({ status: 503, headers: { "Retry-After": "2" } });
    const state = requestCount === 2 ? "halted" : "running";
    return route.fulfill({ json: { ...HALTED_STATUS, state } });
  });
  await openViewer("", { scope: "admin" });
  await expect(getProperty(page, "State")).toHaveText("Running");
});

test("a token without the admin scope cannot open the stack page", async ({ page, account, openViewer }) => {
  await account.publishEntries(...INCIDENT_ENTRIES);
  await openViewer("view=stack");
  await expect(getHeading(page, "This token cannot see this page")).toBeVisible();
  await getLink(page, "See what this token can read").click();
  await expect(getRows(page)).toHaveCount(4);
  await expect(getLink(page, "Stack")).toHaveCount(0);
});

test("a token for all accounts can select an account and lists recent accounts", async ({
  page,
  devServer,
  account,
  openViewer,
}) => {
  const otherAccount = new TestAccount(devServer, `${account.name}/eu west`);
  await Promise.all([
    account.publishEntries({ summary: "First account" }),
    otherAccount.publishEntries({ summary: "Second account" }),
  ]);
  const selectAccount = async (name: string) => {
    await page.getByRole("textbox", { name: "Account" }).fill(name);
    await page.keyboard.press("Enter");
  };
  await openViewer("", { account: "*" });
  await selectAccount(account.name);
  await expect(getSummaries(page)).toHaveText(["First account"]);
  await getButton(page, "Account:").click();
  await selectAccount(otherAccount.name);
  await expect(getSummaries(page)).toHaveText(["Second account"]);
  expect(getUrlParam(page, "account")).toBe(otherAccount.name);

  await page.reload();
  await getButton(page, "Account:").click();
  await page.getByRole("button", { name: account.name, exact: true }).click();
  await expect(getSummaries(page)).toHaveText(["First account"]);
});
