// The `<annal-viewer>` element in the example host page: themes, tokens and allowed origins.

import type { Page } from "@playwright/test";
import type { AnnalViewer } from "../src/embed";
import { TestAccount } from "./dev-server";
import { expect, getFrame, getHeading, getRows, getSummaries, test } from "./fixtures";
import { INCIDENT_ENTRIES } from "./test-data";

/** Returns an origin for the same server that is not among the allowed origins. */
const toDisallowedOrigin = (hostOrigin: string) => hostOrigin.replace("127.0.0.1", "localhost");

/** Mocks the example's token endpoint. Returns an array to which each issued token is appended. */
async function mockTokenEndpoint(
  page: Page,
  createToken: (issuedCount: number) => string,
): Promise<string[]> {
  const issuedTokens: string[] = [];
  await page.route("**/audit-token", (route) => {
    issuedTokens.push(createToken(issuedTokens.length));
    return route.fulfill({ body: issuedTokens.at(-1) });
  });
  return issuedTokens;
}

test("the example host page shows its customer's log in the host's theme", async ({
  page,
  devServer,
  hostOrigin,
}) => {
  await new TestAccount(devServer, "acme").publishEntries({ summary: "In the frame" });
  await page.goto(hostOrigin);
  await expect(getSummaries(getFrame(page)).first()).toHaveText("In the frame");
  const frameRoot = getFrame(page).locator("html");
  await expect(frameRoot).toHaveCSS("color-scheme", "light");
  await expect(frameRoot).toHaveCSS("--accent", /#0f766e/);
  await page.getByLabel("Dark").check();
  await expect(frameRoot).toHaveCSS("color-scheme", "dark");
  // Every JWT starts with `eyJ`.
  expect(
    await frameRoot.evaluate(() => location.href + JSON.stringify([sessionStorage, localStorage])),
  ).not.toContain("eyJ");
});

test("a short-lived token is renewed and live updates continue", async ({ page, account, hostOrigin }) => {
  await account.publishEntries(...INCIDENT_ENTRIES);
  const issuedTokens = await mockTokenEndpoint(page, (issuedCount) =>
    account.createToken({ timeline: "incident:P1", ttlSeconds: issuedCount ? 600 : 6 }),
  );
  await page.goto(hostOrigin);
  await expect(getRows(getFrame(page))).toHaveCount(4);
  await page.waitForRequest((request) =>
    issuedTokens.slice(1).some((token) => request.headers().authorization === `Bearer ${token}`),
  );
  await account.publishEntries({ ...INCIDENT_ENTRIES[0], created_at: null, summary: "Again" });
  await expect(getSummaries(getFrame(page)).last()).toHaveText("Again");
});

test("the frame reports a rejected token and recovers with a valid one", async ({
  page,
  account,
  hostOrigin,
}) => {
  await account.publishEntries(...INCIDENT_ENTRIES);
  let ttlSeconds = -600;
  await mockTokenEndpoint(page, () => account.createToken({ ttlSeconds }));
  await page.goto(hostOrigin);
  await expect(getHeading(getFrame(page), "This session has ended")).toBeVisible();
  ttlSeconds = 600;
  await expect(getRows(getFrame(page))).toHaveCount(4);
});

test("the host can set the view and switch account", async ({ page, devServer, account, hostOrigin }) => {
  const otherAccount = new TestAccount(devServer, `${account.name}-2`);
  await Promise.all([
    account.publishEntries(...INCIDENT_ENTRIES),
    otherAccount.publishEntries({ summary: "Second account" }),
  ]);
  let currentAccount = account;
  await mockTokenEndpoint(page, () => currentAccount.createToken());
  await page.goto(hostOrigin);
  await expect(getRows(getFrame(page))).toHaveCount(4);
  const viewer = page.locator("annal-viewer");
  await viewer.evaluate((element) => element.setAttribute("view", "type=resolve"));
  await expect(getSummaries(getFrame(page))).toHaveText(["Cleared old uploads"]);
  currentAccount = otherAccount;
  await viewer.evaluate((element: AnnalViewer) => element.renew());
  await expect(getSummaries(getFrame(page))).toHaveText(["Second account"]);
});

test("the frame ignores messages that are not from its parent", async ({ page, account, hostOrigin }) => {
  await account.publishEntries(...INCIDENT_ENTRIES);
  await mockTokenEndpoint(page, () => account.createToken());
  await page.goto(hostOrigin);
  await expect(getRows(getFrame(page))).toHaveCount(4);
  const frameRoot = getFrame(page).locator("html");
  const theme = await frameRoot.evaluate(async (frameRoot) => {
    postMessage({ type: "annal:theme", theme: "dark" });
    await new Promise((resolve) => addEventListener("message", resolve, { once: true }));
    return frameRoot.dataset.theme;
  });
  expect(theme).toBe("light");
});

test("only an allowed origin may frame the viewer or call the API", async ({ page, account, hostOrigin }) => {
  const callApi = () =>
    page.evaluate(
      ({ url, token }) =>
        fetch(url, { headers: { Authorization: `Bearer ${token}` } }).then(
          (response) => `${response.status}, lag ${response.headers.get("Annal-Lag-Seconds")}`,
          () => "blocked",
        ),
      { url: `${account.devServer.url}/v1/accounts/${account.name}/entries`, token: account.createToken() },
    );
  await page.goto(hostOrigin);
  expect(await callApi()).toMatch(/^200, lag \d+$/);

  const policyViolation = page.waitForEvent("console", (message) =>
    message.text().includes("frame-ancestors"),
  );
  await page.goto(toDisallowedOrigin(hostOrigin));
  await policyViolation;
  expect(await callApi()).toBe("blocked");
});
