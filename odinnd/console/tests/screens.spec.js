import { writeFileSync } from "node:fs";
import { expect } from "@playwright/test";
import { press, say, test } from "./odinn.js";

test("a schedule is told in words, runs now, and answers into the inbox", async ({
  page,
  odinn,
}) => {
  await odinn.addProvider();
  await odinn.play({ say: "Nothing new today." });
  await page.goto(`${odinn.url}/#/schedules`);
  await press(page, "New schedule");
  await page.getByLabel("Name", { exact: true }).fill("Digest");
  await page.getByLabel("When").fill("61 * * * *");
  await expect(page.getByText("not a valid minute")).toBeVisible();
  await page.getByLabel("When").fill("30 8 1 1 *");
  await page.getByLabel("Prompt").fill("What is new?");
  await press(page, "Save");
  await expect(page.getByRole("listitem")).toContainText(/08:30.*January.*Next: .*1 Jan/);
  await press(page, "Edit");
  await page.getByLabel("Name", { exact: true }).fill("Yearly digest");
  await press(page, "Save");
  await press(page, "Run now");
  await expect(page.getByRole("listitem")).toContainText(/Yearly digest.*completed/);

  await page.getByRole("link", { name: "Inbox" }).click();
  await expect(page.getByText("Nothing new today.")).toBeVisible();
  await press(page, "Mark as read");
  await expect(page.getByText("Nothing waits for you")).toBeVisible();

  await page.getByRole("link", { name: "Activity" }).click();
  await page.getByLabel("Started by").selectOption("Schedules");
  await expect(page.getByText("1–1 of 1")).toBeVisible();
  await page.getByRole("link", { name: "agent.run" }).click();
  await page.getByRole("link", { name: "model.chat" }).click();
  await expect(page.getByRole("link", { name: "Its parent" })).toBeVisible();
  await page.getByRole("link", { name: "Audit" }).click();
  await press(page, "Verify the chain");
  await expect(page.getByText("match their signatures")).toBeVisible();
});

test("memories are found, corrected and forgotten, and goals updated", async ({ page, odinn }) => {
  for (const text of ["My car is blue", "Tea, not coffee"])
    await odinn.send("POST /memory", { text });
  await odinn.send("POST /goals", { title: "Ship it" });
  await page.goto(`${odinn.url}/#/memory`);
  await page.getByLabel("Search memories").fill("car");
  await expect(page.getByRole("listitem")).toHaveCount(1);
  await press(page, "Correct");
  await page.getByLabel("Text").fill("My car is red");
  await press(page, "Save");
  await expect(page.getByRole("listitem")).toContainText("My car is red");
  await press(page, "Forget");
  await press(page.getByRole("dialog"), "Forget");
  await expect(page.getByText("No memory has those words")).toBeVisible();

  await page.getByRole("link", { name: "Goals" }).click();
  await press(page, "Update");
  await page.getByLabel("Status").selectOption("completed");
  await page.getByLabel("Note").fill("It is out");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("listitem")).toContainText(/completed.*It is out/);
});

test("a stale save loses nobody's edit", async ({ page, odinn }) => {
  await page.goto(`${odinn.url}/#/settings/document`);
  const text = page.getByLabel("config.json");
  const mine = {
    ...JSON.parse(await text.inputValue()),
    jobs: { concurrency: 2 },
    memory: { autoRecall: false },
  };
  mine.policy.deniedTools.push("git.log");
  await text.fill(JSON.stringify(mine));
  await odinn.changeConfig((theirs) => {
    Object.assign(theirs, { jobs: { concurrency: 8 }, memory: { autoCompact: false } });
    theirs.policy.deniedTools.push("git.diff");
  });
  await press(page, "Save");
  await page.getByLabel("jobs.concurrency").selectOption("Theirs: 8");
  await press(page.getByRole("dialog"), "Save");
  await expect(text).toHaveValue(/autoCompact/);
  expect((await odinn.send("GET /config")).config).toMatchObject({
    jobs: { concurrency: 8 },
    memory: { autoRecall: false, autoCompact: false },
    policy: { deniedTools: ["git.diff", "git.log"] },
  });
});

test("capabilities and grants change what Gatewatch decides", async ({ page, odinn }) => {
  await page.goto(`${odinn.url}/#/settings/access`);
  await press(page, "New grant");
  await press(page, "Grant");
  await press(page, "Revoke");
  await expect(page.getByText("A model asks before each change")).toBeVisible();
  await page.getByRole("switch", { name: "workspace.inspect" }).click();
  await expect(page.getByText("Saved")).toBeVisible();
  await page.getByRole("link", { name: "Gatewatch" }).click();
  await press(page, "Preview");
  await expect(page.locator(".badge")).toHaveText("denied");
});

test("it asks for nothing while idle, shows a lost daemon, and recovers in every tab", async ({
  page,
  odinn,
}) => {
  await page.clock.install();
  await page.goto(`${odinn.url}/#/memory`);
  const other = await page.context().newPage();
  await other.goto(`${odinn.url}/#/memory`);
  await odinn.kill();
  await expect(page.getByText("Odinn is not answering").first()).toBeVisible();
  await odinn.start();
  await expect(page.getByText("Odinn is not answering")).toHaveCount(0);
  await odinn.send("POST /memory", { text: "Said after the restart" });
  for (const tab of [page, other])
    await expect(tab.getByText("Said after the restart")).toBeVisible();

  await page.clock.runFor(5000);
  const asked = [];
  page.on("request", (request) => asked.push(request.url()));
  for (let round = 0; round < 5; round++) await page.clock.runFor("10:00");
  expect(asked.length, `${asked}`).toBeLessThan(4);
});

test("a provider is added with one of its own models, tested, tuned and made a fallback", async ({
  page,
  odinn,
}) => {
  await page.goto(`${odinn.url}/#/settings/providers`);
  await press(page, "Add a provider");
  const dialog = page.getByRole("dialog");
  await dialog.getByLabel("Service").selectOption("llama.cpp");
  await dialog.getByLabel("Address").fill(odinn.providerUrl);
  await dialog.getByLabel("Models").fill("retired");
  await press(dialog, "List its models");
  await expect(dialog).toContainText("It does not list retired.");
  await dialog.getByLabel("On offer").selectOption("large");
  await odinn.play({ refuse: { error: { message: "No such tenant" } } });
  await press(dialog, "Test");
  await expect(dialog.getByRole("alert")).toContainText("No such tenant");
  await odinn.play({ call: "setup.word", input: {} }, { say: "ready" });
  await press(dialog, "Test");
  await expect(dialog).toContainText("large answered. It can call tools.");
  await press(dialog, "Save");

  await press(page, "Tune");
  await page.getByLabel("Reasoning effort").selectOption("high");
  await page.getByLabel("Most tokens").fill("2000");
  await press(page, "Save");
  await expect(page.getByText("Effort: high")).toBeVisible();
  await press(page, "Use as fallback");
  await expect(page.getByText("Fallback 1")).toBeVisible();
  const { config } = await odinn.send("GET /config");
  expect(config.providers.llamacpp.modelSettings).toEqual({
    large: { reasoningEffort: "high", maxTokens: 2000 },
  });
  expect(config.fallbackModels).toEqual(["llamacpp:large"]);
});

test("a suggestion is pinned from the inbox, and a chat shows what it was given", async ({
  page,
  odinn,
}) => {
  await odinn.addProvider();
  await page.goto(`${odinn.url}/#/memory/profile`);
  await page.getByLabel("Lasting facts").selectOption("suggest");
  await expect(page.getByText("Saved")).toBeVisible();
  await odinn.play({ say: "Noted" }, { say: "- I keep bees" }, { say: "Honey cake" });
  await page.goto(`${odinn.url}/#/chat`);
  await say(page, "I have hives");
  await expect(page.getByText("Noted")).toBeVisible();
  await expect.poll(async () => (await odinn.send("GET /tasks?status=running")).tasks).toEqual([]);
  await odinn.send("POST /memory/learn");
  await page.goto(`${odinn.url}/#/inbox`);
  await press(page, "Pin");
  await expect(page.getByText("Nothing waits")).toBeVisible();

  await page.goto(`${odinn.url}/#/memory/profile`);
  await page.getByRole("link", { name: "Learned from a chat" }).click();
  await say(page, "A dessert?");
  await page.getByText("The model was given a memory").click();
  await page.getByRole("link", { name: "I keep bees" }).click();
  await press(page, "Unpin");
  await expect(page.getByRole("button", { name: "Pin", exact: true })).toBeVisible();
});

test("an account is tried before it is saved, and can be tested and removed", async ({
  page,
  odinn,
}) => {
  const file = `${odinn.workspace}/home.ics`;
  await page.goto(`${odinn.url}/#/settings/accounts`);
  await press(page, "Add a calendar");
  await page.getByLabel("Name", { exact: true }).fill("home");
  await page.getByLabel("Or an iCalendar").fill(file);
  await press(page, "Try and save");
  await expect(page.getByRole("alert")).toContainText("its file cannot be read");
  writeFileSync(file, "BEGIN:VCALENDAR\nEND:VCALENDAR\n");
  await press(page, "Try and save");
  await press(page, "Test");
  await expect(page.getByText("home works")).toBeVisible();
  await press(page, "Remove");
  await press(page.getByRole("dialog"), "Remove");
  await expect(page.getByText("A CalDAV account")).toBeVisible();
});
