// An entry's text must never be interpreted as markup or as an unsafe link, or spoof other text.

import type { Page } from "@playwright/test";
import { TestAccount } from "./dev-server";
import { expect, getButton, getPanel, getProperty, getRows, getSearchBox, test } from "./fixtures";

/** Returns HTML that would create elements if it were not escaped. The string includes `field`. */
const createMarkup = (field: string) => `"'><img src=x id=${field} onerror=alert(1)><b>`;
const createReference = (field: string) => ({
  type: createMarkup(`${field}_t`),
  id: createMarkup(`${field}_i`),
  name: createMarkup(field),
});

async function expectMarkupAsText(page: Page, selector: string, fields: string[]): Promise<void> {
  for (const field of fields) await expect(page.locator(selector)).toContainText(createMarkup(field));
  await expect(page.locator("b, img[src=x], [onerror]")).toHaveCount(0);
}

test("markup in any field is rendered as text", async ({ page, devServer }) => {
  const account = new TestAccount(devServer, createMarkup("account"));
  const textFields = ["type", "summary", "correlation_id", "source", "source_id"];
  const referenceFields = ["subject", "actor", "impersonator"];
  const entry = {
    ...Object.fromEntries(textFields.map((field) => [field, createMarkup(field)])),
    ...Object.fromEntries(referenceFields.map((field) => [field, createReference(field)])),
    related: [createReference("related")],
    context: { ip: createMarkup("ip"), user_agent: createMarkup("agent") },
    details: {
      [createMarkup("key")]: createMarkup("value"),
      changes: { [createMarkup("field")]: [createMarkup("old"), createMarkup("new")] },
    },
    [createMarkup("unknown")]: createMarkup("unknown"),
  };
  const [id] = await account.publishEntries(entry);
  await account.publishEntries({ ...entry, id, outcome: "failure" });
  await page.goto(`${devServer.url}/ui#token=${account.createToken({ scope: "read admin" })}`);

  await expectMarkupAsText(page, "header", ["account"]);
  await expectMarkupAsText(page, ".row", [
    "type",
    "summary",
    "correlation_id",
    "related",
    ...referenceFields,
  ]);
  await expectMarkupAsText(page, ".top-values", ["type", "actor", "ip"]);
  await getSearchBox(page).fill("source:");
  await expectMarkupAsText(page, ".completions", ["source"]);
  await getSearchBox(page).press("Escape");
  await getRows(page).locator(".time-link").click();
  const referenceParts = [...referenceFields, "related"].flatMap((field) => [
    field,
    `${field}_t`,
    `${field}_i`,
  ]);
  await expectMarkupAsText(page, ".panel", [
    ...textFields,
    ...referenceParts,
    "ip",
    "agent",
    "key",
    "value",
    "field",
    "old",
    "new",
    "unknown",
  ]);
  await getPanel(page)
    .getByRole("link", { name: createMarkup("actor") })
    .click();
  await expectMarkupAsText(page, ".chips", ["actor"]);
  await getButton(page, /^Filter$/).click();
  await expect(page.locator("datalist option")).toHaveAttribute("value", createMarkup("type"));
  await page.keyboard.press("Escape");
  await getRows(page)
    .getByRole("link", { name: createMarkup("subject") })
    .click();
  await expectMarkupAsText(page, "h1", ["subject"]);
  await page.getByRole("link", { name: "Stack" }).click();
  await page.getByText("Record", { exact: true }).click();
  await expectMarkupAsText(page, "details", ["summary"]);
});

test("only a safe HTTP URL is rendered as a link", async ({ page, account, openViewer }) => {
  const safeUrl = "https://example.com/a?b=c";
  const nonHttpUrls = [
    "javascript:alert(1)",
    " JavaScript:alert(1)//https://a",
    "data:text/html,x",
    "//example.com",
  ];
  const deceptiveUrls = [
    "https://bank.example@example.com/",
    "https:///bank.example@example.com/",
    "https://example.com/\u202Efdp.exe",
  ];
  const [id] = await account.publishEntries({ details: { ...[safeUrl, ...nonHttpUrls, ...deceptiveUrls] } });
  await openViewer(`entry=${id}`);
  await expect(getPanel(page).locator("h3 + dl dd")).toHaveCount(8);
  const links = getPanel(page).locator('a:not([href^="?"])');
  await expect(links).toHaveText([safeUrl]);
  await expect(links).toHaveAttribute("rel", "noopener noreferrer");
});

test("a direction override is escaped and cannot spoof a name", async ({ page, account, openViewer }) => {
  const actor = { type: "user", id: "U\u2067", name: "\u202Enimda" };
  const [id] = await account.publishEntries({
    actor,
    summary: "a\u200Bb",
    details: { "k\u202E": ["v\u202E"] },
  });
  await openViewer(`entry=${id}`);
  await expect(getRows(page)).toContainText("[U+202E]nimda");
  await expect(getProperty(page, "Actor")).toHaveText("[U+202E]nimda user U[U+2067]");
  await expect(getPanel(page).locator("pre")).toContainText('"\\u202enimda"');
  expect(await page.content()).not.toMatch(/[\u202E\u2067\u200B]/);
});

test("a blank name falls back to the ID, and invisible characters are escaped unless a script needs them", async ({
  page,
  account,
  openViewer,
}) => {
  const nameWithJoiners = "می\u200Cخواهم 👩\u200D💻 1\uFE0F\u20E3";
  const names = [" ", "ad\u00ADmin", "admin\u200D\u{E0041}", nameWithJoiners];
  const ids = await account.publishEntries(
    ...names.map((name) => ({ actor: { type: "user", id: "U1", name } })),
  );
  await openViewer(`order=asc&entry=${ids[2]}`);
  await expect(getRows(page).locator(".actor")).toHaveText([
    "U1",
    /^ad\[U\+00AD\]min$/,
    "admin[U+200D][U+E0041]",
    nameWithJoiners,
  ]);
  await expect(getPanel(page).locator("pre")).toContainText('"admin\\u200d\\udb40\\udc41"');
});

test("null fields and numeric IDs render without errors", async ({ page, account, openViewer }) => {
  const nullFields = { subject: null, related: null, summary: null, details: null, context: { ip: null } };
  const [id] = await account.publishEntries({
    ...nullFields,
    actor: { type: "user", id: 7 },
    source: "db",
    source_id: 12,
  });
  await openViewer(`entry=${id}`);
  await expect(getPanel(page).locator("pre")).toBeVisible();
  await expect(getProperty(page, "Actor")).toHaveText("7 user");
  await expect(getProperty(page, "Source ID")).toHaveText("12");
});
