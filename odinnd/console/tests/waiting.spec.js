// Work that goes on, or waits, while its owner looks elsewhere.

import { expect } from "@playwright/test";
import { press, say, test } from "./odinn.js";

test("a turn outlasts its tab, and one that is stopped or fails stays marked", async ({
  page,
  odinn,
}) => {
  await odinn.addProvider();
  await odinn.play(
    { stall: "Half an answer" },
    { refuse: { error: { message: "the key was revoked" } } },
    { say: "Whole" },
  );
  await page.goto(odinn.url);
  await say(page, "Go on");
  await expect(page.locator(".markdown")).toHaveText(["Half an answer"]);
  const chat = page.url();
  await page.goto("about:blank");
  await page.goto(chat);
  await expect(page.locator(".markdown")).toHaveText(["Half an answer"]);
  await expect(page.locator(".said")).toHaveText(["Go on"]);

  await press(page, "Stop");
  await press(page, "Retry");
  await expect(page.getByRole("alert")).toContainText("the key was revoked");
  await page.reload();
  await expect(page.locator(".thread")).toContainText(
    /Half an answer.*Stopped.*the key was revoked/s,
  );
  await press(page, "Retry");
  await expect(page.locator(".markdown").last()).toHaveText("Whole");
  await expect(page.getByRole("button", { name: "Retry" })).toHaveCount(0);
});

test("a question names its chat and what a grant would reach, and its answer finds the inbox", async ({
  page,
  odinn,
}) => {
  await odinn.addProvider();
  const write = { operation: "write", path: "a", content: "a" };
  await odinn.play({ call: "workspace.mutate", input: write }, { say: "Written" });
  await page.goto(odinn.url);
  await say(page, "Write it");
  await expect(page.locator(".approval")).toContainText(`unasked in all of ${odinn.workspace}`);
  await page.getByRole("link", { name: "Inbox" }).click();
  await expect(page.locator(".approval")).toContainText("Asked: “Write it”");
  await press(page, "Approve");
  await expect(page.locator(".markdown")).toHaveText("Written");
  await page.getByRole("link", { name: "Write it" }).click();
  await expect(page).toHaveTitle("Chat · Odinn");
});

test("run now is one job, with its state and a way to cancel it", async ({ page, odinn }) => {
  await odinn.addProvider();
  await odinn.play({ stall: "" });
  const { job } = await odinn.send("POST /cron", { schedule: "@yearly", prompt: "Think" });
  await page.goto(`${odinn.url}/#/schedules`);
  await press(page, "Run now");
  await expect(page.getByRole("listitem")).toContainText("running");
  expect((await odinn.send(`POST /cron/${job.id}/start`)).replayed).toBe(true);
  await press(page, "Cancel");
  await expect(page.getByRole("listitem")).toContainText("the job was cancelled");
});

test("a reminder is a browser notification, and a hook shows its secret", async ({
  page,
  odinn,
}) => {
  // A headless browser refuses them all.
  await page.addInitScript(() => {
    window.shown = [];
    window.Notification = class {
      static permission = "granted";
      static requestPermission = async () => "granted";
      constructor(_title, { body }) {
        window.shown.push(body.split("\n")[0]);
      }
    };
  });
  await page.goto(`${odinn.url}/#/settings/notices`);
  const isListening = page.waitForResponse(/\/notices\?limit/);
  await press(page, "Turn on");
  await isListening;
  await press(page, "Add a target");
  await page.getByLabel("Name").fill("phone");
  await page.getByLabel("Goes to").selectOption("A webhook");
  await page.getByLabel("Address", { exact: true }).fill(`${odinn.url}/hooks/none`);
  await press(page, "Save");
  await press(page, "Test");
  await expect(page.getByRole("listitem")).toContainText("answered 401");

  await page.getByRole("link", { name: "Schedules" }).click();
  await press(page, "New reminder");
  await page.getByLabel("In", { exact: true }).fill("1ms");
  await page.getByLabel("Text", { exact: true }).fill("Tea");
  await press(page, "Save");
  await expect.poll(() => page.evaluate(() => window.shown)).toEqual(["Tea"]);

  await press(page, "New schedule");
  await page.getByLabel("Name", { exact: true }).fill("Builds");
  await page.getByLabel("Starts").selectOption("hook");
  await page.getByLabel("Prompt").fill("Did it break?");
  await press(page, "Save");
  await expect(page.getByRole("dialog")).toContainText(/Bearer [\w-]{43}.*hooks\/build/s);
});
