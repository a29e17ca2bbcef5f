// Every screen, filled with text. With ODINN_SCREENSHOTS set to a folder, each is also saved there.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import AxeBuilder from "@axe-core/playwright";
import { expect } from "@playwright/test";
import { press, say, test } from "./odinn.js";

const MARKUP = `<img src=x onerror=alert(1)><b id=planted>'"`;
const SCREENS = [
  "inbox",
  "activity/tasks",
  "activity/spending",
  "activity/audit",
  "schedules",
  "memory/memories",
  "memory/profile",
  "memory/goals",
].concat(
  [
    "providers",
    "access",
    "accounts",
    "servers",
    "skills",
    "notices",
    "gatewatch",
    "diagnostics",
    "document",
  ].map((tab) => `settings/${tab}`),
);

/** Leaves a chat with one answer given and one approval waiting, and gives the other screens' addresses. */
async function furnish(page, odinn, extra) {
  const path = `retry${extra}.js`;
  writeFileSync(
    join(odinn.workspace, path),
    `export function delay(attempt) {\n  return 100 * attempt;${extra}\n}\n`,
  );
  await odinn.addProvider([`small${extra}`, "large"]);
  const { id: projectId } = await odinn.send("POST /projects", { name: `Garden${extra}` });
  await odinn.send("POST /sessions", { title: `What to plant in March${extra}`, projectId });
  await odinn.send("POST /memory", {
    pinned: true,
    text: `Releases go out on Tuesdays${extra}`,
    kind: "decision",
    subject: `releases${extra}`,
  });
  await odinn.send("POST /memory", { text: "I prefer short commit subjects", kind: "preference" });
  const goal = await odinn.send("POST /goals", {
    title: `Ship the uploader${extra}`,
    description: `With retries${extra}`,
  });
  await odinn.send(`POST /goals/${goal.id}/updates`, { note: `Back-off is next${extra}` });
  const run = await odinn.send("POST /run", {
    tool: "text.echo",
    input: { text: extra },
    actor: `script${extra}`,
    reason: extra,
  });
  const input = { prompt: `Summarise yesterday's commits${extra}` };
  const { job } = await odinn.send("POST /cron", {
    name: `Morning digest${extra}`,
    schedule: "0 8 * * mon-fri",
    input,
  });
  await odinn.send("POST /cron", { text: `Water the basil${extra}`, at: "tomorrow 9:00" });
  const image = extra && "![x](https://elsewhere.invalid/x.png) [x](javascript:alert(1))";
  await odinn.play(
    {
      say: `Three commits landed:\n\n- the uploader resumes\n- \`--dry-run\` is documented\n- a flaky test is mended ${extra}`,
    },
    { call: "workspace.read", input: { path } },
    {
      say: `It waits **100 ms longer** each time, so clients that fail together retry together. ${extra} ${image}`,
    },
    {
      call: "workspace.patch",
      input: {
        operation: "edit",
        path,
        find: "100 * attempt",
        replace: "Math.random() * 100 * 2 ** attempt",
      },
    },
  );
  const { result } = await odinn.send(`POST /cron/${job.id}/run`);
  await page.goto(odinn.url);
  await say(page, `How does the uploader back off?${extra}`);
  await expect(page.locator(".markdown + .meta")).toBeVisible();
  await say(page, "Make it exponential, with jitter");
  await expect(page.getByRole("button", { name: "Approve" })).toBeVisible();
  const chat = new URL(page.url()).hash.slice(2);
  return [chat, ...SCREENS, `activity/run/${extra ? run.id : result.id}`];
}

async function visit(page, screen) {
  await page.evaluate((hash) => location.assign(hash), `#/${screen}`);
  await page.evaluate(() => new Promise(requestAnimationFrame));
  await expect(page.locator("[aria-busy], .markdown:empty")).toHaveCount(0);
  await expect(page.getByRole("alert")).toHaveCount(0);
}

async function inspect(page, name) {
  for (const [colorScheme, width] of [
    ["light", 1280],
    ["dark", 1280],
    ["light", 390],
    ["dark", 390],
  ]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    const folder = process.env.ODINN_SCREENSHOTS;
    if (folder)
      await page.screenshot({ path: join(folder, `${name}-${colorScheme}-${width}.png`) });
    expect(
      await page.locator("main").evaluate((main) => main.scrollWidth - main.clientWidth),
      name,
    ).toBe(0);
    // Colours depend on the theme alone, and structure on the width alone.
    if ((colorScheme === "dark") !== (width === 390)) continue;
    const { violations } = await new AxeBuilder({ page }).setLegacyMode().analyze();
    expect
      .soft(
        violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${name}: ${id}: ${html}`)),
      )
      .toEqual([]);
  }
}

test("no screen has an accessibility finding, or overflows a phone", async ({ page, odinn }) => {
  await page.goto(odinn.url);
  for (const screen of ["chat", "inbox", "schedules"]) {
    await visit(page, screen);
    await inspect(page, `empty-${screen}`);
  }
  for (const screen of await furnish(page, odinn, "")) {
    await visit(page, screen);
    await inspect(page, screen.replace(/\/\w+_.*/, "").replace("/", "-"));
  }
  await visit(page, "schedules");
  await press(page.getByRole("listitem").first(), "Edit");
  await expect(page.getByRole("dialog").getByText("Next:")).toBeVisible();
  await inspect(page, "dialog");
});

test("markup stays text on every screen", async ({ page, odinn }) => {
  for (const screen of await furnish(page, odinn, MARKUP)) {
    await visit(page, screen);
    await expect(page.locator("#planted, main img, a[href^=javascript]"), screen).toHaveCount(0);
    if (!/access|accounts|servers|skills|notices|gatewatch|diagnostics|document/.test(screen))
      await expect(page.locator("main")).toContainText(MARKUP);
  }
  const { headers } = await fetch(odinn.url);
  expect(headers.get("content-security-policy")).toMatch(/default-src 'none';.* img-src 'self';/);
});
