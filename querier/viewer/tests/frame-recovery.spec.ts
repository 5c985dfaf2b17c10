// An embedded viewer after Back, after a reload, and after an outage during its load.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Page } from "@playwright/test";
import type { AnnalViewer } from "../src/embed";
import { REPOSITORY_ROOT, TestAccount } from "./dev-server";
import { expect, getFrame, getHeading, getLink, getRows, getSummaries, test } from "./fixtures";
import { INCIDENT_ENTRIES } from "./test-data";

/** Exceeds the delay after which the plain frame in docs/viewer.md reloads. */
const FRAME_RELOAD_TIMEOUT_MILLIS = 40_000;

/** Opens the example host page, and replaces its element with the plain frame from docs/viewer.md. */
async function openPlainFrame(page: Page, hostOrigin: string, account: TestAccount) {
  const viewerDocs = readFileSync(join(REPOSITORY_ROOT, "docs/viewer.md"), "utf8");
  const exampleHtml = viewerDocs.match(/### A plain frame.*?```html\n(.*?)```/s)?.[1] ?? "";
  await page.route("**/audit-token", (route) => route.fulfill({ body: account.createToken() }));
  await page.goto(hostOrigin);
  await page.setContent(exampleHtml.replaceAll("https://annal.example.com", account.devServer.url));
  await page
    .locator("iframe")
    .evaluate((frame) => frame.setAttribute("style", "width: 1000px; height: 700px"));
  return page.frameLocator("iframe");
}

test("Back does not show the previous customer's view", async ({ page, account, hostOrigin }) => {
  const secondAccount = new TestAccount(account.devServer, `${account.name}-2`);
  await account.publishEntries(...INCIDENT_ENTRIES);
  await secondAccount.publishEntries({ summary: "Second customer" });
  let currentAccount = account;
  await page.route("**/audit-token", (route) => route.fulfill({ body: currentAccount.createToken() }));
  await page.goto(hostOrigin);
  const frameRoot = getFrame(page).locator("html");
  await getLink(getFrame(page), "Ada").click();
  await getLink(getFrame(page), "page-7").click();
  currentAccount = secondAccount;
  await page.locator("annal-viewer").evaluate((element: AnnalViewer) => element.renew());
  await expect(getSummaries(getFrame(page))).toHaveText(["Second customer"]);
  await frameRoot.evaluate(
    () =>
      new Promise((resolve) => {
        addEventListener("popstate", () => setTimeout(resolve));
        history.back();
      }),
  );
  await expect(getSummaries(getFrame(page))).toHaveText(["Second customer"]);

  // A frame that the browser restores from history loads its last URL, which may be another customer's.
  currentAccount = account;
  await frameRoot.evaluate(() => location.reload());
  await expect(getRows(getFrame(page))).toHaveCount(4);
});

test("a view that the token cannot read does not mention tokens", async ({ page, account, hostOrigin }) => {
  await page.route("**/audit-token", (route) => route.fulfill({ body: account.createToken() }));
  await page.goto(hostOrigin);
  await page.locator("annal-viewer").evaluate((element) => element.setAttribute("view", "view=stack"));
  await expect(getHeading(getFrame(page), "This page is not available")).toBeVisible();
  await expect(getFrame(page).locator("main")).not.toContainText("token");
  await getLink(getFrame(page), "Show the log").click();
  await expect(getHeading(getFrame(page), "No entries yet")).toBeVisible();
});

test("a plain frame keeps its theme across navigation and a reload", async ({
  page,
  account,
  hostOrigin,
}) => {
  await account.publishEntries(...INCIDENT_ENTRIES);
  const frame = await openPlainFrame(page, hostOrigin, account);
  const frameRoot = frame.locator("html");
  const reloadFrame = async () => {
    const tokenRequest = page.waitForRequest("**/audit-token");
    await frameRoot.evaluate(() => location.reload());
    await tokenRequest;
  };
  await getLink(frame, "Ada").click();
  await reloadFrame();
  await expect(frameRoot).toHaveAttribute("data-theme", "dark");

  await page.evaluate(() =>
    frames[0]?.postMessage({ type: "annal:theme", theme: "light", accent: "teal" }, "*"),
  );
  await expect(frameRoot).toHaveAttribute("data-theme", "light");
  await reloadFrame();
  await expect(frameRoot).toHaveAttribute("data-theme", "light");
  await expect(frameRoot).toHaveCSS("--accent", "teal");
});

for (const [resourceKind, urlPattern] of [
  ["page", /\/ui\?/],
  ["script", /\/ui\/viewer\.js/],
] as const) {
  test(`the element recovers if the frame's ${resourceKind} fails to load`, async ({
    page,
    account,
    hostOrigin,
  }) => {
    await account.publishEntries(...INCIDENT_ENTRIES);
    await page.route("**/audit-token", (route) => route.fulfill({ body: account.createToken() }));
    await page.route(urlPattern, (route) => route.fulfill({ status: 502, body: "Bad Gateway" }), {
      times: 2,
    });
    await page.goto(hostOrigin);
    await expect(getRows(getFrame(page))).toHaveCount(4);
  });
}

test("the documented plain frame recovers if its page fails to load", async ({
  page,
  account,
  hostOrigin,
}) => {
  await account.publishEntries(...INCIDENT_ENTRIES);
  await page.route(/\/ui\?theme=dark$/, (route) => route.fulfill({ status: 502, body: "Bad Gateway" }), {
    times: 1,
  });
  const frame = await openPlainFrame(page, hostOrigin, account);
  await expect(getRows(frame)).toHaveCount(4, { timeout: FRAME_RELOAD_TIMEOUT_MILLIS });
});
