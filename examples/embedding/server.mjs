// An example host application. It serves one page that embeds the viewer, and issues that page's tokens.

import { randomUUID, sign } from "node:crypto";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import { parseArgs } from "node:util";

const TOKEN_LIFETIME_SECONDS = 300;

const { values: options } = parseArgs({
  options: { data: { type: "string", default: ".annal" }, port: { type: "string", default: "3000" } },
});

/**
 * Returns a signed JWT that lets `user` read `account`.
 * @param {string} user
 * @param {string} account
 */
async function issueToken(user, account) {
  const exp = Math.floor(Date.now() / 1000) + TOKEN_LIFETIME_SECONDS;
  // Add `timeline: "incident:P1"` to restrict the token to that timeline.
  const claims = { aud: "annal", exp, jti: randomUUID(), sub: user, account, scope: "read" };
  const signingInput = `${encodeJwtPart({ alg: "EdDSA" })}.${encodeJwtPart(claims)}`;
  const signingKey = await readFile(join(options.data, "signing.key"));
  const signature = sign(null, Buffer.from(signingInput), signingKey);
  return `${signingInput}.${signature.toString("base64url")}`;
}

/** @param {object} part */
function encodeJwtPart(part) {
  return Buffer.from(JSON.stringify(part)).toString("base64url");
}

async function renderPage() {
  const annalUrl = await readFile(join(options.data, "url"), "utf8");
  const template = await readFile(new URL("index.html", import.meta.url), "utf8");
  return template.replace("ANNAL_URL", annalUrl.trim());
}

const server = createServer(async (request, response) => {
  /** @type {(status: number, contentType: string, body: string) => void} */
  const sendResponse = (status, contentType, body) => {
    response
      .writeHead(status, { "Content-Type": `${contentType}; charset=utf-8`, "Cache-Control": "no-store" })
      .end(body);
  };
  // This example has no authentication, so it checks `Host` to prevent DNS rebinding.
  if (!/^(127\.0\.0\.1|localhost):\d+$/.test(request.headers.host ?? "")) {
    return sendResponse(403, "text/plain", "Open this example at 127.0.0.1.");
  }
  try {
    switch (`${request.method} ${request.url}`) {
      case "GET /":
        return sendResponse(200, "text/html", await renderPage());
      case "POST /audit-token":
        // In production, read the user and the account from the session, never from request parameters.
        return sendResponse(200, "text/plain", await issueToken("example-user", "acme"));
      default:
        return sendResponse(404, "text/plain", "Not found.");
    }
  } catch (error) {
    sendResponse(
      500,
      "text/plain",
      `${error}\nStart \`annal dev\` in this directory, or pass its data directory with --data.`,
    );
  }
});

server.listen(Number(options.port), "127.0.0.1", () => {
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  console.log(`Open http://127.0.0.1:${port}`);
});
