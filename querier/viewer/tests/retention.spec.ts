// The retention page, and the live effect of holds, cancellations and value redactions on the activity.

import { execFileSync } from "node:child_process";
import { ANNAL_BINARY, BASE_ENVIRONMENT } from "./dev-server";
import { expect, getProperty, getRows, getSummaries, getTableRows, test } from "./fixtures";

const OLD_ENTRY = { created_at: "2020-01-01T00:00:00Z", summary: "Old note" };
const FLOOR_REQUEST = { before: "2021-06-01T00:00:00Z" };

test("the retention page follows rules, holds, pending floors and deferred erasures", async ({
  page,
  account,
  openViewer,
}) => {
  const ids = await account.publishEntries(OLD_ENTRY);
  await openViewer("view=retention&tz=utc", { scope: "read admin" });
  await expect(getProperty(page, "Retention")).toHaveText("Unlimited");

  await account.publishRequest("retention/set", { keep: "7y" });
  const holdId = await account.publishRequest("holds", { since: "2019-03-01", reason: "<b>Case 7</b>" });
  const floorId = await account.publishRequest("redactions", FLOOR_REQUEST);
  await account.eraseEntries({ ids });
  await expect(getProperty(page, "Retention")).toHaveText("7 years");
  await expect(getTableRows(page, "Legal holds")).toHaveText([
    new RegExp(`Entries since Mar 1, 2019.*<b>Case 7</b>.*by test.*${holdId}`),
  ]);
  await expect(getTableRows(page, "Pending floors")).toHaveText([/Jun 1, 2021.*Deferred by 1 hold/]);
  await expect(getTableRows(page, "Deferred erasures")).toHaveText([/Redaction.*Deferred by 1 hold/]);

  await account.publishRequest(`floors/${floorId}/cancel`);
  await account.publishRequest(`holds/${holdId}/release`);
  await expect(page.getByRole("table")).toHaveCount(1);
  await expect(getProperty(page, "Legal holds")).toHaveText("0");
});

test("cancelling a floor shows the hidden entries again", async ({
  page,
  account,
  openViewer,
  waitForFeedPoll,
}) => {
  await account.publishEntries(OLD_ENTRY);
  await openViewer("tz=utc");
  await waitForFeedPoll();
  const floorId = await account.publishRequest("redactions", FLOOR_REQUEST);
  await expect(getRows(page)).toHaveText([/Deletion of entries before Jun 1, 2021/]);
  await account.publishRequest(`floors/${floorId}/cancel`);
  await expect(getRows(page)).toHaveText([/Deletion cancelled/, /Deletion of entries/, /Old note/]);
});

test("a held entry stays whole until the hold is released", async ({
  page,
  account,
  openViewer,
  waitForFeedPoll,
}) => {
  const ids = await account.publishEntries(OLD_ENTRY);
  const holdId = await account.publishRequest("holds");
  await openViewer("type=note");
  await waitForFeedPoll();
  for (const erasureRequest of [{ ids }, FLOOR_REQUEST]) {
    const verification = page.waitForResponse(/entries\?.*at_least=/);
    await account.eraseEntries(erasureRequest);
    await verification;
    await waitForFeedPoll();
    await expect(getSummaries(page)).toHaveText(["Old note"]);
  }
  await account.publishRequest(`holds/${holdId}/release`);
  await expect(getRows(page)).toHaveCount(0);
});

test("each notice of a hold or a rule is described", async ({ page, account, openViewer }) => {
  const holdId = await account.publishRequest("holds", { since: "2019-03-01", until: "2020-03-01" });
  await account.publishRequest(`holds/${holdId}/release`);
  await account.publishRequest("retention/set", { keep: "18mo" });
  await account.publishRequest("retention/unset");
  await openViewer("tz=utc");
  for (const description of [
    "Legal hold on entries from Mar 1, 2019 to Mar 1, 2020",
    "Legal hold released",
    "Retention set to 18 months",
    "Retention rule removed",
  ]) {
    await expect(getRows(page).filter({ hasText: description })).toHaveCount(1);
  }
});

test("a value redaction removes the value from an open page, and keeps the rest", async ({
  page,
  account,
  devServer,
  openViewer,
  waitForFeedPoll,
}) => {
  await account.publishEntries({ summary: "Invited ada@example.com to the team" });
  await openViewer();
  await waitForFeedPoll();
  const args = [
    "redact",
    "--account",
    account.name,
    "--value",
    "ada@example.com",
    "--reason",
    "Request 118",
    "--yes",
  ];
  const ANNAL_TOKEN = account.createToken({ scope: "read admin erase" });
  execFileSync(ANNAL_BINARY, args, {
    stdio: "pipe",
    env: { ...BASE_ENVIRONMENT, ANNAL_URL: devServer.url, ANNAL_TOKEN },
  });
  await expect(getRows(page)).toHaveText([/Redaction of a value/, /Value redacted.*Invited \*+ to the team/]);
});
