// What the screens are built from.

import { Failure } from "./api.js";
import { h } from "./dom.js";
import { count, inOrder } from "./format.js";
import { icon } from "./icons.js";

/** @type {Record<string, string>} */
const TONES = {
  ...Object.fromEntries(["completed", "active", "allowed", "ready"].map((word) => [word, "good"])),
  ...Object.fromEntries(["failed", "denied", "blocked"].map((word) => [word, "bad"])),
  ...Object.fromEntries(
    ["awaiting approval", "needs review", "paused"].map((word) => [word, "warn"]),
  ),
  running: "busy",
};

/**
 * @param {string} status
 * @param {string} [tone]
 */
export function badge(status, tone) {
  const words = status.replace(/[-_]/g, " ");
  return h("span", `badge ${tone ?? TONES[words] ?? ""}`, words);
}

/**
 * The daemon's own sentences put commands between backticks.
 * @param {string} text
 */
export const prose = (text) =>
  text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));

/**
 * One of those sentences, with a capital unless it starts with a path or a name.
 * @param {string | null | undefined} text
 * @param {string} [style]
 */
export const sentence = (text, style = "") =>
  text && h("p", `${style} ${/^[a-z]+[ ,]/.test(text) ? "sentence" : ""}`, prose(text));

const FOLDED_CHARS = 280;

/**
 * A long text shows its start, and opens.
 * @param {string} key
 * @param {string} text
 */
export function folded(key, text) {
  const isLong = text.length > FOLDED_CHARS || text.split("\n").length > 4;
  const whole = h("p", "verbatim", text);
  const start = h("span", "grow clipped", text.slice(0, FOLDED_CHARS));
  return isLong ? disclosure(`${key} text`, start, whole) : whole;
}

/** @param {unknown} error */
export function problem(error) {
  const cause = error instanceof Error ? error.message : `${error}`;
  const nextAction = error instanceof Failure && h("p", {}, prose(error.nextAction));
  return h("div", { class: "notice bad", role: "alert" }, sentence(cause, "cause"), nextAction);
}

/** @param {Error | string} news */
export function toast(news) {
  const shown = news instanceof Error ? problem(news) : h("div", "notice", news);
  shown.addEventListener("click", () => shown.remove());
  document.querySelector(".toasts")?.replaceChildren(shown);
  setTimeout(() => shown.remove(), news instanceof Error ? 12_000 : 3000);
}

/**
 * It takes no second click until `act` has ended, and shows why if that fails.
 * @param {Child} label
 * @param {() => unknown} act
 * @param {string} [style]
 */
export function button(label, act, style = "") {
  /** @param {MouseEvent} click */
  const onclick = async ({ detail: clicks }) => {
    // The second of a double click may have been meant for a button that has since moved away.
    if (element.ariaDisabled || clicks > 1) return;
    element.ariaDisabled = "true";
    await Promise.resolve().then(act).catch(toast);
    element.ariaDisabled = null;
  };
  const element = h("button", { type: "button", class: `button ${style}`, onclick }, label);
  return element;
}

/** Longer than the two clicks of a double click are apart. */
const SETTLING_MS = 600;

/**
 * A button that has just come under the pointer takes no click that was meant for the one before it.
 * @template {HTMLElement} Button
 * @param {Button} element
 */
export function settling(element) {
  element.ariaDisabled = "true";
  setTimeout(() => element.removeAttribute("aria-disabled"), SETTLING_MS);
  return element;
}

/**
 * @param {import("./icons.js").IconName} name
 * @param {string} title
 * @param {string} advice
 * @param {Child} [action]
 */
export const empty = (name, title, advice, action) =>
  h("div", "empty", icon(name), h("h2", {}, title), h("p", {}, prose(advice)), action);

/**
 * @param {string} title
 * @param {Child} content
 * @param {Child} [action]
 */
export const section = (title, content, action) =>
  h("section", {}, h("header", "bar", h("h2", "grow", title), action), content);

/**
 * @param {string} key
 * @param {Child} content
 * @param {Child[]} actions
 */
export const row = (key, content, ...actions) =>
  h("li", { "data-key": key }, h("div", "grow", content), h("div", "actions", actions));

/** @param {Child} rows */
export const list = (rows) => h("ul", "card rows", rows);

/** @param {Child[]} facts */
export const meta = (...facts) =>
  h(
    "p",
    "meta",
    facts.filter(Boolean).map((fact) => h("span", {}, fact)),
  );

/** @param {string} text */
export const code = (text) => h("pre", { tabindex: 0 }, inOrder(text));

/** @param {string} text */
export function diff(text) {
  /** @type {Record<string, string>} */
  const kinds = { "+": "added", "-": "removed", "@": "hunk", "#": "hunk" };
  const lines = inOrder(text).replace(/\n$/, "").split("\n");
  // Two lines of names follow each file's heading.
  /** @param {number} index */
  const namesFiles = (index) =>
    index >= 0 && /^# .*\n--- .*\n\+\+\+ /.test(lines.slice(index, index + 3).join("\n"));
  const kept = lines.filter((_, index) => !namesFiles(index - 1) && !namesFiles(index - 2));
  return h(
    "pre",
    { class: "diff", tabindex: 0 },
    kept.map((line) => h("span", kinds[line[0] ?? ""] ?? "", `${line}\n`)),
  );
}

/**
 * @param {string} key
 * @param {Child} summary
 * @param {Child[]} content
 */
export const disclosure = (key, summary, ...content) =>
  h("details", { "data-key": key }, h("summary", {}, summary), h("div", "detail", content));

/**
 * @param {View} view
 * @param {string} [label]
 */
export const more = (view, label = "Show more") =>
  h(
    "div",
    "pager",
    button(label, () => view.turnTo(view.page() + 1)),
  );

/**
 * @param {Pagination} pagination
 * @param {(page: number) => unknown} turnTo
 */
export function pager({ page, pages, total, from, to }, turnTo) {
  /** @type {(label: string, next: number) => Child} */
  const turn = (label, next) =>
    Object.assign(
      button(label, () => turnTo(next)),
      { disabled: next < 1 || next > pages },
    );
  const place = `${count(from)}–${count(to)} of ${count(total)}`;
  return h(
    "div",
    "bar pager",
    h("span", "grow meta", place),
    turn("Newer", page - 1),
    turn("Older", page + 1),
  );
}
