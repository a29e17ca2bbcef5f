// One run's events and the runs that it made, in order of time.

import { at, get, send } from "../lib/api.js";
import { originLine } from "../lib/approval.js";
import { h } from "../lib/dom.js";
import { duration, lengthOf, pretty, time } from "../lib/format.js";
import { badge, button, code, disclosure, meta, sentence } from "../lib/parts.js";
import { liveView } from "../lib/view.js";

/** @param {TaskDetail} detail */
function draw({ task, children, origin }) {
  const { id, tool, status, actor, startedAt, message, cancellable, events } = task;
  /** @param {string} when */
  const offset = (when) =>
    h("span", "meta cell", `+${duration(Math.max(0, Date.parse(when) - Date.parse(startedAt)))}`);
  const own = events.map((event) => ({
    when: event.at,
    isLast: event === events.at(-1),
    shown: disclosure(
      `${event.seq}`,
      [
        h("span", "grow clipped", event.type, " ", h("span", "meta", event.message)),
        offset(event.at),
      ],
      code(pretty(event.data)),
    ),
  }));
  const made = children.map((child) => ({
    when: child.startedAt,
    isLast: false,
    shown: h(
      "a",
      { class: "line child", href: at`#/activity/run/${child.id}`, "data-key": child.id },
      h("code", "grow clipped", child.tool),
      badge(child.status),
      offset(child.startedAt),
    ),
  }));
  const timeline = [...own, ...made].sort(
    (a, b) => Date.parse(a.when) - Date.parse(b.when) || +a.isLast - +b.isLast,
  );
  const parent = events[0]?.data.parentRunId;
  return [
    h(
      "div",
      "card padded bar",
      h(
        "div",
        "grow",
        h("h2", {}, h("code", {}, tool), " ", badge(status)),
        meta(
          id,
          `by ${actor}`,
          time(startedAt),
          lengthOf(task),
          parent ? h("a", { href: at`#/activity/run/${`${parent}`}` }, "Its parent") : "",
        ),
        originLine(origin),
        sentence(message),
      ),
      cancellable && button("Cancel", () => send(at`POST /jobs/${id}/cancel`)),
    ),
    h("div", "bar toolbar", h("h2", {}, "Timeline")),
    timeline.length > 0
      ? h(
          "div",
          "card lines",
          timeline.map(({ shown }) => shown),
        )
      : h("p", "meta", "Its events appear once it has run."),
  ];
}

/** @type {Page} */
export const runPage = ({ signal, id }) =>
  liveView(signal, {
    load: () => get(at`/tasks/${id}`),
    draw,
    when: (event) => event.runId.startsWith(id),
  }).root;
