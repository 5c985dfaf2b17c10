// The entry panel: properties, field changes, exact JSON and keyboard control.

import {
  expect,
  getButton,
  getHeading,
  getPanel,
  getProperty,
  getRows,
  getSearchBox,
  getUrlParam,
  test,
} from "./fixtures";
import { ADA, INCIDENT_ENTRIES } from "./test-data";

test("the panel shows an entry's position and copies its JSON without rounding numbers", async ({
  page,
  context,
  account,
  openViewer,
}) => {
  const details = '{"z":1.10,"7":123456789012345678901234567890,"__proto__":{"a":[1,2]}}';
  await account.devServer.postJson(
    "entries",
    `{"account":"${account.name}","type":"pay","details":${details},"extra":1}`,
  );
  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  await openViewer();
  await getRows(page).locator(".icon-badge").click();

  await expect(getProperty(page, "Position")).toHaveText(/^annal\.entries\.v1:0:\d+$/);
  await expect(getPanel(page).locator("h3 + dl > div")).toHaveText([
    "z1.10",
    "7123456789012345678901234567890",
    "__proto__.a[1,2]",
  ]);
  await getButton(page, "Copy JSON").click();
  await expect(getButton(page, "Copied")).toBeVisible();
  const headers = { Authorization: `Bearer ${account.createToken()}` };
  const apiResponse = await fetch(
    `${account.devServer.url}/v1/accounts/${account.name}/entries/${getUrlParam(page, "entry")}`,
    { headers },
  );
  const clipboardText = await page.evaluate(() => navigator.clipboard.readText());
  expect(clipboardText.replace(/\s/g, "")).toBe(await apiResponse.text());
});

test("each documented change format is shown as before and after values", async ({
  page,
  account,
  openViewer,
}) => {
  const formatCases: [details: object, expectedRows: string[][]][] = [
    [
      {
        before: { unchanged: 1, plan: { tier: "free" }, removed: true },
        after: { unchanged: 1, plan: { tier: "paid" } },
      },
      [
        ["plan.tier", "free", "paid"],
        ["removed", "true", "none"],
      ],
    ],
    [{ before: null, after: { seats: 5 } }, [["seats", "none", "5"]]],
    [{ fields: [{ name: "role", before_value: "user", value: "admin" }] }, [["role", "user", "admin"]]],
    [{ references: [{ name: "teams", added: ["ops"] }] }, [["teams", "none", '["ops"]']]],
    [
      { changes: { a: { from: 1, to: 2 }, b: ["x", "y"] } },
      [
        ["a", "1", "2"],
        ["b", "x", "y"],
      ],
    ],
    [{ before: "2024-01-01", fields: ["name"] }, []],
  ];
  const entryIds = await account.publishEntries(
    ...formatCases.map(([details], index) => ({ details, type: `format${index}` })),
  );
  await openViewer(`order=asc&entry=${entryIds[0]}`);
  for (const [index, [, expectedRows]] of formatCases.entries()) {
    await getRows(page).nth(index).locator(".time-link").click();
    await expect(getPanel(page).locator("pre")).toContainText(`format${index}`);
    await expect(getPanel(page).locator("tbody :is(th, td)")).toHaveText(expectedRows.flat());
  }
});

test("the panel explains a redacted entry and a missing entry", async ({ page, account, openViewer }) => {
  const entryIds = await account.publishEntries({ summary: "A secret", actor: ADA });
  await account.eraseEntries({ ids: entryIds });
  await openViewer(`entry=${entryIds[0]}`);
  await expect(getPanel(page)).toContainText("This entry has been redacted");
  await expect(getRows(page).last()).toContainText("Redacted");

  // This ID has the valid length of 26 characters, and no entry has it.
  await openViewer(`entry=${"0".repeat(26)}`);
  await expect(getHeading(page, "This entry cannot be shown")).toBeVisible();
});

for (const viewportWidth of [1280, 390]) {
  test(`the keyboard moves between rows, opens and closes the panel, at ${viewportWidth} px`, async ({
    page,
    account,
    openViewer,
  }) => {
    await page.setViewportSize({ width: viewportWidth, height: 800 });
    await account.publishEntries(...INCIDENT_ENTRIES);
    await openViewer();
    const getTimeLink = (index: number) => getRows(page).nth(index).locator(".time-link");
    await page.getByRole("slider").focus();
    await page.keyboard.press("Tab");
    await expect(getTimeLink(0)).toBeFocused();
    await page.keyboard.press("ArrowDown");
    await page.keyboard.press("Enter");
    await expect(getPanel(page)).toContainText("Looking into it");
    await expect(getButton(page, "Close")).toBeFocused();
    await page.keyboard.press("Escape");
    await expect(getPanel(page)).toHaveCount(0);
    await expect(getTimeLink(1)).toBeFocused();
    await page.keyboard.press("/");
    await expect(getSearchBox(page)).toBeFocused();
  });
}
