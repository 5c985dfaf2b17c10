// A newer server may return enum values that this viewer does not recognize.

import { expect, getProperty, test } from "./fixtures";
import { HALTED_STATUS } from "./test-data";

test("an unknown stack state and halt cause are displayed as text", async ({ page, openViewer }) => {
  const unknownHalt = { cause: "disk_full", detail: "the disk is full" };
  const partitions = [{ ...HALTED_STATUS.partitions[0], halted: unknownHalt }];
  const stackStatus = { ...HALTED_STATUS, state: "read_only", partitions };
  await page.route("**/v1/status", (route) => route.fulfill({ json: stackStatus }));
  await openViewer("", { scope: "admin" });
  await expect(getProperty(page, "State")).toHaveText("read only");
  await expect(page.getByRole("table", { name: "Partitions" })).toContainText("Halted: disk full");
});

test("an unknown outcome is not styled as a success", async ({ page, account, openViewer }) => {
  const [entryId] = await account.publishEntries({ outcome: "success" });
  await page.route(`**/entries/${entryId}?*`, async (route) => {
    const entry = await (await route.fetch()).json();
    await route.fulfill({ json: { ...entry, outcome: "denied" } });
  });
  await openViewer(`entry=${entryId}`);
  await expect(getProperty(page, "Outcome")).toHaveText("denied");
  await expect(getProperty(page, "Outcome").locator(".badge")).toHaveClass("badge grey");
  await page.unrouteAll({ behavior: "ignoreErrors" });
});
