import { addressed, during } from "../lib/address.js";
import { at, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { lengthOf, time } from "../lib/format.js";
import { input, searchBox, select } from "../lib/forms.js";
import { badge, empty, pager } from "../lib/parts.js";
import { isNews, liveView } from "../lib/view.js";
import { charts } from "./chart.js";

/** @param {Task} task */
const taskRow = ({ id, tool, status, actor, message, durationMs, startedAt, updatedAt }) =>
  h(
    "a",
    { class: "line", href: at`#/activity/run/${id}`, "data-key": id },
    h("span", "grow clipped", h("code", {}, tool), " ", h("span", "meta", message)),
    h("span", "meta cell wide clipped", actor),
    h("span", "meta cell wide", lengthOf({ status, startedAt, durationMs })),
    h("span", "cell status", badge(status)),
    h("span", "meta cell", time(updatedAt)),
  );

/** @type {Page} */
export function tasksPage({ signal }) {
  const onchange = () => view.turnTo();
  const search = searchBox("Search tasks", onchange);
  const status = select(
    [
      ["", "Any status"],
      ["active", "Active"],
      ["completed", "Completed"],
      ["review", "Did not complete"],
    ],
    "",
    { "aria-label": "Status", onchange },
  );
  const category = select(
    [
      ["", "Anyone"],
      ["user", "You"],
      ["agent", "Models"],
      ["automation", "Schedules"],
      ["system", "Listings"],
    ],
    "",
    { "aria-label": "Started by", onchange },
  );
  const day = input("", { type: "date", "aria-label": "Day", onchange });
  const address = addressed(signal, { q: search, status, category, day });
  /** @type {View} */
  const view = liveView(signal, {
    load: (page) => {
      address.keep(page);
      return get("/tasks", {
        q: search.value,
        status: status.value,
        category: category.value,
        includeSystem: category.value === "system",
        ...during(day.value),
        page,
      });
    },
    draw: (/** @type {TaskPage} */ { tasks, pagination }) =>
      tasks.length > 0
        ? [h("div", "card lines", tasks.map(taskRow)), pager(pagination, view.turnTo)]
        : empty(
            "activity",
            "No tasks to show",
            "Widen the filters, start a chat, or try `odinn run --tool git.status`.",
          ),
    page: address.page,
    when: isNews,
  });
  return [charts(signal), h("div", "bar toolbar", search, status, category, day), view.root];
}
