// Typed and pasted text in the search box, the filter menu and the account form.

import {
  addFilter,
  expect,
  getButton,
  getRows,
  getSearchBox,
  getSummaries,
  getUrlParam,
  test,
} from "./fixtures";
import { INCIDENT_ENTRIES } from "./test-data";

test("the search box reverts to the active search when the view changes", async ({
  page,
  account,
  openViewer,
}) => {
  await account.publishEntries(...INCIDENT_ENTRIES);
  await openViewer("q=ada");
  const searchBox = getSearchBox(page);
  const viewChanges = [
    () => addFilter(page, "Type", "notify"),
    () => getButton(page, "Show oldest first").click(),
    () => page.goBack(),
  ];
  for (const changeView of viewChanges) {
    await searchBox.fill("not submitted");
    await changeView();
    await expect(searchBox).toHaveValue("ada");
  }
});

test("a pasted account name and filter value are trimmed", async ({ page, account, openViewer }) => {
  await account.publishEntries(...INCIDENT_ENTRIES);
  await openViewer("", { account: "*" });
  await page.getByRole("textbox", { name: "Account" }).fill(` ${account.name}\t`);
  await page.keyboard.press("Enter");
  await expect(getRows(page)).toHaveCount(4);
  await addFilter(page, "Actor", "\u00a0user:U1 ");
  await expect(getSummaries(page)).toHaveText(["Looking into it"]);
  await addFilter(page, "Type", "  ");
  await expect(page.getByRole("combobox", { name: "Value" })).toBeVisible();
  expect(getUrlParam(page, "type")).toBeNull();
});

test("a filter value is not trimmed if a loaded entry has exactly that value", async ({
  page,
  account,
  openViewer,
}) => {
  await account.publishEntries({ correlation_id: "a ", summary: "Padded" }, { correlation_id: "a" });
  await openViewer();
  await expect(getRows(page)).toHaveCount(2);
  await addFilter(page, "Correlation ID", "a ");
  await expect(getSummaries(page)).toHaveText(["Padded"]);
});
