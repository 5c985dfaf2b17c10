// Field changes whose old and new values would look identical as plain text.

import { expect, getPanel, test } from "./fixtures";

const CHANGE_CASES: [oldValue: unknown, newValue: unknown, expectedBefore: string, expectedAfter: string][] =
  [
    [1, "1", "1", '"1"'],
    ["null", null, '"null"', "null"],
    [undefined, "none", "none", '"none"'],
    ["a", "a ", '"a"', '"a "'],
    ["a b", "a  b", '"a b"', '"a  b"'],
    ["a\tb", "a\nb", '"a\\tb"', '"a\\nb"'],
    ["a b", "a\u00a0b", '"a b"', '"a\\u00a0b"'],
    [["a b"], ["a\u2009b"], '["a b"]', '["a\\u2009b"]'],
    ["\u00e9", "e\u0301", '"\\u00e9"', '"e\\u0301"'],
    ["free plan", "paid plan", "free plan", "paid plan"],
  ];

test("a change of type, white space or Unicode form is visible", async ({ page, account, openViewer }) => {
  const changes = CHANGE_CASES.map(([oldValue, newValue], index) => ({
    field: `field${index}`,
    before: oldValue,
    after: newValue,
  }));
  const [entryId] = await account.publishEntries({ details: { changes } });
  await openViewer(`entry=${entryId}`);
  const valueCells = getPanel(page).locator("tbody td");
  await expect(valueCells).toHaveCount(2 * CHANGE_CASES.length);
  // Unlike `toHaveText`, `innerText` collapses only the white space that the browser collapses.
  expect(await valueCells.allInnerTexts()).toEqual(CHANGE_CASES.flatMap((testCase) => testCase.slice(2)));
});
