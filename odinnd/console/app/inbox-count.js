// How much waits in the inbox, which every screen shows.

import { get } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { isNews, liveView } from "./lib/view.js";

/** @returns {Promise<Inbox>} */
export const load = () => get("/inbox");

/** @param {Inbox} inbox */
export const total = (inbox) =>
  inbox.unread +
  inbox.approvals.length +
  inbox.drafts.length +
  inbox.review.length +
  inbox.unfinished.length +
  inbox.failingSchedules.length +
  inbox.failingTargets.length +
  inbox.signIns.length +
  inbox.suggestions.length;

/**
 * It shows in the tab's title too.
 * @param {AbortSignal} signal
 */
export function inboxCount(signal) {
  /** @param {number} waiting */
  const draw = (waiting) => {
    document.title = document.title.replace(/^(\(\d+\) )?/, waiting ? `(${waiting}) ` : "");
    return waiting > 0 && h("span", "count", waiting);
  };
  return liveView(signal, { load: () => load().then(total, () => 0), draw, when: isNews }).root;
}
