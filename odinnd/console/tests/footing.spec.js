// What the console keeps, and says, off its happy paths.

import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "@playwright/test";
import { press, say, test } from "./odinn.js";

test("chats are searched, and an unsent message outlasts a reload", async ({ page, odinn }) => {
  const { id } = await odinn.send("POST /sessions", { title: "Garden" });
  await odinn.send(`POST /sessions/${id}/messages`, { content: "Plant tomatoes in May" });
  await odinn.send("POST /sessions", { title: "Invoices" });
  await page.goto(odinn.url);
  await page.getByLabel("Message").fill("Half a thought");
  await page.reload();
  await expect(page.getByLabel("Message")).toHaveValue("Half a thought");
  const chats = page.getByRole("navigation", { name: "Sessions" }).locator(".view a");
  for (const [words, title] of [
    ["tomatoes", /Garden/],
    ["invo", /Invoices/],
  ]) {
    await page.getByLabel("Search chats").fill(words);
    await expect(chats).toHaveText([title]);
  }
  await chats.click();
  await expect(page.getByRole("heading", { name: "Invoices" })).toBeVisible();
  await expect(page.getByLabel("Search chats")).toHaveValue("invo");
});

test("the view follows an answer only from its end, and a wait shows its length", async ({
  page,
  odinn,
}) => {
  await odinn.addProvider();
  const long = Array.from({ length: 80 }, (_, number) => `Paragraph ${number}`).join("\n\n");
  const mkdir = { call: "workspace.mutate", input: { operation: "mkdir", path: "a" } };
  await odinn.play({ say: long }, mkdir, { stall: long.replaceAll("Paragraph", "Line") });
  await page.goto(odinn.url);
  await say(page, "Tell me");
  await expect(page.getByText("Paragraph 79")).toBeInViewport();
  await expect(page.getByRole("link", { name: "Its run" })).toBeVisible();
  const scroller = page.locator(".scroller");
  await scroller.evaluate((element) => element.scrollTo(0, 0));
  await say(page, "Make a folder");
  await expect(page.getByRole("button", { name: "Deny" })).toBeInViewport();

  await page.locator(".call summary").click();
  await scroller.evaluate((element) => element.scrollTo(0, 100));
  await page.getByText("Paragraph 3", { exact: true }).selectText();
  const [{ id }] = await odinn.send("GET /approvals");
  odinn.command("deny", id);
  await expect(page.getByText("Line 79")).toBeAttached();
  expect(await scroller.evaluate((element) => element.scrollTop)).toBe(100);
  expect(await page.evaluate(() => `${getSelection()}`)).toContain("Paragraph 3");
  await expect(page.locator(".call [open] summary")).toContainText("denied");
  await expect(page.locator(".progress")).toHaveAttribute("data-elapsed", /\d s/);
});

test("the inbox follows the command line, and answers are dismissed singly", async ({
  page,
  odinn,
}) => {
  await odinn.addProvider();
  await odinn.play({ say: "First" }, { say: "Second" });
  const { job } = await odinn.send("POST /cron", {
    name: "Digest",
    schedule: "0 8 * * *",
    input: { prompt: "Go" },
  });
  await page.goto(`${odinn.url}/#/inbox`);
  for (const count of ["1", "2"]) {
    await odinn.send(`POST /cron/${job.id}/run`);
    await expect(page.locator(".count")).toHaveText(count);
  }
  await press(page.getByRole("article").filter({ hasText: "First" }), "Dismiss");
  await expect(page.getByRole("article")).toHaveText([/Second/]);
  await page.waitForTimeout(1500);
  odinn.command("inbox", "--read");
  await expect(page.locator(".count")).toHaveCount(0);
});

test("a provider of one's own gets a name and a variable, and is tried", async ({
  page,
  odinn,
}) => {
  await page.goto(`${odinn.url}/#/settings/providers`);
  await press(page, "Add a provider");
  const dialog = page.getByRole("dialog");
  await dialog.getByLabel("Service").selectOption("");
  await dialog.getByLabel("Name").fill("My Mock");
  await dialog.getByLabel("Address").fill(odinn.providerUrl);
  await dialog.getByLabel("Models").fill("small");
  await dialog.getByLabel("Key", { exact: true }).fill("a-wrong-key-0123456789");
  await odinn.play({ refuse: { error: { message: "Incorrect API key" } } });
  await press(dialog, "Save");
  await expect(dialog.getByRole("alert")).toContainText("Check “Key”");
  await expect(dialog.getByLabel("Key", { exact: true })).toBeFocused();
  await odinn.play({ call: "setup.word", input: {} }, { say: "ready" });
  await page.keyboard.insertText("-right");
  await press(dialog, "Save");
  await expect(dialog).toHaveCount(0);
  const { config } = await odinn.send("GET /config");
  expect(config.providers["my-mock"].apiKeyEnv).toBe("ODINN_MY_MOCK_API_KEY");
});

test("a schedule is made from presets and a tool's fields, and leads to its run", async ({
  page,
  odinn,
}) => {
  await page.goto(`${odinn.url}/#/schedules`);
  await press(page, "New schedule");
  const dialog = page.getByRole("dialog");
  await dialog.getByLabel("Name", { exact: true }).fill("Read the plan");
  await dialog.getByLabel("Repeats").selectOption("On Fridays");
  await dialog.getByLabel("Time of day").fill("17:30");
  await dialog.getByLabel("Time zone").fill("Asia/Tokyo");
  await expect(dialog.locator(".outlook")).toContainText(/Next: Fri .*17:30.*\(Asia\/Tokyo\)/);
  await dialog.getByLabel("Does").selectOption("workspace.readText");
  await dialog.getByLabel("path", { exact: true }).fill("plan.md");
  await press(dialog, "Save");
  await expect(dialog).toHaveCount(0);
  await press(page, "Run now");
  await expect(page.getByRole("listitem")).toContainText("no such file");
  await page.getByRole("link", { name: "Its latest job" }).click();
  await expect(page.getByRole("link", { name: "Read the plan" })).toBeVisible();

  await odinn.send("POST /run", { tool: "text.echo", input: { text: "a" }, id: "mine-1" });
  await page.goto(`${odinn.url}/#/activity/tasks`);
  const tasks = page.locator(".lines a");
  for (const [words, tool] of [
    ["mine-", /text.echo/],
    ["the plan", /workspace.readText/],
  ]) {
    await page.getByLabel("Search tasks").fill(words);
    await expect(tasks).toHaveText([tool]);
  }
  await tasks.click();
  await page.goBack();
  await page.reload();
  await expect(page.getByLabel("Search tasks")).toHaveValue("the plan");
  await page.getByLabel("Day", { exact: true }).fill("2020-01-01");
  await expect(page.getByText("No tasks to show")).toBeVisible();
});

test("a later page of the audit holds still, and a verdict stays", async ({ page, odinn }) => {
  const echo = () => odinn.send("POST /run", { tool: "text.echo", input: { text: "a" } });
  for (let count = 0; count < 20; count++) await echo();
  await page.goto(`${odinn.url}/#/activity/audit`);
  const numbers = () =>
    page.locator(".lines details").evaluateAll((rows) => rows.map((row) => +row.dataset.key));
  await press(page, "Older");
  await expect(page.getByText(/^26–50/)).toBeVisible();
  const second = await numbers();
  await echo();
  await press(page, "Older");
  await expect(page.getByText(/^51–/)).toBeVisible();
  expect((await numbers())[0]).toBe(second.at(-1) - 1);
  await press(page, "Verify the chain");
  await expect(page.getByText("match their signatures")).toBeVisible();
  await page.reload();
  await expect(page.getByText("last verified")).toBeVisible();
});

test("a typed form outlasts Esc and Back, and each action is confirmed", async ({
  page,
  odinn,
}) => {
  const { id: projectId } = await odinn.send("POST /projects", { name: "Garden" });
  await odinn.send("POST /memory", { text: "Seeds ".repeat(200), projectId });
  await odinn.send("POST /memory", { text: "I like tea", kind: "preference" });
  await page.goto(`${odinn.url}/#/inbox`);
  await page.getByRole("link", { name: "Memory" }).click();
  await expect(page.getByRole("listitem").last()).toContainText("In Garden");
  await press(page, "New memory");
  await page.getByLabel("Text").fill("I like tea");
  await page.keyboard.press("Escape");
  await page.goBack();
  await expect(page.getByRole("dialog")).toHaveCount(0);
  await page.goForward();
  await expect(page.getByLabel("Text")).toHaveValue("I like tea");
  await page.evaluate(
    () =>
      new Promise((closed) => {
        document.querySelector("dialog").addEventListener("close", closed);
        addEventListener("hashchange", () => (location.hash = "#/memory"), { once: true });
        location.hash = "#/inbox";
      }),
  );
  await expect(page.getByLabel("Text")).toHaveValue("I like tea");
  await press(page, "Remember");
  await expect(page.getByText("That was remembered already")).toBeVisible();
  await press(page.getByRole("listitem").first(), "Forget");
  await press(page.getByRole("dialog"), "Forget");
  await expect(page.getByRole("listitem")).toHaveCount(1);
  await expect(page.locator("main li :focus")).toHaveCount(1);
});

test("the preview says what would really happen, and forgets an old verdict", async ({
  page,
  odinn,
}) => {
  await page.goto(`${odinn.url}/#/settings/gatewatch`);
  const verdict = page.locator("main [role=status]");
  await page.getByLabel("Input, as JSON").fill('{"path": ".env"}');
  await press(page, "Preview");
  await expect(verdict.locator(".badge")).toHaveText("denied");
  await page.getByLabel("Input, as JSON").fill('{"path": "a.txt"}');
  await expect(verdict).toBeEmpty();
  await page.getByLabel("Tool").selectOption("workspace.patch");
  await press(page, "Preview");
  await expect(verdict.locator(".badge")).toHaveText(["allowed", "a model asks"]);
});

test("a broken configuration and a hung daemon each get a banner", async ({ page, odinn }) => {
  await page.goto(`${odinn.url}/#/inbox`);
  await expect(page.getByText("Nothing waits for you")).toBeVisible();
  const config = join(odinn.root, "state/config.json");
  writeFileSync(config, '{"version": 1,, }');
  await expect(page.locator(".banner")).toContainText("config.json");
  writeFileSync(config, '{"version": 1}');
  await expect(page.locator(".banner")).toBeEmpty();
  odinn.daemon.kill("SIGSTOP");
  await page.getByRole("link", { name: "Schedules", exact: true }).click();
  await expect(page.locator(".banner")).toContainText("slow to answer");
  odinn.daemon.kill("SIGCONT");
  await expect(page.locator(".banner")).toBeEmpty();
});

test("skills are switched, and folders opened and closed", async ({ page, odinn }) => {
  const folder = join(odinn.root, "notes");
  mkdirSync(folder);
  writeFileSync(
    join(folder, "SKILL.md"),
    "---\nname: notes\ndescription: Writes notes\n---\nBe brief.",
  );
  await page.goto(`${odinn.url}/#/settings/skills`);
  odinn.command("skill", "add", folder);
  await press(page, "Enable");
  await expect(page.getByRole("listitem")).toContainText("active");

  await page.getByRole("link", { name: "Access" }).click();
  await press(page, "Open a folder");
  await page.getByLabel("Name").fill("notes");
  await page.getByLabel("Path").fill("notes");
  await press(page, "Open");
  await expect(page.getByRole("alert")).toContainText("must start with");
  await page.getByLabel("Path").fill("~/notes");
  await press(page, "Open");
  await expect(page.getByRole("listitem").filter({ hasText: folder })).toContainText("Read only");
  await press(page, "Close");
  await expect(page.getByText("in the workspace alone")).toBeVisible();
});
