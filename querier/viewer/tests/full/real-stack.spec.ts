// The viewer on Kafka, PostgreSQL, a creator and a querier, while the stack lags, halts or restarts.

import {
  test as baseTest,
  expect,
  getHeading,
  getLink,
  getPanel,
  getProperty,
  getSummaries,
  getTopValues,
  submitSearch,
} from "../fixtures";
import { RealStack } from "./real-stack";

const test = baseTest.extend<{ stack: RealStack }>({
  stack: async ({ tempDirectory }, use, { testId }) => {
    const stack = new RealStack(`${tempDirectory}/${testId}`);
    try {
      await stack.startStack();
      await use(stack);
    } finally {
      await stack.removeStack();
    }
  },
});

test("a lagging stack shows its lag, delays a view with at_least, and recovers", async ({
  page,
  context,
  stack,
}) => {
  await stack.publishEntry("Before the outage");
  await page.goto(stack.buildViewerUrl(""));
  await expect(getSummaries(page)).toHaveText(["Before the outage"]);
  await stack.killServer("creator");
  const { id, position } = await stack.publishEntry("During the outage");
  await expect(page.locator(".banner")).toContainText(/This stack is .* behind/);
  await expect(page.locator(".live-indicator")).toHaveText("Behind");
  await expect(getSummaries(page)).toHaveText(["Before the outage"]);

  const statusPage = await context.newPage();
  await statusPage.goto(stack.buildViewerUrl("view=stack"));
  await expect(statusPage.getByRole("table", { name: "Partitions" })).toContainText("No creator");
  await expect(getProperty(statusPage, "Lag")).toHaveText(/^\d\d s|min/);

  const waitingPage = await context.newPage();
  await waitingPage.goto(stack.buildViewerUrl(`q=during&at_least=${position}&entry=${id}`));
  await expect(waitingPage.locator(".banner")).toContainText("This page keeps trying");
  await expect(waitingPage.getByRole("heading", { name: /No entries|cannot be shown/ })).toHaveCount(0);

  await stack.startCreator();
  await expect(getSummaries(waitingPage)).toHaveText(["During the outage"]);
  await expect(getPanel(waitingPage)).toContainText("During the outage");
  await expect(getSummaries(page)).toHaveText(["During the outage", "Before the outage"]);
  await expect(page.locator(".banner")).toHaveCount(0);
  await expect(statusPage.getByRole("table", { name: "Partitions" })).not.toContainText("No creator");
});

test("a halted stack serves its entries, names the remedy, and reports the accepted gap", async ({
  page,
  context,
  stack,
}) => {
  await stack.publishEntry("Applied");
  await page.goto(stack.buildViewerUrl(""));
  await expect(getSummaries(page)).toHaveText(["Applied"]);
  await stack.killServer("creator");
  await stack.publishEntry("Expired");
  await stack.publishEntry("Retained");
  // Deletes "Applied" at offset 0, and "Expired" at offset 1, which the creator has not read.
  await stack.deleteRecordsBefore(2);
  await stack.startCreator();

  const statusPage = await context.newPage();
  await statusPage.goto(stack.buildViewerUrl("view=stack"));
  await expect(getProperty(statusPage, "State")).toHaveText("Halted");
  await expect(statusPage.locator(".alert.red")).toContainText("annal accept-gap");
  await expect(page.locator(".banner")).toContainText(/This stack is .* behind/);
  await expect(getTopValues(page, "Types")).toHaveText(["note 1"]);

  await stack.runCommand("accept-gap", "--yes", "--reason", "Retention was too short");
  await expect(getProperty(statusPage, "State")).toHaveText("Running");
  await expect(statusPage.getByRole("table", { name: "Gaps" })).toContainText("Retention was too short");
  await expect(getSummaries(page)).toHaveText(["Retained", "Applied"]);
  await expect(page.getByText("This stack has a gap in its log")).toBeVisible();
  await expect(page.locator(".banner")).toHaveCount(0);
});

test("a search resumes after the querier restarts", async ({ page, stack }) => {
  await stack.publishEntry("Disk is full");
  await page.goto(stack.buildViewerUrl(""));
  await expect(getHeading(page, "Activity")).toBeVisible();
  await submitSearch(page, "type:note (disk OR memory)");
  await expect(getSummaries(page)).toHaveText(["Disk is full"]);
  await stack.killServer("querier");
  await expect(page.locator(".banner")).toContainText("The server cannot be reached");
  await stack.publishEntry("Unrelated");
  await stack.publishEntry("Memory is low");
  await stack.startQuerier();
  await expect(getSummaries(page)).toHaveText(["Memory is low", "Disk is full"]);
  await getLink(page, "Stack").click();
  await expect(getProperty(page, "State")).toHaveText("Running");
});
