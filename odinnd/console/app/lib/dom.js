// Making elements. Strings only ever become text nodes and attribute values.

/** @typedef {Record<string, string | number | boolean | undefined | ((event: never) => unknown)>} Attributes */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes | string} [attributes] A string is the class. A function under `onclick` or the like listens.
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes | string} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(
    typeof attributes === "string" ? { class: attributes } : attributes,
  )) {
    if (typeof value === "function")
      element.addEventListener(name.slice(2), /** @type {EventListener} */ (value));
    else if (value !== undefined && value !== false)
      element.setAttribute(name, value === true ? "" : `${value}`);
  }
  element.append(...nodes(children));
  return element;
}

/**
 * @param {Child} child
 * @returns {(Node | string)[]}
 */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  return child instanceof Node ? [child] : child || child === 0 ? [`${child}`] : [];
}

/**
 * A child that stays is not moved, since that would drop a selection in it.
 * @param {Element} element
 * @param {(Node | string)[]} wanted
 */
function setChildren(element, wanted) {
  const kept = new Set(wanted);
  for (const old of [...element.childNodes]) if (!kept.has(old)) old.remove();
  let next = element.firstChild;
  for (const child of wanted) {
    if (child === next) next = next.nextSibling;
    else element.insertBefore(typeof child === "string" ? new Text(child) : child, next);
  }
}

/** @param {Element} element */
export const controlsIn = (element) => [
  ...element.querySelectorAll("a, button, summary, input, select, textarea"),
];

/**
 * Replaces an element's content. Under each `data-key`, what was open stays open and the focus stays put.
 * @param {Element} element
 * @param {Child[]} children
 */
export function redraw(element, ...children) {
  const all = () => controlsIn(element);
  /** @param {Element} part */
  const name = (part) => {
    const row = part.closest("[data-key]");
    return row
      ? `${row.getAttribute("data-key")} ${[...row.querySelectorAll(part.tagName)].indexOf(part)}`
      : part.textContent;
  };
  const focused = all().find((part) => part === document.activeElement);
  const place = focused ? all().indexOf(focused) : -1;
  const focus = focused && `${focused.tagName} ${name(focused)}`;
  const open = new Set(
    [...element.querySelectorAll("details[open]")].map((one) => one.getAttribute("data-key")),
  );
  setChildren(element, nodes(children));
  for (const details of element.querySelectorAll("details"))
    details.open ||= open.has(details.dataset.key ?? "");
  if (!focused) return;
  const successor =
    all().find((part) => `${part.tagName} ${name(part)}` === focus) ??
    all()[place] ??
    element.closest("main, dialog");
  if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
}
