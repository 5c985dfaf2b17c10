// The entry panel checks the entry's proof in the browser.

import type { Page } from "@playwright/test";
import { expect, getPanel, getRows, test } from "./fixtures";
import { ADA } from "./test-data";

const ENTRY = {
  type: "user.login",
  actor: ADA,
  subject: { type: "tab\t", id: 'quote" é\u2028\u0001' },
  summary: "Signed in",
  details: { amount: 1 },
  outcome: "success",
};

const getProof = (page: Page) => getPanel(page).getByRole("region", { name: "Proof" });

async function openEntry(page: Page, rowIndex: number): Promise<void> {
  await getRows(page).nth(rowIndex).locator(".icon-badge").click();
}

test("g14: whole and redacted entries verify at every index of their tree", async ({
  page,
  account,
  openViewer,
}) => {
  const ids = await account.publishEntries(...Array(5).fill(ENTRY));
  await account.eraseEntries({ ids: [ids[3]] });
  await account.eraseEntries({ ids: [ids[4]], all: true });
  await openViewer();
  // The two notices are listed first.
  const wholeText = "the entry is unaltered";
  const expectedTexts = [
    wholeText,
    wholeText,
    "ID and type",
    "outcome and identifiers",
    wholeText,
    wholeText,
    wholeText,
  ];
  await expect(getRows(page)).toHaveCount(expectedTexts.length);
  for (const [rowIndex, expectedText] of expectedTexts.entries()) {
    const proofResponse = page.waitForResponse(/\/proof/);
    await openEntry(page, rowIndex);
    await proofResponse;
    await expect(getProof(page)).toContainText("Signed by");
    await expect(getProof(page)).toContainText(expectedText);
  }
});

const flipBase64 = (base64Text: string) => (base64Text.startsWith("A") ? "B" : "A") + base64Text.slice(1);
const ALTERATIONS: [
  name: string,
  urlPattern: RegExp,
  alterBody: (body: string) => string,
  expectedText: string,
][] = [
  ["content", /entries\/\w+\?/, (body) => body.replace('"amount":1', '"amount":2'), "differs"],
  [
    "append time",
    /entries\/\w+\?/,
    (body) => body.replace('"received_at":"2', '"received_at":"1'),
    "differs",
  ],
  [
    "sibling hash",
    /\/proof/,
    (body) => body.replace(/(?<="hashes":\[")[^"]+/, flipBase64),
    "does not include",
  ],
  ["blinding kind", /\/proof/, (body) => body.replace('"salt:', '"content_digest:'), "omits content"],
  ["signature", /\/proof/, (body) => body.replace(/(?<=— \S+ \S{20})\S/, flipBase64), "signature is invalid"],
];

for (const [name, urlPattern, alterBody, expectedText] of ALTERATIONS) {
  test(`g14: an altered ${name} fails verification`, async ({ page, account, openViewer }) => {
    await account.publishEntries(ENTRY, ENTRY);
    await page.route(urlPattern, async (route) => {
      const response = await route.fetch();
      await route.fulfill({ response, body: alterBody(await response.text()) });
    });
    await openViewer();
    await openEntry(page, 0);
    await expect(getProof(page)).toContainText("Verification failed");
    await expect(getProof(page)).toContainText(expectedText);
  });
}
