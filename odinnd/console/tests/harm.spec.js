import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "@playwright/test";
import { press, say, test } from "./odinn.js";

const write = (path) => ({
  call: "workspace.mutate",
  input: { operation: "write", path, content: "new\u200b\n" },
});

async function doubleClick(page, name) {
  const target = page.getByRole("button", { name, exact: true });
  await expect(target).toBeEnabled();
  const { x, y } = await target.boundingBox();
  await page.mouse.click(x + 8, y + 8);
  await page.waitForTimeout(250);
  await page.mouse.click(x + 8, y + 8);
}

test("a double click sends once and approves once, and a stale approval says so", async ({
  page,
  odinn,
}) => {
  await odinn.addProvider();
  await odinn.play(write("a"), write("b"), { say: "Done" });
  await page.goto(odinn.url);
  await page.getByLabel("Message").fill("Write both");
  await doubleClick(page, "Send");
  await expect(page.locator(".added")).toHaveText("+new\\u{200b}");
  await doubleClick(page, "Approve");
  await expect(page.locator(".approval")).toContainText("change b");
  expect(["a", "b"].map((name) => existsSync(join(odinn.workspace, name)))).toEqual([true, false]);

  writeFileSync(join(odinn.workspace, "b"), "mine");
  await press(page, "Approve");
  await expect(page.getByRole("alert")).toContainText("Nothing was written");
  await expect(page.locator(".markdown")).toHaveText("Done");
  expect(readFileSync(join(odinn.workspace, "b"), "utf8")).toBe("mine");
});

test("an undo marks its own turn, and a stop is marked for the model", async ({ page, odinn }) => {
  await odinn.addProvider();
  await odinn.play(write("a"), { say: "Done" }, { stall: "" });
  await page.goto(odinn.url);
  await say(page, "First");
  await press(page, "Approve");
  await expect(page.locator(".markdown + .meta")).toBeVisible();
  await say(page, "Second");
  await press(page, "Stop");
  await expect(page.getByText("request was stopped")).toBeVisible();
  await press(page, "Undo these changes");
  await press(page.getByRole("dialog"), "Undo");
  await expect(page.locator(".thread")).toContainText(/First.*were undone.*Second/s);
  const [{ id }] = (await odinn.send("GET /sessions")).sessions;
  expect((await odinn.send(`GET /sessions/${id}/conversation`)).messages[0].content).toContain(
    "changes to a.",
  );
});

test("a dialog keeps what was changed elsewhere, and asks about a clash", async ({
  page,
  odinn,
}) => {
  const fields = {
    id: "s",
    name: "Old",
    schedule: "@daily",
    timezone: "Europe/Oslo",
    tool: "git.status",
  };
  await odinn.send("POST /cron", fields);
  await page.goto(`${odinn.url}/#/schedules`);
  await press(page, "Edit");
  await page.getByLabel("Name", { exact: true }).fill("Mine");
  await page.getByLabel("Time zone").fill("");
  await odinn.send("PATCH /cron/s", { name: "Theirs", schedule: "@weekly" });
  await press(page, "Save");
  await press(page.getByRole("dialog", { name: "Choose which to keep" }), "Save");
  await expect(page.getByRole("listitem")).toContainText("Mine");
  expect((await odinn.send("GET /cron")).jobs).toMatchObject([
    { schedule: "@weekly", timezone: "UTC" },
  ]);

  const goal = await odinn.send("POST /goals", { title: "Ship it" });
  await page.goto(`${odinn.url}/#/memory/goals`);
  await press(page, "Update");
  await page.getByLabel("Title").fill("Ship it soon");
  await odinn.send(`POST /goals/${goal.id}/updates`, { status: "paused" });
  await press(page, "Save");
  await expect(page.getByRole("listitem")).toContainText(/Ship it soon.*paused/);
});

test("replacing asks first, a cap without prices warns, and lists merge in order", async ({
  page,
  odinn,
}) => {
  await odinn.send("POST /providers", {
    name: "openai",
    baseUrl: odinn.providerUrl,
    models: ["small"],
  });
  await page.goto(`${odinn.url}/#/settings/providers`);
  await press(page, "Add a provider");
  await press(page, "Save");
  await press(page.getByRole("dialog", { name: "Replace that provider?" }), "Cancel");

  const rule = (...values) => [{ id: "ask", type: "tool.requires-approval", values }];
  await odinn.changeConfig(({ policy }) =>
    Object.assign(policy, { invariants: rule("git.log"), deniedTools: ["git.diff"] }),
  );
  await page.goto(`${odinn.url}/#/settings/document`);
  const text = page.getByLabel("config.json");
  const mine = { ...JSON.parse(await text.inputValue()), spending: { dailyUsd: 1 } };
  await text.fill("");
  await press(page, "Save");
  await press(page.getByRole("dialog", { name: "Remove these settings?" }), "Cancel");
  Object.assign(mine.policy, {
    invariants: rule("git.log", "text.echo"),
    deniedTools: ["web.fetch", "git.diff"],
  });
  await text.fill(JSON.stringify(mine));
  await odinn.changeConfig(({ policy }) =>
    Object.assign(policy, {
      invariants: rule("git.log", "git.status"),
      deniedTools: ["git.diff", "web.search"],
    }),
  );
  await press(page, "Save");
  await expect(page.getByRole("alert")).toContainText("no price for openai:small");
  expect((await odinn.send("GET /config")).config.policy).toMatchObject({
    invariants: rule("git.log", "git.status", "text.echo"),
    deniedTools: ["web.fetch", "git.diff", "web.search"],
  });
});

test("access shows the grants of single tools, and revokes them", async ({ page, odinn }) => {
  await odinn.changeConfig(({ policy }) => {
    policy.allowedCapabilities = policy.allowedCapabilities.filter((id) => id !== "network.access");
  });
  await odinn.addProvider();
  await page.goto(`${odinn.url}/#/settings/access`);
  const row = page.getByRole("listitem").filter({ hasText: "network.access" });
  await expect(row).toContainText("Still granted to model.chat");
  await press(row, "Revoke for all");
  await expect(row).not.toContainText("Still granted");
});
