// Playwright fixtures and locators. Every test fails on a script error, a dialog, a content security policy
// violation, a token in a request URL, or a request to a host other than loopback.

import { randomUUID } from "node:crypto";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { test as baseTest, expect, type FrameLocator, type Locator, type Page } from "@playwright/test";
import { DevServer, REPOSITORY_ROOT, startServerProcess, TestAccount, type TokenOptions } from "./dev-server";

export { expect };

interface TestFixtures {
  account: TestAccount;
  /** Opens `/ui?query` with a token for the test's account. */
  openViewer: (query?: string, tokenOptions?: TokenOptions) => Promise<void>;
  /** Resolves once the page polls the feed, so that entries published afterwards arrive as live updates. */
  waitForFeedPoll: () => Promise<unknown>;
}

interface WorkerFixtures {
  tempDirectory: string;
  /** The origin of the example host page, which is among `devServer`'s allowed origins. */
  hostOrigin: string;
  devServer: DevServer;
}

/** Matches a feed request that is neither for notices nor the initial one with `cursor=now`. */
const FEED_POLL_PATTERN = /\/feed\?(?!.*annal\.)(?!.*cursor=now)/;

export const test = baseTest.extend<TestFixtures, WorkerFixtures>({
  tempDirectory: [
    // biome-ignore lint/correctness/noEmptyPattern: Playwright reads a fixture's dependencies from this pattern.
    async ({}, use) => {
      const tempDirectory = await mkdtemp(join(tmpdir(), "annal-viewer-"));
      await use(tempDirectory);
      await rm(tempDirectory, { recursive: true });
    },
    { scope: "worker" },
  ],
  hostOrigin: [
    async ({ tempDirectory }, use) => {
      const scriptPath = join(REPOSITORY_ROOT, "examples/embedding/server.mjs");
      const args = [scriptPath, "--data", join(tempDirectory, "dev"), "--port", "0"];
      const server = await startServerProcess(process.execPath, args, /http:.*\n/);
      await use(server.getOutput().match(/http:.*/)?.[0] ?? "");
      await server.killProcess();
    },
    { scope: "worker" },
  ],
  devServer: [
    async ({ tempDirectory, hostOrigin }, use) => {
      const allowedOrigins = `https://app.example.com, ${hostOrigin}/`;
      const devServer = await DevServer.startServer(
        join(tempDirectory, "dev"),
        "--allowed-origins",
        allowedOrigins,
        "--allowed-destination-networks",
        "127.0.0.0/8",
        "--access-log-interval",
        "2s",
      );
      await use(devServer);
      await devServer.process.killProcess();
    },
    { scope: "worker" },
  ],
  context: async ({ context }, use) => {
    const violations: string[] = [];
    context.on("weberror", (error) => violations.push(String(error.error().stack)));
    context.on("dialog", (dialog) => violations.push(`unexpected dialog: ${dialog.message()}`));
    context.on("console", (message) => {
      const messageText = message.text();
      const isPolicyViolation = /Content Security Policy|Trusted/.test(messageText);
      // The test of allowed origins violates `frame-ancestors` intentionally.
      if (isPolicyViolation && !messageText.includes("frame-ancestors")) violations.push(messageText);
    });
    context.on("request", (request) => {
      const { protocol, hostname, pathname, search } = new URL(request.url());
      // Every JWT starts with `eyJ`, the base64 encoding of `{"`.
      if (/eyJ/.test(pathname + search)) violations.push(`token in the URL of a request to ${pathname}`);
      const isLoopback = ["127.0.0.1", "localhost"].includes(hostname);
      if (protocol.startsWith("http") && !isLoopback) violations.push(`request to external host ${hostname}`);
    });
    // With VIEWER_FROM_DISK set, the tests use dist/ instead of the bundle that is compiled into the server.
    if (process.env.VIEWER_FROM_DISK) {
      await context.route(/\/ui\/\w+\.(js|css)$/, (route) => {
        const fileName = basename(route.request().url());
        return route.fulfill({ path: join(REPOSITORY_ROOT, "querier/viewer/dist", fileName) });
      });
    }
    await use(context);
    expect(violations).toEqual([]);
  },
  account: ({ devServer }, use) => use(new TestAccount(devServer, `shop-${randomUUID().slice(0, 8)}`)),
  openViewer: ({ page, account }, use) =>
    use(async (query = "", tokenOptions = {}) => {
      const queryString = query ? `?${query}` : "";
      await page.goto(`${account.devServer.url}/ui${queryString}#token=${account.createToken(tokenOptions)}`);
    }),
  waitForFeedPoll: ({ page }, use) => use(() => page.waitForResponse(FEED_POLL_PATTERN)),
});

type LocatorRoot = Page | FrameLocator | Locator;

export const getFrame = (page: Page) => page.frameLocator("annal-viewer iframe");
export const getRows = (root: LocatorRoot) =>
  root.getByRole("region", { name: "Entries" }).locator("ol > li");
export const getSummaries = (root: LocatorRoot) => getRows(root).locator(".summary");
export const getPanel = (root: LocatorRoot) => root.getByRole("dialog", { name: "Entry" });
export const getSearchBox = (root: LocatorRoot) => root.getByRole("combobox", { name: "Search" });
export const getCompletions = (root: LocatorRoot) => root.getByRole("listbox").getByRole("option");
export const getTopValues = (root: LocatorRoot, heading: string) =>
  root
    .getByRole("complementary", { name: "Top values" })
    .getByRole("list", { name: heading })
    .getByRole("listitem");
export const getTableRows = (root: LocatorRoot, name: string) =>
  root.getByRole("table", { name }).locator("tbody tr");
export const getHeading = (root: LocatorRoot, name: string) =>
  root.getByRole("heading", { name, exact: true });
export const getButton = (root: LocatorRoot, name: string | RegExp) => root.getByRole("button", { name });
export const getLink = (root: LocatorRoot, name: string) =>
  root.getByRole("link", { name, exact: true }).first();

/** Locates the value for `label` in a metric tile or in the entry panel's properties. */
export const getProperty = (root: LocatorRoot, label: string) => root.locator(`dt:text-is("${label}") + dd`);

export const getUrlParam = (page: Page, name: string) => new URL(page.url()).searchParams.get(name);

export async function submitSearch(page: Page, queryText: string): Promise<void> {
  await getSearchBox(page).fill(queryText);
  await page.keyboard.press("Enter");
}

export async function addFilter(page: Page, field: string, value: string): Promise<void> {
  await getButton(page, /^Filter$/).click();
  await page.getByLabel("Field").selectOption(field);
  await page.getByRole("combobox", { name: "Value" }).fill(value);
  await getButton(page, "Add filter").click();
}
