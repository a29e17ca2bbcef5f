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
  const fresh = h("div");
  fresh.innerHTML = policy?.createHTML(html) ?? html;
  for (const scrolling of fresh.querySelectorAll("pre, table"))
    scrolling.setAttribute("tabindex", "0");
  for (const block of fresh.querySelectorAll("pre")) {
    const copy = (/** @type {string} */ text) =>
      navigator.clipboard.writeText(text).then(() => toast("Copied"));
    const frame = h("div", "code-block");
    // The frame may outlast the block, whose text is still growing.
    frame.append(
      button("Copy", () => copy(frame.querySelector("pre")?.textContent ?? ""), "quiet"),
    );
    block.replaceWith(frame);
    frame.prepend(block);
  }
  grow(element, fresh);
}

/**
 * Gives `old` the content of `fresh`, and keeps what they share, with any selection in it.
 * @param {Node} old
 * @param {Node} fresh
 */
function grow(old, fresh) {
  const wanted = [...fresh.childNodes];
  for (const surplus of [...old.childNodes].slice(wanted.length)) surplus.remove();
  for (const [index, next] of wanted.entries()) {
    const present = old.childNodes[index];
    if (!present) old.appendChild(next);
    else if (present instanceof Text && next instanceof Text) {
      const kept = next.data.startsWith(present.data.trimEnd()) ? present.data.trimEnd().length : 0;
      present.replaceData(kept, present.length, next.data.slice(kept));
    } else if (present.cloneNode().isEqualNode(next.cloneNode())) grow(present, next);
    else present.replaceWith(next);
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
