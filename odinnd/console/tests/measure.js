// For the benchmark: loads each screen with an empty cache, until it shows its data. Prints the medians.

import { chromium } from "@playwright/test";
import { launchOptions } from "../playwright.config.js";

const SCREENS = [
  "chat",
  "inbox",
  "activity",
  "activity/spending",
  "activity/audit",
  "schedules",
  "memory",
  "settings",
  "settings/diagnostics",
];
const ROUNDS = 7;

const browser = await chromium.launch(launchOptions);
const page = await browser.newPage();
await page.addInitScript(() => {
  window.ready = new Promise((resolve) => {
    const check = () => {
      if (!document.querySelector("main") || document.querySelector("[aria-busy]")) return;
      const entries = [
        ...performance.getEntriesByType("navigation"),
        ...performance.getEntriesByType("resource"),
      ];
      const bytes = entries.reduce((sum, { transferSize }) => sum + transferSize, 0);
      resolve({ milliseconds: performance.now(), kilobytes: bytes / 1000 });
    };
    new MutationObserver(check).observe(document, {
      subtree: true,
      childList: true,
      attributes: true,
    });
  });
});

const medians = [];
for (const screen of SCREENS) {
  const loads = [];
  for (let round = 0; round < ROUNDS; round++) {
    await page.goto("about:blank");
    await page.goto(`${process.argv[2]}/#/${screen}`);
    loads.push(await page.evaluate(() => window.ready));
  }
  medians.push({ screen, ...loads.sort((a, b) => a.milliseconds - b.milliseconds)[ROUNDS >> 1] });
}
await browser.close();
console.log(JSON.stringify(medians));
