// The timeline page: entry order, incident metrics, links between references, and timeline tokens.

import {
  expect,
  getHeading,
  getLink,
  getProperty,
  getRows,
  getSummaries,
  getUrlParam,
  test,
} from "./fixtures";
import { createTimestamp, INCIDENT, INCIDENT_ENTRIES } from "./test-data";

test("an incident's timeline shows its entries in order, with elapsed times and metrics", async ({
  page,
  account,
  openViewer,
}) => {
  await account.publishEntries(...INCIDENT_ENTRIES, { summary: "Something else" });
  await openViewer();
  await getLink(page, "Disk is full").click();

  await expect(getHeading(page, "Disk is full")).toBeFocused();
  await expect(getSummaries(page)).toHaveText(INCIDENT_ENTRIES.map(({ summary }) => summary));
  await expect(page.locator(".elapsed-time")).toHaveText(["2 s later", "4 min 10 s later", "1 h later"]);
  await expect(getProperty(page, "Status")).toHaveText("Resolved");
  await expect(getProperty(page, "Time to acknowledge")).toHaveText("4 min 12 s");
  await expect(getProperty(page, "Time to resolve")).toHaveText("1 h 5 min");
});

test("an incident's metrics ignore the filters and update with new entries", async ({
  page,
  account,
  openViewer,
}) => {
  await account.publishEntries(...INCIDENT_ENTRIES.slice(0, 3));
  await openViewer("timeline=incident:P1&type=notify");
  await expect(getRows(page)).toHaveCount(1);
  await expect(getProperty(page, "Time to acknowledge")).toHaveText("4 min 12 s");

  await getLink(page, "Clear all").click();
  await expect(getProperty(page, "Time to resolve")).toHaveText("Not yet");
  await account.publishEntries({ type: "resolve", subject: INCIDENT, created_at: createTimestamp(600) });
  await expect(getProperty(page, "Time to resolve")).toHaveText("10 min");
});

test("actors, related references and correlation IDs are links", async ({ page, account, openViewer }) => {
  await account.publishEntries(...INCIDENT_ENTRIES, { summary: "Something else" });
  await openViewer();
  await getLink(page, "Ada").click();
  await expect(getSummaries(page)).toHaveText(["Looking into it"]);
  await getLink(page, "page-7").click();
  await expect(getSummaries(page)).toHaveText(["Called Ada", "Looking into it"]);
  await getLink(page, "storage").click();
  await expect(getRows(page)).toHaveCount(4);
  expect(getUrlParam(page, "timeline")).toBe("service:storage");
  await expect(getProperty(page, "Status")).toHaveCount(0);
});

test("a reference may contain characters that are reserved in URLs", async ({
  page,
  account,
  openViewer,
}) => {
  const subjects = [
    { type: "aws:s3%", id: "a/b?c=d&e#f +%41", name: "Bucket" },
    { type: "folder", id: "..", name: "Parent" },
  ];
  await account.publishEntries(...subjects.map((subject) => ({ subject, summary: `In ${subject.name}` })));
  await openViewer();
  for (const { name } of subjects) {
    await getLink(page, name).click();
    await page.reload();
    await expect(getSummaries(page)).toHaveText([`In ${name}`]);
    await expect(getHeading(page, name)).toBeVisible();
    await page.goBack();
  }
});

test("a timeline token opens its timeline, and links to no other", async ({ page, account, openViewer }) => {
  await account.publishEntries(...INCIDENT_ENTRIES, { summary: "Something else" });
  await openViewer("", { timeline: "incident:P1" });
  await expect(getRows(page)).toHaveCount(4);
  await expect(page.getByText("storage").first()).toBeVisible();
  await expect(getLink(page, "storage")).toHaveCount(0);

  await openViewer("timeline=service:storage", { timeline: "incident:P1" });
  await expect(getHeading(page, "This link is for another timeline")).toBeVisible();
});
