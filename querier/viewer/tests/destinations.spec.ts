// The page of destinations, against the forwarder of `annal dev` and a receiver on loopback.

import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { expect, getButton, getLink, test } from "./fixtures";

test("an admin creates, tests, pauses, replays, rotates and deletes a webhook", async ({
  page,
  account,
  openViewer,
}) => {
  const requestBodies: string[] = [];
  let responseStatus = 204;
  await using receiver = createServer(async (request, response) => {
    requestBodies.push(await text(request));
    response.writeHead(responseStatus, { Connection: "close" }).end();
  }).listen(0, "127.0.0.1");
  await once(receiver, "listening");
  const [entryId = ""] = await account.publishEntries({});
  const countDeliveries = () => requestBodies.filter((body) => body.includes(entryId)).length;
  const messages = page.locator(".destination-messages");
  const card = page.getByRole("region", { name: "<b>SIEM</b>" });
  await openViewer("", { scope: "read admin" });
  await getLink(page, "Destinations").click();

  await getButton(page, "New destination").click();
  await page.getByLabel("Name").fill("<b>SIEM</b>");
  await page.getByLabel("URL").fill("not a URL");
  await page.getByLabel("Also send the existing entries").check();
  await getButton(page, "Create").click();
  await expect(messages.locator(".red")).toContainText(/url/i);
  await page.getByLabel("URL").fill(`http://127.0.0.1:${(receiver.address() as AddressInfo).port}/`);
  await getButton(page, "Create").click();
  await expect(messages).toContainText("whsec_");
  const firstSecret = await messages.locator("code").innerText();
  await expect.poll(countDeliveries).toBe(1);

  await getButton(page, "Pause").click();
  await expect(card.locator(".badge")).toHaveText("paused");
  responseStatus = 500;
  await getButton(page, "Send a test").click();
  await expect(messages.locator(".red")).toContainText("500");
  responseStatus = 204;
  await getButton(page, "Resume").click();
  await expect(card.locator(".badge")).toHaveText("active");

  await getButton(page, "Replay").click();
  await getButton(page, "Send again").click();
  await expect.poll(countDeliveries).toBeGreaterThan(1);
  await getButton(page, "Rotate secret").click();
  await getButton(page, "Generate a new secret").click();
  await expect(messages.locator("code")).not.toHaveText(firstSecret);
  await getButton(page, "Delete").click();
  await getButton(page, "Delete this destination").click();
  await expect(card).toHaveCount(0);
});
