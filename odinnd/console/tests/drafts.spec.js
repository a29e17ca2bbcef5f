// Working in a draft, and reviewing it file by file.

import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "@playwright/test";
import { press, say, test } from "./odinn.js";

const write = (path, content) => ({
  call: "workspace.mutate",
  input: { operation: "write", path, content },
});

test("a draft is sent back, applied in part, undone, and the rest is found in the inbox", async ({
  page,
  odinn,
}) => {
  const read = (path) => readFileSync(join(odinn.workspace, path), "utf8");
  writeFileSync(join(odinn.workspace, "a.txt"), "one\n");
  await odinn.addProvider();
  await odinn.play(
    write("a.txt", "two\n"),
    write("b.txt", "# b.txt: <b>new</b>\n"),
    { say: "Both are written." },
    write("a.txt", "three\n"),
    { say: "Now it is three." },
  );
  await page.goto(odinn.url);
  await page.getByLabel("Draft", { exact: true }).check();
  await say(page, "Write both");
  const card = page.locator(".approval");
  await expect(card.locator(".draft-file summary")).toHaveText([
    "a.txt: changed",
    "b.txt: new file, mode 644",
  ]);
  await expect(card).toContainText("> Both are written.");
  await expect(card.locator(".added")).toHaveText(["+two", "+# b.txt: <b>new</b>"]);
  expect(read("a.txt")).toBe("one\n");

  await press(card, "Send back");
  await page.getByLabel("What should change?").fill("Make it three");
  await press(page.getByRole("dialog"), "Send");
  await expect(card).toContainText("> Now it is three.");
  await card.getByLabel("Apply b.txt").uncheck();
  await press(card, "Apply");
  await expect(page.locator(".thread")).toContainText("The draft was applied.");
  expect([read("a.txt"), existsSync(join(odinn.workspace, "b.txt"))]).toEqual(["three\n", false]);

  await press(page, "Undo these changes");
  await press(page.getByRole("dialog"), "Undo");
  await expect(page.locator(".thread")).toContainText("The changes were undone.");
  expect(read("a.txt")).toBe("one\n");

  await page.goto(`${odinn.url}/#/inbox`);
  await press(page, "Review");
  await expect(page.locator(".draft-file summary")).toHaveText(["b.txt: new file, mode 644"]);
  await press(page, "Discard");
  await press(page, "Delete");
  await expect(page.getByText("Nothing waits for you")).toBeVisible();
});
