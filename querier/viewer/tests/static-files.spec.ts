// How the server serves the viewer's files: size, compression, caching and security headers.

import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { ANNAL_BINARY, BASE_ENVIRONMENT, DevServer, REPOSITORY_ROOT } from "./dev-server";
import { expect, test } from "./fixtures";

const USAGE_ERROR_EXIT_CODE = 2;

/** Returns the compressed size in bytes. It uses `node:http`, because `fetch` decompresses the body. */
const fetchTransferSize = (url: string) =>
  new Promise<number>((resolve, reject) => {
    get(url, { headers: { "Accept-Encoding": "gzip" } }, async (response) => {
      if (response.statusCode === 200) resolve((await buffer(response)).length);
      else reject(new Error(`${url} returned status ${response.statusCode}, expected 200`));
    }).on("error", reject);
  });

test("the viewer's files total under 150 KB when gzipped", async ({ devServer }) => {
  const paths = readdirSync(join(REPOSITORY_ROOT, "querier/viewer/dist")).map((name) =>
    name === "index.html" ? "/ui" : `/ui/${name}`,
  );
  const transferSizesBytes = await Promise.all(paths.map((path) => fetchTransferSize(devServer.url + path)));
  expect(paths).toContain("/ui/viewer.js");
  expect(transferSizesBytes.reduce((sum, sizeBytes) => sum + sizeBytes)).toBeLessThan(150_000);
});

test("a file has identical content on each request and is gzipped only if accepted", async ({
  devServer,
}) => {
  const url = `${devServer.url}/ui/licenses.txt`;
  const path = join(REPOSITORY_ROOT, "querier/viewer/dist/licenses.txt");
  await fetch(url, { method: "HEAD", headers: { "Accept-Encoding": "gzip" } });
  for (const acceptEncoding of ["gzip", "gzip;q=0", "gzip"]) {
    const response = await fetch(url, { headers: { "Accept-Encoding": acceptEncoding } });
    expect(response.headers.get("Content-Encoding")).toBe(acceptEncoding === "gzip" ? "gzip" : null);
    expect(await response.text()).toBe(readFileSync(path, "utf8"));
  }
});

test("an unchanged file returns 304, and /ui/ redirects to /ui", async ({ devServer }) => {
  const firstResponse = await fetch(`${devServer.url}/ui/?q=disk`);
  expect([firstResponse.status, firstResponse.url]).toEqual([200, `${devServer.url}/ui?q=disk`]);
  const headers = { "If-None-Match": String(firstResponse.headers.get("ETag")) };
  expect((await fetch(`${devServer.url}/ui`, { headers })).status).toBe(304);
  expect((await fetch(`${devServer.url}/ui/viewer.js`, { headers })).status).toBe(200);
});

test("by default no site may frame the viewer or call the API, and no token is printed", async ({
  tempDirectory,
}) => {
  const devServer = await DevServer.startServer(join(tempDirectory, "plain"));
  try {
    const securityPolicy = (await fetch(`${devServer.url}/ui`)).headers.get("Content-Security-Policy");
    expect(securityPolicy).toMatch(/^default-src 'none'; script-src 'self';.* frame-ancestors 'none'$/);
    expect(securityPolicy).not.toContain("unsafe");
    const response = await fetch(`${devServer.url}/healthz`, {
      headers: { Origin: "https://app.example.com" },
    });
    expect(response.headers.get("Access-Control-Allow-Origin")).toBeNull();
    expect(devServer.process.getOutput()).toContain(`${devServer.url}/ui`);
    expect(devServer.process.getOutput()).not.toContain("eyJ");
  } finally {
    await devServer.process.killProcess();
  }
});

test("an invalid origin stops the server with an error that names the setting", ({ tempDirectory }) => {
  const args = ["dev", "--data", join(tempDirectory, "unused"), "--listen", "127.0.0.1:0"];
  for (const origin of [
    "*",
    "null",
    "example.com",
    "https://*.example.com",
    "https://a.example/app",
    "https://a;b",
  ]) {
    const env = { ...BASE_ENVIRONMENT, ANNAL_ALLOWED_ORIGINS: origin };
    const { status, stderr } = spawnSync(ANNAL_BINARY, args, { env, encoding: "utf8", timeout: 20_000 });
    expect([status, stderr], origin).toEqual([
      USAGE_ERROR_EXIT_CODE,
      expect.stringContaining("ANNAL_ALLOWED_ORIGINS must be comma-separated origins"),
    ]);
  }
});
