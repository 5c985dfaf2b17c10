// Live updates that involve backdated entries, entries that stop matching, and a proxy's error pages.

import { expect, getButton, getPanel, getRows, getSummaries, test } from "./fixtures";
import { ADA, createNumberedEntries, createTimestamp, INCIDENT } from "./test-data";

for (const order of ["desc", "asc"]) {
  test(`the new entries button scrolls to a backdated entry, in ${order} order`, async ({
    page,
    account,
    openViewer,
    waitForFeedPoll,
  }) => {
    await account.publishEntries(...createNumberedEntries(90));
    await openViewer(`order=${order}`);
    await waitForFeedPoll();
    await page.evaluate(() => scrollTo(0, 400));
    const [entryId] = await account.publishEntries({
      created_at: createTimestamp(45 * 60 + 1),
      summary: "Backdated",
    });
    await getButton(page, "1 new entry").click();
    await expect(page.getByText("Backdated")).toBeInViewport();
    await expect(page.locator(`li[data-entry="${entryId}"] .time-link`)).toBeFocused();
  });
}

const REDACTION_CASES = [
  { query: "q=secret", isFullRedaction: false },
  { query: "q=secret", isFullRedaction: false, timeline: "incident:P1" },
  { query: "actor=user:U1", isFullRedaction: true },
  { query: "timeline=incident:P1", isFullRedaction: true },
];
for (const { query, isFullRedaction, timeline } of REDACTION_CASES) {
  test(`a redacted entry is removed from the view ${query}, with ${timeline ? "a timeline" : "an account"} token`, async ({
    page,
    account,
    openViewer,
    waitForFeedPoll,
  }) => {
    const entryIds = await account.publishEntries(
      ...["First secret", "Second secret"].map((summary) => ({ summary, actor: ADA, subject: INCIDENT })),
    );
    await openViewer(`${query}&entry=${entryIds[0]}`, { timeline });
    await expect(getRows(page)).toHaveCount(2);
    await waitForFeedPoll();
    await account.eraseEntries({ ids: entryIds.slice(0, 1), all: isFullRedaction });
    await expect(getSummaries(page)).toHaveText(["Second secret"]);
    await expect(getPanel(page)).toContainText("This entry has been redacted");
  });
}

for (const statusCode of [404, 403, 200]) {
  test(`live updates resume after a proxy's page with status ${statusCode}`, async ({
    page,
    account,
    openViewer,
    waitForFeedPoll,
  }) => {
    await openViewer();
    await waitForFeedPoll();
    await page.route("**/v1/**", (route) =>
      route.fulfill({ status: statusCode, contentType: "text/html", body: "<h1>No backend</h1>" }),
    );
    await expect(page.locator(".live-indicator")).toHaveText("Reconnecting");
    await account.publishEntries({ summary: "During the outage" });
    await page.unrouteAll();
    await expect(getSummaries(page)).toHaveText(["During the outage"]);
    await expect(page.locator(".live-indicator")).toHaveText("Live");
  });
}
