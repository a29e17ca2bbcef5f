// A part of a screen that shows what the daemon holds, and keeps up with it.

import { Failure } from "./api.js";
import { h, redraw } from "./dom.js";
import { listen } from "./feed.js";
import { button, problem } from "./parts.js";

/** However busy the daemon is, events make a view read no more often than this. */
const PACE_MS = 200;

/** The console's own reads are on the record too, and must not set off more of them. */
const READS =
  /^(session\.(list|read|search|conversation)|project\.list|goal\.list|memory\.(search|browse|curate|profile|open))$/;

/** @param {AuditEvent} event */
export const isNews = (event) => !READS.test(event.tool ?? "");

/**
 * @param {RegExp} tools
 * @returns {(event: AuditEvent) => boolean}
 */
export const changeBy = (tools) => (event) => isNews(event) && tools.test(event.tool ?? event.type);

/**
 * One call at a time. Those that come meanwhile share the one that follows.
 * @param {() => Promise<void>} work
 */
export function coalesced(work) {
  let last = Promise.resolve();
  let isWaiting = false;
  const start = () => {
    isWaiting = false;
    return work();
  };
  return () => {
    if (!isWaiting) last = last.then(start, start);
    isWaiting = true;
    return last;
  };
}

/**
 * @typedef {object} View
 * @property {HTMLElement} root
 * @property {() => Promise<void>} refresh
 * @property {(page?: number) => Promise<void>} turnTo The first by default.
 * @property {() => number} page Of a list with cursors, how many pages are shown.
 */

/**
 * @template T
 * @param {AbortSignal} signal
 * @param {{ load: (page: number) => Promise<T>, draw: (data: T) => Child, when: (event: AuditEvent) => boolean, page?: number }} view
 * @returns {View}
 */
export function liveView(signal, { load, draw, when, page = 1 }) {
  const root = h("div", { class: "view", "aria-busy": "true" });
  let shown = "";
  /** @type {() => Promise<void>} */
  const refresh = coalesced(async () => {
    try {
      if (signal.aborted) return;
      const data = await load(page);
      const text = JSON.stringify(data);
      if (text !== shown) redraw(root, draw(data));
      shown = text;
    } catch (error) {
      // While the daemon is away, the banner says so, and what is shown is the best there is.
      if (shown && error instanceof Failure && error.status === 0) return;
      shown = "";
      redraw(root, problem(error), h("div", "pager", button("Try again", refresh)));
    }
    root.removeAttribute("aria-busy");
  });
  const paced = coalesced(() =>
    refresh().then(() => new Promise((resolve) => setTimeout(resolve, PACE_MS))),
  );
  listen(signal, (news) => ("event" in news ? when(news.event) : news.connected) && paced());
  refresh();
  const turnTo = (next = 1) => {
    page = next;
    return refresh();
  };
  return { root, refresh, turnTo, page: () => page };
}
