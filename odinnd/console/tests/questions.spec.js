// Several calls as one question, and the servers that may read without one.

import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect } from "@playwright/test";
import { press, say, test } from "./odinn.js";

const write = (path) => ({
  call: "workspace.mutate",
  input: { operation: "write", path, content: "a" },
});

test("each call of a question can be answered here or elsewhere, and the rest at once", async ({
  page,
  odinn,
}) => {
  await odinn.addProvider();
  await odinn.play(["a.md", "b.md", "c.md", "d.md"].map(write), { say: "Written" });
  await page.goto(odinn.url);
  await say(page, "Write a.md and the rest");
  const cards = page.getByRole("group", { name: "One question" }).locator(".approval");
  await expect(cards).toHaveCount(4);
  await expect(cards.first()).toContainText("From your own words: a.md");

  const [first] = await odinn.send("GET /approvals");
  await odinn.send(`POST /approvals/${first.id}/approve`);
  await expect(cards).toHaveCount(3);
  await page.reload();
  await expect(cards).toHaveCount(3);
  await press(cards.first(), "Say why not");
  await page.getByLabel("Your reason").fill("It exists elsewhere");
  await press(page, "Send the denial");
  await press(page, "Approve all 2");
  await expect(page.locator(".markdown")).toHaveText("Written");
  await expect(page.locator(".thread")).toContainText("It exists elsewhere");
});

test("a server's reads are allowed after a look at them, and its log is shown", async ({
  page,
  odinn,
}) => {
  await page.goto(`${odinn.url}/#/settings/servers`);
  await expect(page.getByText("No MCP server")).toBeVisible();
  const script = join(odinn.root, "mail.json");
  const tools = [{ name: "search", annotations: { readOnlyHint: true } }, { name: "send" }];
  writeFileSync(script, JSON.stringify({ tools }));
  const server = resolve(import.meta.dirname, "../../../tests/python/scripted_mcp_server.py");
  odinn.command("mcp", "add", "mail", "--env", "PATH", "--", "python3", server, script);

  await press(page, "Allow reads");
  await expect(page.getByRole("dialog").locator("pre")).toHaveText("search");
  await press(page, "Allow");
  await expect(page.getByRole("listitem")).toContainText("Unasked: 1");
  await press(page, "Ask again");
  await expect(page.getByRole("listitem")).not.toContainText("Unasked");
  await press(page, "Log");
  await expect(page.getByRole("dialog")).toContainText("expected initialize");
});
