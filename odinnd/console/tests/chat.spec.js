import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "@playwright/test";
import { press, say, test } from "./odinn.js";

test("a chat changes a file once its diff is approved, and undoes that", async ({
  page,
  odinn,
}) => {
  const file = join(odinn.workspace, "notes.txt");
  writeFileSync(file, "teh end\n");
  await odinn.addProvider();
  await odinn.play(
    {
      call: "workspace.patch",
      input: { operation: "edit", path: "notes.txt", find: "teh", replace: "the" },
    },
    { say: "It is **fixed**:\n\n```text\nthe end\n```" },
  );
  await page.goto(odinn.url);
  await page.getByLabel("Model").selectOption("local:large");
  await say(page, "Fix the typo");

  await expect(page.locator(".added").last()).toHaveText("+the end");
  await expect(page).toHaveTitle("(1) Chat · Odinn");
  // The turn outlasts a visit to another screen.
  await page.getByRole("link", { name: "Inbox" }).click();
  await expect(page.getByRole("heading", { name: "Waiting for approval" })).toBeVisible();
  await page.goBack();
  await expect(page.locator(".said")).toHaveText(["Fix the typo"]);
  await press(page, "Approve");
  await expect(page.locator(".markdown + .meta")).toContainText("large");
  expect(readFileSync(file, "utf8")).toBe("the end\n");

  await page.reload();
  await expect(page.locator(".markdown strong")).toHaveText("fixed");
  await expect(page.locator(".markdown pre code")).toHaveText("the end");
  await page.getByText("workspace.patch").click();
  await expect(page.getByText('"find": "teh"')).toBeVisible();
  await press(page, "Undo these changes");
  await press(page.getByRole("dialog"), "Undo");
  await expect(page.getByText("The changes were undone.")).toBeVisible();
  expect(readFileSync(file, "utf8")).toBe("teh end\n");
});

test("an answer streams, stops, and keeps what had come", async ({ page, odinn }) => {
  await odinn.addProvider();
  await odinn.play(
    { stall: "Half an *answer*" },
    { refuse: { error: { message: "the key was revoked" } } },
  );
  await page.goto(odinn.url);
  await say(page, "Go on");
  await expect(page.locator(".markdown em")).toHaveText("answer");
  await press(page, "Stop");
  await expect(page.locator(".markdown + .meta")).toBeVisible();
  await expect(page.locator(".markdown")).toHaveText(["Half an answer"]);
  await say(page, "Again");
  await expect(page.getByRole("alert")).toContainText("the key was revoked");
});

test("without a provider the prompt is kept, and the console sets one up", async ({
  page,
  odinn,
}) => {
  await odinn.play({ call: "setup.word", input: {} }, { say: "ready" }, { say: "Hello" });
  await page.goto(odinn.url);
  await say(page, "Anyone there?");
  await expect(page.getByRole("alert")).toContainText("model");
  await page.getByRole("link", { name: "Add a model provider to begin" }).click();
  await press(page, "Add a provider");
  await page.getByLabel("Address").fill(odinn.providerUrl);
  await page.getByLabel("Key", { exact: true }).fill("a-test-key-0123456789");
  await press(page, "Save");
  await expect(page.getByText("set up")).toBeVisible();
  await page.goBack();
  await expect(page.getByLabel("Message")).toHaveValue("Anyone there?");
  await press(page, "Send");
  await expect(page.locator(".markdown")).toHaveText(["Hello"]);
});

test("a dropped file and a pasted one go with the message, and a chat can be compacted", async ({
  page,
  odinn,
}) => {
  await odinn.addProvider();
  await odinn.play({ say: "Two notes" }, { say: "We read two notes" });
  await page.goto(odinn.url);
  await page.getByLabel("Message").evaluate((box) => {
    const holding = (name) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([`Words of ${name}`], name));
      return transfer;
    };
    box.dispatchEvent(
      new DragEvent("drop", { bubbles: true, dataTransfer: holding("dropped.txt") }),
    );
    for (const name of ["pasted.txt", "unwanted.txt"]) {
      box.dispatchEvent(new ClipboardEvent("paste", { clipboardData: holding(name) }));
    }
  });
  await press(page, "Remove unwanted.txt");
  await say(page, "What are these?");
  await expect(page.getByText("Two notes")).toBeVisible();
  await expect(page.locator(".said")).toContainText(/Words of dropped.txt.*Words of pasted.txt/s);
  await expect(page.getByText("unwanted")).toHaveCount(0);

  await expect(page.getByRole("button", { name: "Send" })).toBeVisible();
  await say(page, "/compact");
  await expect(page.getByText("The model has this summary")).toBeVisible();
});
