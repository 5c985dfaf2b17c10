// An incident's status and response times, for failed actions and for an incident that is reopened.

import { expect, getProperty, test } from "./fixtures";
import { createTimestamp, INCIDENT } from "./test-data";

const createEntry = (type: string, offsetSeconds: number, outcome?: string) => ({
  type,
  outcome,
  subject: INCIDENT,
  created_at: createTimestamp(offsetSeconds),
});

test("a failed trigger, acknowledge or resolve is not a milestone", async ({ page, account, openViewer }) => {
  await account.publishEntries(
    createEntry("trigger", -600, "failure"),
    createEntry("trigger", 0),
    ...Array.from({ length: 45 }, (_, index) => createEntry("acknowledge", index + 1, "failure")),
    createEntry("resolve", 60, "failure"),
  );
  await openViewer("timeline=incident:P1");
  await expect(getProperty(page, "Status")).toHaveText("Open");
  await account.publishEntries(
    createEntry("acknowledge", 120, "success"),
    createEntry("resolve", 180),
    createEntry("trigger", 240, "failure"),
  );
  await expect(page.locator(".tile dd")).toHaveText(["Resolved", "Mar 4, 2024, 15:30", "2 min", "3 min"]);
});

test("a reopened incident is measured from the trigger that reopened it", async ({
  page,
  account,
  openViewer,
}) => {
  await account.publishEntries(
    createEntry("trigger", 0),
    createEntry("acknowledge", 60),
    createEntry("resolve", 120),
    createEntry("trigger", 600),
  );
  await openViewer("timeline=incident:P1");
  await expect(page.locator(".tile dd")).toHaveText(["Open", "Mar 4, 2024, 15:40", "Not yet", "Not yet"]);
  await expect(getProperty(page, "Reopened")).toBeVisible();
  // A repeated trigger of an unresolved incident does not reopen it.
  await account.publishEntries(
    createEntry("acknowledge", 780),
    createEntry("trigger", 800),
    createEntry("resolve", 900),
  );
  await expect(page.locator(".tile dd")).toHaveText(["Resolved", "Mar 4, 2024, 15:40", "3 min", "5 min"]);
});
