// What is wrong with the daemon as a whole, above every screen.

import { Failure, get } from "./lib/api.js";
import { h, redraw } from "./lib/dom.js";
import { listen } from "./lib/feed.js";
import { prose } from "./lib/parts.js";
import { coalesced } from "./lib/view.js";

/** A daemon that is well answers at once. */
const PATIENCE_MS = 4000;

const LOST =
  "Odinn is not answering. This page reconnects by itself; if it has stopped, run `odinn start`.";
const HUNG = "Odinn is slow to answer. If that lasts, see `odinn logs`, and run `odinn restart`.";

/** @param {AbortSignal} signal */
export function banner(signal) {
  const root = h("div", { class: "banner", role: "status" });
  /** @param {string | false | undefined} text */
  const show = (text) => redraw(root, text && h("p", {}, prose(text)));
  const check = coalesced(async () => {
    const timer = setTimeout(() => show(HUNG), PATIENCE_MS);
    try {
      /** @type {SavedConfig} */
      const { problem } = await get("/config");
      show(problem && `The last good settings are in force, as ${problem}`);
    } catch (error) {
      const isRefusal = error instanceof Failure && error.status !== 0;
      show(isRefusal ? `${error.message}. ${error.nextAction}` : LOST);
    }
    clearTimeout(timer);
  });
  listen(
    signal,
    (news) => ("connected" in news || news.event.type === "config.changed") && check(),
  );
  addEventListener("hashchange", check, { signal });
  check();
  return root;
}
