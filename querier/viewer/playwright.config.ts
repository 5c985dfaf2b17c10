import { defineConfig } from "@playwright/test";
import { launchOptions } from "./chromium.js";

export default defineConfig({
  testDir: "tests",
  fullyParallel: true,
  forbidOnly: true,
  workers: 2,
  timeout: 90_000,
  expect: { timeout: 20_000 },
  reporter: "list",
  projects: [
    { name: "dev", testIgnore: "full/**" },
    // A restarted creator waits for its predecessor's lease to expire.
    { name: "full", testMatch: "full/*.spec.ts", timeout: 300_000, expect: { timeout: 90_000 } },
  ],
  use: {
    launchOptions,
    actionTimeout: 20_000,
    locale: "en-US",
    // The offset is UTC+05:30, so code that assumes UTC or whole-hour offsets fails the tests.
    timezoneId: "Asia/Kolkata",
    viewport: { width: 1280, height: 800 },
    reducedMotion: "reduce",
  },
});
