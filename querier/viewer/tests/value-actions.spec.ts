// Including and excluding the values of an opened entry.

import {
  expect,
  getButton,
  getHeading,
  getLink,
  getPanel,
  getRows,
  getSearchBox,
  getSummaries,
  getUrlParam,
  test,
} from "./fixtures";
import { ADA, BO, createTimestamp, INCIDENT, LOGIN_ENTRIES } from "./test-data";

const UNUSUAL_VALUES = [
  'say "hi"',
  "a*",
  "C:\\",
  "1..5",
  ">=3",
  "-x",
  "OR",
  "",
  " a ",
  "10.0.0.0/8",
  "“(”",
  "a\nb",
  "\u202Ex",
  "[U+000A]",
];

test("every value of an entry has a condition that matches only that entry", async ({
  page,
  account,
  openViewer,
}) => {
  const createEntry = (suffix: string) => ({
    type: `a type${suffix}`,
    summary: `A summary${suffix}`,
    outcome: suffix ? "success" : "failure",
    actor: { type: "aws:iam", id: `a b${suffix}` },
    impersonator: { ...BO, id: `U2${suffix}` },
    subject: { ...INCIDENT, id: `P1${suffix}` },
    related: [{ type: "team", id: `*${suffix}` }],
    context: { ip: `999.1.1.1${suffix}`, user_agent: `curl/8 (x)${suffix}` },
    correlation_id: `c${suffix}`,
    source: `db${suffix}`,
    source_id: `7${suffix}`,
    details: {
      before: { seats: `1${suffix}` },
      after: { seats: `2${suffix}` },
      values: UNUSUAL_VALUES.map((value) => (suffix ? `${value}${suffix}!` : value)),
      rules: [{ ids: [[suffix ? 2 : -1.5]] }, { on: !suffix, off: suffix || null }],
      ...Object.fromEntries(UNUSUAL_VALUES.map((key) => [key, { "a.b:c": `v${suffix}` }])),
    },
  });
  const [id] = await account.publishEntries(createEntry(""), createEntry("1"));
  await page.route("**/stats?*", (route) => route.abort());
  await openViewer(`entry=${id}`);
  const includeButtons = getButton(getPanel(page), /^Include /);
  // There are 13 standard fields, 2 changed values and 3 values in `rules`.
  const valueCount = 18 + 2 * UNUSUAL_VALUES.length;
  await expect(includeButtons).toHaveCount(valueCount);
  const headers = { Authorization: `Bearer ${account.createToken()}` };
  for (let buttonIndex = 0; buttonIndex < valueCount; buttonIndex++) {
    await includeButtons.nth(buttonIndex).dispatchEvent("click");
    const queryText = String(getUrlParam(page, "q"));
    const url = `${account.devServer.url}/v1/accounts/${account.name}/entries?q=${encodeURIComponent(queryText)}`;
    const response = await fetch(url, { headers });
    expect.soft(await response.json(), queryText).toMatchObject({ entries: [{ id }] });
    await page.goBack();
    await expect(includeButtons).toHaveCount(valueCount);
  }
});

const COMBINATION_CASES = [
  ["", "-actor:user:U1"],
  ["denied OR out", "(denied OR out) -actor:user:U1"],
  ["(denied OR out) type:user.*", "(denied OR out) type:user.* -actor:user:U1"],
  ["(denied) OR (out)", "((denied) OR (out)) -actor:user:U1"],
  ['"x\\" OR "bo"', '("x\\" OR "bo") -actor:user:U1'],
  ["actor:user:U1 type:user.*", "-actor:user:U1 type:user.*"],
  ["NOT actor:user:U1", "NOT actor:user:U1 -actor:user:U1"],
  ["bo (denied", "bo denied -actor:user:U1"],
];

test("an exclusion applies to the entire search, and keeps the range and the filters", async ({
  page,
  account,
  openViewer,
}) => {
  const [id] = await account.publishEntries(...LOGIN_ENTRIES);
  const otherParams = `type=user.login&type=user.logout&since=${createTimestamp(0)}`;
  for (const [queryText = "", expectedQuery] of COMBINATION_CASES) {
    await openViewer(`q=${encodeURIComponent(queryText)}&${otherParams}&entry=${id}`);
    await getButton(getPanel(page), "Exclude actor:user:U1").click();
    await expect(getSearchBox(page)).toHaveValue(String(expectedQuery));
    await expect(getSummaries(page), queryText).toHaveText(["Bo denied"]);
    expect(page.url()).toContain(otherParams);
  }
});

test("a value with a line break still matches after the search is edited", async ({
  page,
  account,
  openViewer,
}) => {
  const [id] = await account.publishEntries(
    { summary: "Two lines", details: { note: "a\nb" } },
    { details: { note: "ab" } },
  );
  await openViewer(`entry=${id}`);
  await getButton(getPanel(page), "Include details.note:").click();
  await expect(getSearchBox(page)).toHaveValue('details.note:"a[U+000A]b"');
  await getSearchBox(page).press("End");
  await getSearchBox(page).pressSequentially(" type:note\n");
  expect(getUrlParam(page, "q")).toBe('details.note:"a\nb" type:note');
  await expect(getSummaries(page)).toHaveText(["Two lines"]);
});

test("unchanged values and long arrays can be listed, and a value over the query limit is disabled", async ({
  page,
  account,
  openViewer,
}) => {
  const details = {
    before: { plan: "free", seats: 1 },
    after: { plan: "free", seats: 2 },
    trace: "x".repeat(1024),
    ports: Array.from({ length: 250 }, (_, index) => index),
  };
  const [id] = await account.publishEntries({ details }, {});
  await openViewer(`entry=${id}`);
  await expect(getButton(page, "This value is too long for a search").first()).toBeDisabled();
  await getButton(page, "List all values").click();
  await expect(getButton(page, "Include details.after.plan:free")).toBeVisible();
  await getButton(page, "Show more").click();
  await getButton(page, "Include details.ports:249").click();
  await expect(getRows(page)).toHaveCount(1);
});

test("an impersonator links to a timeline that contains the impersonated entries", async ({
  page,
  account,
  openViewer,
}) => {
  await account.publishEntries({ actor: ADA, impersonator: BO, summary: "As Ada" }, { actor: ADA });
  await openViewer();
  await getLink(getRows(page), "Bo").click();
  await expect(getHeading(page, "Bo")).toBeVisible();
  await expect(getSummaries(page)).toHaveText(["As Ada"]);
});
