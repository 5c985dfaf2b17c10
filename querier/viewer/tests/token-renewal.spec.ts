// Token renewal in an embedded viewer, when the host's `getToken` fails, is slow or changes customer.

import type { Page } from "@playwright/test";
import type { AnnalViewer } from "../src/embed";
import { TestAccount } from "./dev-server";
import { expect, getFrame, getHeading, getSummaries, test } from "./fixtures";

/** Exceeds the element's 10-second `getToken` timeout, after which it calls `getToken` again. */
const TOKEN_RETRY_TIMEOUT_MILLIS = 40_000;

type TokenProvider = () => string | Promise<string>;

const createPendingPromise = () => new Promise<string>(() => {});
const throwError = () => {
  throw new Error("the token endpoint is unavailable");
};

/** Opens the example host page. Its token endpoint calls `provideToken`, and returns 500 if that throws. */
async function openHostPage(page: Page, hostOrigin: string, provideToken: TokenProvider): Promise<void> {
  await page.route("**/audit-token", async (route) => {
    try {
      await route.fulfill({ body: await provideToken() });
    } catch {
      await route.fulfill({ status: 500 });
    }
  });
  await page.goto(hostOrigin);
}

/** Calls `renew()` on the element, and returns whether its promise was "resolved" or "rejected". */
function callRenew(page: Page): Promise<string> {
  return page.locator("annal-viewer").evaluate((element: AnnalViewer) =>
    element.renew().then(
      () => "resolved",
      () => "rejected",
    ),
  );
}

/** Publishes one entry to `account` and one to a second account, which it returns. */
async function createSecondCustomer(account: TestAccount): Promise<TestAccount> {
  const secondAccount = new TestAccount(account.devServer, `${account.name}-2`);
  await account.publishEntries({ type: "first", summary: "First customer" });
  await secondAccount.publishEntries({ summary: "Second customer" });
  return secondAccount;
}

const FAILURE_MODES: [description: string, provider: TokenProvider, renewResult: string][] = [
  ["throws", throwError, "rejected"],
  ["never resolves", createPendingPromise, "rejected"],
  ["returns an empty string", () => "", "resolved"],
  ["returns a malformed token", () => "<html>", "resolved"],
];

for (const [description, failingProvider, renewResult] of FAILURE_MODES) {
  test(`renew() removes the previous customer's log when getToken ${description}`, async ({
    page,
    account,
    hostOrigin,
  }) => {
    const secondAccount = await createSecondCustomer(account);
    let provider: TokenProvider = () => account.createToken();
    await openHostPage(page, hostOrigin, () => provider());
    await page.locator("annal-viewer").evaluate((element) => element.setAttribute("view", "type=first"));
    await expect(getFrame(page).locator(".chip")).toBeVisible();
    await expect(getSummaries(getFrame(page))).toHaveText(["First customer"]);

    provider = failingProvider;
    const renewal = callRenew(page);
    await expect(getSummaries(getFrame(page))).toHaveCount(0);
    expect(await renewal).toBe(renewResult);
    provider = () => secondAccount.createToken();
    await expect(getSummaries(getFrame(page))).toHaveText(["Second customer"], {
      timeout: TOKEN_RETRY_TIMEOUT_MILLIS,
    });
  });
}

test("getToken is called again after a call that never resolves", async ({ page, account, hostOrigin }) => {
  await account.publishEntries({ summary: "First customer" });
  let callCount = 0;
  await openHostPage(page, hostOrigin, () =>
    callCount++ === 0 ? createPendingPromise() : account.createToken(),
  );
  await expect(getSummaries(getFrame(page))).toHaveText(["First customer"], {
    timeout: TOKEN_RETRY_TIMEOUT_MILLIS,
  });
});

test("a token that arrives after the getToken timeout is still used", async ({
  page,
  account,
  hostOrigin,
}) => {
  await account.publishEntries({ summary: "First customer" });
  const tokenResolvers: ((token: string) => void)[] = [];
  await openHostPage(page, hostOrigin, () => new Promise((resolve) => tokenResolvers.push(resolve)));
  await expect(getHeading(getFrame(page), "Waiting for access")).toBeVisible();
  await expect.poll(() => tokenResolvers.length, { timeout: TOKEN_RETRY_TIMEOUT_MILLIS }).toBeGreaterThan(1);
  tokenResolvers[0]?.(account.createToken());
  await expect(getSummaries(getFrame(page))).toHaveText(["First customer"]);
});

test("a token requested before renew() is discarded", async ({ page, account, hostOrigin }) => {
  const secondAccount = await createSecondCustomer(account);
  const tokenResolvers: ((token: string) => void)[] = [];
  let provider: TokenProvider = () => new Promise((resolve) => tokenResolvers.push(resolve));
  await openHostPage(page, hostOrigin, () => provider());
  await expect.poll(() => tokenResolvers.length).toBeGreaterThan(0);
  const requestUrls: string[] = [];
  page.on("request", (request) => requestUrls.push(request.url()));

  provider = throwError;
  await callRenew(page);
  tokenResolvers[0]?.(account.createToken());
  await page.waitForRequest("**/audit-token");
  provider = () => secondAccount.createToken();
  await expect(getSummaries(getFrame(page))).toHaveText(["Second customer"]);
  expect(requestUrls.filter((url) => url.includes(`/accounts/${account.name}/`))).toEqual([]);
});

// Playwright disables the back/forward cache, so this test dispatches the event that entering it fires.
test("a frame discards its token when it enters the back/forward cache", async ({
  page,
  account,
  hostOrigin,
}) => {
  const secondAccount = await createSecondCustomer(account);
  let currentAccount = account;
  await openHostPage(page, hostOrigin, () => currentAccount.createToken());
  await expect(getSummaries(getFrame(page))).toHaveText(["First customer"]);
  currentAccount = secondAccount;
  const frameRoot = getFrame(page).locator("html");
  await frameRoot.evaluate(() => dispatchEvent(new PageTransitionEvent("pagehide", { persisted: true })));
  await expect(getSummaries(getFrame(page))).toHaveText(["Second customer"]);
});
