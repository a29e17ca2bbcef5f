// The daemon renders and sanitises Markdown. This is the one place where text becomes markup.

import { send } from "./api.js";
import { h } from "./dom.js";
import { button, toast } from "./parts.js";
import { coalesced } from "./view.js";

const MAX_REMEMBERED = 500;

const policy = globalThis.trustedTypes?.createPolicy("markdown", { createHTML: (html) => html });
/** @type {Map<string, string>} */
const rendered = new Map();
/** @type {Map<HTMLElement, string>} */
const waiting = new Map();

const renderWaiting = coalesced(async () => {
  const batch = [...waiting];
  waiting.clear();
  /** @type {{ html: string[] } | null} */
  const reply = await send("POST /markdown", { texts: batch.map(([, text]) => text) }).then(
    Object,
    () => null,
  );
  if (rendered.size > MAX_REMEMBERED) rendered.clear();
  for (const [index, [element, text]] of batch.entries()) {
    const html = reply?.html[index];
    if (html === undefined) element.textContent = text;
    else show(element, html);
    if (html) rendered.set(text, html);
  }
});

/**
 * @param {HTMLElement} element
 * @param {string} html
 */
function show(element, html) {
  element.innerHTML = policy?.createHTML(html) ?? html;
  for (const scrolling of element.querySelectorAll("pre, table"))
    scrolling.setAttribute("tabindex", "0");
  for (const block of element.querySelectorAll("pre")) {
    const copy = () =>
      navigator.clipboard.writeText(block.textContent ?? "").then(() => toast("Copied"));
    const frame = h("div", "code-block", button("Copy", copy, "quiet"));
    block.replaceWith(frame);
    frame.prepend(block);
  }
}

/**
 * @param {string} text
 * @param {HTMLElement} [element] One that shows the text so far.
 */
export function markdown(text, element = h("div", "markdown")) {
  const html = rendered.get(text);
  if (html && !element.hasChildNodes()) show(element, html);
  else {
    waiting.set(element, text);
    renderWaiting();
  }
  return element;
}
