// Notices as the browser's own notifications, while any tab of the console is open.

import { at, Failure, get } from "./api.js";
import { listen, refreshAll } from "./feed.js";
import { coalesced, isNews } from "./view.js";

/** @typedef {{ notices: Notice[], nextAfter: number, latestSeq: number }} NoticePage */

const PACE_MS = 200;

export const areOn = () =>
  localStorage.notifications === "on" && window.Notification?.permission === "granted";

/** @param {boolean} on */
export async function switchNotifications(on) {
  if (on && (await window.Notification?.requestPermission()) !== "granted")
    throw new Failure(
      "The browser does not allow notifications",
      "Allow them in its settings for this site.",
    );
  localStorage.notifications = on ? "on" : "off";
  refreshAll();
}

/** @param {Notice} notice */
function show({ seq, title, text, kind, sessionId }) {
  const shown = new Notification(title, {
    body: text,
    tag: `odinn-${seq}`,
    requireInteraction: kind === "reminder",
  });
  shown.onclick = () => {
    location.hash = sessionId ? at`#/chat/${sessionId}` : "#/inbox";
    focus();
  };
}

/** One tab does it for all. */
export function startNotifications() {
  /** @type {number | undefined} */
  let after;
  const look = coalesced(async () => {
    if (!areOn()) {
      after = undefined;
      return;
    }
    /** @type {NoticePage} */
    const page = await get("/notices", after === undefined ? { limit: 1 } : { after });
    if (after !== undefined) page.notices.forEach(show);
    // A restored backup has lower numbers.
    after = after === undefined ? page.latestSeq : Math.min(page.nextAfter, page.latestSeq);
    if (after < page.latestSeq) lookIfThere();
    await new Promise((resolve) => setTimeout(resolve, PACE_MS));
  });
  // What is missed while the daemon is away is read once it is back.
  const lookIfThere = () => look().catch(() => {});
  navigator.locks.request("notifications", () => {
    listen(
      new AbortController().signal,
      (news) => ("event" in news ? isNews(news.event) : news.connected) && lookIfThere(),
    );
    lookIfThere();
    return new Promise(() => {});
  });
}
