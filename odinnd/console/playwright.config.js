import { execFileSync } from "node:child_process";
import { defineConfig } from "@playwright/test";

export const launchOptions = {
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--no-proxy-server",
  ],
};

export default defineConfig({
  testDir: "tests",
  workers: 1,
  reporter: "list",
  timeout: 180_000,
  expect: { timeout: 15_000 },
  use: {
    launchOptions,
    locale: "en-GB",
    actionTimeout: 15_000,
    viewport: { width: 1280, height: 800 },
  },
});
