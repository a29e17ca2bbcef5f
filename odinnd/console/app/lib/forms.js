// Fields, and the dialogs that hold them.

import { Failure } from "./api.js";
import { controlsIn, h, redraw } from "./dom.js";
import { isObject } from "./format.js";
import { button, problem, prose } from "./parts.js";

/** @typedef {import("./dom.js").Attributes} Attributes */

/**
 * @param {string} label
 * @param {Child} control
 * @param {string} [hint]
 */
export const field = (label, control, hint) =>
  h(
    "div",
    "field",
    h("label", {}, h("span", {}, label), control),
    hint && h("p", "hint", prose(hint)),
  );

/**
 * @param {string} [value]
 * @param {Attributes} [attributes]
 */
export const input = (value = "", attributes = {}) =>
  h("input", { value, autocomplete: "off", ...attributes });

/** @param {boolean} checked */
export const checkbox = (checked) => h("input", { type: "checkbox", checked });

/**
 * @param {string} [value]
 * @param {Attributes} [attributes]
 */
export const textarea = (value = "", attributes = {}) =>
  h("textarea", { rows: 4, ...attributes }, value);

/**
 * @param {(string | [value: string, label: string])[]} choices
 * @param {string} [chosen]
 * @param {Attributes} [attributes]
 */
export function select(choices, chosen, attributes = {}) {
  const pairs = choices.map((choice) => (typeof choice === "string" ? [choice, choice] : choice));
  return h(
    "select",
    attributes,
    pairs.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );
}

/**
 * @param {string} label
 * @param {() => unknown} search Called once the typing pauses.
 */
export function searchBox(label, search) {
  let timer = 0;
  const oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(search, 150);
  };
  return input("", {
    type: "search",
    class: "grow",
    placeholder: label,
    "aria-label": label,
    oninput,
  });
}

/**
 * @param {string} label
 * @param {string} text
 * @returns {JsonObject}
 */
export function parseObject(label, text) {
  try {
    const value = JSON.parse(text.trim() || "{}");
    if (isObject(value)) return value;
    throw new SyntaxError("it does not start with {");
  } catch (error) {
    throw new Failure(
      `${label} is not a JSON object: ${error instanceof Error && error.message}`,
      "Correct it.",
    );
  }
}

/**
 * A form that stays as it is, and says why, if `submit` fails.
 * @param {Child} content
 * @param {Child} buttons
 * @param {() => unknown} submit
 */
export function form(content, buttons, submit) {
  const failure = h("div");
  /** @param {Event} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    await Promise.resolve()
      .then(submit)
      .then(
        () => redraw(failure),
        (error) => redraw(failure, problem(error)),
      );
    element.ariaBusy = null;
  };
  const element = h(
    "form",
    { class: "stack", onsubmit },
    content,
    failure,
    h("div", "actions", buttons),
  );
  return element;
}

/**
 * @param {string} title
 * @param {Child} content
 * @param {string} [verb] Without one, there is nothing to do but close it.
 * @param {() => unknown} [submit]
 */
export function dialog(title, content, verb, submit) {
  const isDestructive = /^(Delete|Forget|Remove)/.test(verb ?? "");
  const buttons = [
    button(verb ? "Cancel" : "Close", () => element.close()),
    verb && h("button", `button ${isDestructive ? "danger" : "primary"}`, verb),
  ];
  const body = form(content, buttons, async () => {
    await submit?.();
    isTypedIn = false;
    element.close();
  });
  const home = location.hash;
  const opener = document.activeElement;
  const page = document.querySelector("main") ?? document.body;
  const openersPlace = opener ? controlsIn(page).indexOf(opener) : -1;
  const open = new AbortController();
  let isTypedIn = false;
  let awaitsItsScreen = false;

  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => {
    if (event.key !== "Escape" || !isTypedIn) return;
    event.preventDefault();
    redraw(reminder, h("p", "hint", "What you have typed is kept. Cancel discards it."));
  };
  const onclose = () => {
    // This event comes late, so the screen may be back already.
    if (awaitsItsScreen || element.open) return;
    open.abort();
    element.remove();
    // What opened it may have been drawn anew, or be gone.
    const successor = controlsIn(page)[openersPlace] ?? page;
    if (!opener?.isConnected && location.hash === home && successor instanceof HTMLElement)
      successor.focus();
  };
  const oninput = () => {
    isTypedIn = Boolean(verb);
  };
  const reminder = h("div", { role: "status" });
  /** @type {HTMLDialogElement} */
  const element = h(
    "dialog",
    { "aria-label": title, onclose, onkeydown, oninput },
    h("h2", {}, title),
    body,
    reminder,
  );
  const follow = () => {
    awaitsItsScreen = isTypedIn && location.hash !== home;
    if (location.hash === home) element.showModal();
    else element.close();
  };
  addEventListener("hashchange", follow, { signal: open.signal });
  document.body.append(element);
  element.showModal();
}
