// It stays at its end as an answer grows, unless the reader has scrolled up. Then it holds still.

import { h } from "../lib/dom.js";

const NEAR_PX = 24;

/**
 * @param {AbortSignal} signal
 * @param {Child[]} content
 */
export function scroller(signal, ...content) {
  let isFollowing = true;
  let lastTop = 0;
  // By the time that a scroll of its own is reported, the answer may have grown again.
  const onscroll = () => {
    const { scrollTop, scrollHeight, clientHeight } = root;
    const isAtEnd = scrollHeight - scrollTop - clientHeight < NEAR_PX;
    isFollowing = isAtEnd || (isFollowing && scrollTop >= lastTop);
    lastTop = scrollTop;
  };
  const toEnd = () => {
    isFollowing = true;
    root.scrollTop = root.scrollHeight;
  };
  const thread = h("div", "thread", content);
  /** @type {HTMLElement} */
  const root = h("div", { class: "scroller", tabindex: 0, onscroll }, thread);
  const sizes = new ResizeObserver(() => isFollowing && toEnd());
  sizes.observe(thread);
  sizes.observe(root);
  signal.addEventListener("abort", () => sizes.disconnect());
  return { root, toEnd };
}
