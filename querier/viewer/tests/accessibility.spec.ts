// Runs axe on each view, in both themes, at a desktop width and a phone width.

import axe from "axe-core";
import {
  expect,
  getButton,
  getCompletions,
  getHeading,
  getLink,
  getPanel,
  getProperty,
  getRows,
  getSearchBox,
  getTopValues,
  test,
} from "./fixtures";
import { ADA, createTimestamp, HALTED_STATUS, INCIDENT_ENTRIES } from "./test-data";

for (const width of [1280, 320]) {
  test(`axe reports no serious violation in any view or theme at ${width} px`, async ({
    page,
    devServer,
    account,
    openViewer,
  }) => {
    const details = {
      before: { seats: 1 },
      after: { seats: 2 },
      link: `https://example.com/${"long".repeat(40)}`,
    };
    const [id, redactedId] = await account.publishEntries(
      { created_at: createTimestamp(9), actor: ADA, details },
      {},
      ...INCIDENT_ENTRIES,
    );
    await account.publishEntries({ id, summary: "A conflict" });
    await account.eraseEntries({ ids: [redactedId] });
    await page.setViewportSize({ width, height: 800 });
    await page.route("**/v1/status", (route) => route.fulfill({ json: HALTED_STATUS }));

    const checkAccessibility = async (viewName: string) => {
      if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
      for (const colorScheme of ["light", "dark"] as const) {
        await page.emulateMedia({ colorScheme });
        // The themes differ only in colour, so the dark theme needs only the colour rules.
        const runOnly = colorScheme === "dark" ? ["color-contrast", "link-in-text-block"] : undefined;
        const seriousViolations = await page.evaluate(async (runOnly) => {
          const { violations } = await (window as unknown as { axe: typeof axe }).axe.run({
            resultTypes: ["violations"],
            preload: false,
            ...(runOnly && { runOnly }),
          });
          const blockingViolations = violations.filter(
            ({ impact }) => impact === "serious" || impact === "critical",
          );
          return blockingViolations.flatMap(({ id, nodes }) =>
            nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`),
          );
        }, runOnly);
        expect.soft(seriousViolations, `${viewName}, ${colorScheme}`).toEqual([]);
      }
      expect
        .soft(await page.evaluate(() => document.documentElement.scrollWidth), viewName)
        .toBeLessThanOrEqual(width);
    };

    await page.goto(`${devServer.url}/ui`);
    await expect(getHeading(page, "Sign in")).toBeVisible();
    await checkAccessibility("sign in");
    await openViewer("", { account: "*", scope: "read admin" });
    await page.getByRole("textbox", { name: "Account" }).fill(account.name);
    await checkAccessibility("choose an account");
    await page.keyboard.press("Enter");
    await expect(page.getByRole("slider")).toBeVisible();
    // Below 1000 px, the top values panel is collapsed.
    if (width < 1000) await getButton(page, "Top values").click();
    await expect(getTopValues(page, "Outcomes")).toHaveCount(1);
    await getSearchBox(page).fill("type:");
    await expect(getCompletions(page)).not.toHaveCount(0);
    await page.keyboard.press("ArrowDown");
    await checkAccessibility("activity, top values and completions");
    await getButton(page, "Search syntax").click();
    await checkAccessibility("syntax help");
    await page.keyboard.press("Escape");
    await getButton(page, "Range").click();
    await checkAccessibility("range");
    await getButton(page, /^All time/).click();
    await page.locator(`[data-entry="${id}"] .time-link`).click();
    await expect(getPanel(page).getByRole("table")).toBeVisible();
    await checkAccessibility("entry");
    await getButton(page, "Close").click();
    await getLink(page, "Disk is full").click();
    await expect(getProperty(page, "Status")).toHaveText("Resolved");
    await expect(getRows(page)).toHaveCount(4);
    await checkAccessibility("timeline");
    await account.publishRequest("holds");
    await account.eraseEntries({ before: createTimestamp(100) });
    await getLink(page, "Retention").click();
    await expect(page.getByRole("table")).toHaveCount(2);
    await checkAccessibility("retention");
    await getLink(page, "Access log").click();
    await expect(page.getByRole("table", { name: "Access log" })).toBeVisible();
    await checkAccessibility("access log");
    await getLink(page, "Stack").click();
    await expect(page.getByRole("table")).toHaveCount(3);
    await checkAccessibility("stack");
    await page.goto(`${devServer.url}/ui?account=*&q=type:a*b`);
    await expect(getHeading(page, "This search is not valid")).toBeVisible();
    await checkAccessibility("malformed search");
    await getLink(page, "Clear the search").click();
    await expect(getRows(page).first()).toBeVisible();
    await checkAccessibility("all accounts");
    await page.goto(`${devServer.url}/ui?account=${account.name}&type=NOTE`);
    await expect(getHeading(page, "No entries match")).toBeVisible();
    await getButton(page, /^Filter$/).click();
    await checkAccessibility("filter, and no match");
  });
}
