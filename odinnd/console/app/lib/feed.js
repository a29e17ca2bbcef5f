// The daemon's events as they happen, which is the one way in which the console learns of a change.
//
// A browser opens only six connections to a host, so one tab holds the stream and tells the others.

import { signIn } from "./api.js";

/** @typedef {{ event: AuditEvent } | { connected: boolean }} News */

const LONGEST_WAIT_MS = 4000;

const tabs = new BroadcastChannel("odinn");
/** @type {Set<(news: News) => void>} */
const listeners = new Set();

/**
 * @param {AbortSignal} signal
 * @param {(news: News) => void} listener
 */
export function listen(signal, listener) {
  listeners.add(listener);
  signal.addEventListener("abort", () => listeners.delete(listener));
}

/** @param {News} news */
function hear(news) {
  for (const listener of listeners) listener(news);
}

/** @param {News} news */
function tell(news) {
  hear(news);
  tabs.postMessage(news);
}

/** For a change that leaves no event: every view reads again, as after a gap. */
export const refreshAll = () => tell({ connected: true });

/**
 * Stands for a change that has no event on the record, so that views can choose by it alike.
 * @param {string} type
 * @returns {AuditEvent}
 */
const unrecorded = (type) => ({
  type,
  seq: 0,
  at: "",
  runId: "",
  actor: "",
  decision: "",
  data: {},
});

/** Ends when the stream does, and says whether it had opened. */
function follow() {
  return new Promise((/** @type {(opened: boolean) => void} */ resolve) => {
    const source = new EventSource("/events?changes=true");
    let opened = false;
    source.onopen = () => {
      opened = true;
      refreshAll();
    };
    source.addEventListener("audit", ({ data }) => tell({ event: JSON.parse(data) }));
    source.addEventListener("changed", ({ data }) =>
      tell({ event: unrecorded(`${data}.changed`) }),
    );
    source.onerror = () => {
      source.close();
      resolve(opened);
    };
  });
}

export function startFeed() {
  tabs.onmessage = ({ data }) => hear(data);
  navigator.locks.request("feed", async () => {
    for (let wait = 250; ; wait = Math.min(wait * 2, LONGEST_WAIT_MS)) {
      if (await follow()) wait = 250;
      tell({ connected: false });
      await new Promise((resolve) => setTimeout(resolve, wait));
      await signIn().catch(() => {});
    }
  });
}
