// A token for all accounts: the server's account list, and the view of every account's entries.

import { TestAccount } from "./dev-server";
import {
  expect,
  getButton,
  getLink,
  getPanel,
  getProperty,
  getRows,
  getSummaries,
  getTopValues,
  getUrlParam,
  test,
} from "./fixtures";
import { createTimestamp, INCIDENT } from "./test-data";

test("the account list is filtered by prefix, and paged", async ({ page, account, openViewer }) => {
  // A page has 50 accounts. The suffixes 10 to 64 have two digits, so they sort in numeric order.
  const accountNames = Array.from({ length: 55 }, (_, index) => `${account.name}-${index + 10}`);
  await account.publishEntries(...accountNames.map((name) => ({ account: name, summary: `In ${name}` })));
  await openViewer("", { account: "*" });
  await page.getByRole("textbox", { name: "Account" }).fill(account.name);
  const options = page.getByRole("list", { name: "Accounts" }).getByRole("button");
  await expect(options).toHaveText(["All accounts", ...accountNames.slice(0, 50), "More accounts…"]);
  await getButton(page, "More accounts").click();
  await getButton(page, `${account.name}-64`).click();
  await expect(getSummaries(page)).toHaveText([`In ${account.name}-64`]);

  await getButton(page, "Account:").click();
  await getButton(page, "All accounts").click();
  await expect(getButton(page, "Account:")).toHaveText("Account: All accounts");
  await expect(getRows(page).first().locator(".account-tag")).toBeVisible();
});

test("entries with one ID in two accounts are listed, opened and erased separately", async ({
  page,
  devServer,
  account,
  openViewer,
  waitForFeedPoll,
}) => {
  const otherAccount = new TestAccount(devServer, `${account.name}:"eu"`);
  // The server has other tests' accounts too, so the view filters by a unique type.
  const sharedFields = { type: account.name, subject: INCIDENT };
  const [id] = await account.publishEntries({
    ...sharedFields,
    created_at: createTimestamp(0),
    summary: "First",
  });
  await otherAccount.publishEntries({ ...sharedFields, id, summary: "Second" });
  await openViewer(`account=*&type=${account.name}&order=asc`, { account: "*" });
  await waitForFeedPoll();
  await otherAccount.publishEntries({ ...sharedFields, summary: "Live" });
  await expect(getSummaries(page)).toHaveText(["First", "Second", "Live"]);
  await expect(page.locator(".account-tag")).toHaveText([account.name, otherAccount.name, otherAccount.name]);

  await getRows(page).nth(1).locator(".time-link").click();
  await page.reload();
  await expect(getProperty(page, "Account")).toHaveText(otherAccount.name);
  await expect(getPanel(page).locator("pre")).toContainText("Second");
  await account.eraseEntries({ ids: [id] });
  await expect(getSummaries(page)).toHaveText(["Redacted", "Second", "Live"]);
  await account.eraseEntries({ before: createTimestamp(60) });
  await expect(getSummaries(page)).toHaveText(["Second", "Live"]);

  await getLink(getPanel(page), "Disk is full").click();
  expect(getUrlParam(page, "account")).toBe(otherAccount.name);
});

test("the top accounts and a row's account narrow the view, and keep its filters", async ({
  page,
  account,
  openViewer,
}) => {
  const otherAccountName = `${account.name}-eu`;
  const type = account.name;
  await account.publishEntries(
    { type },
    { type, account: otherAccountName },
    { type, account: otherAccountName },
    {},
  );
  await openViewer(`account=*&type=${type}`, { account: "*" });
  await expect(getTopValues(page, "Accounts")).toHaveText([`${otherAccountName} 2`, `${account.name} 1`]);
  await getTopValues(page, "Accounts").first().click();
  await expect(getRows(page)).toHaveCount(2);
  await page.goBack();
  await getLink(getRows(page), account.name).click();
  await expect(getRows(page)).toHaveCount(1);
});

test("an account's token cannot open the view of all accounts", async ({ page, openViewer }) => {
  await openViewer("account=*");
  await expect(page.getByRole("heading")).toHaveText("This link is for another account");
});
