// Tokens and cost, by model, day and run.

import { addressed } from "../lib/address.js";
import { at, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, dollars } from "../lib/format.js";
import { select } from "../lib/forms.js";
import { empty, meta, section } from "../lib/parts.js";
import { changeBy, liveView } from "../lib/view.js";

const RUN_ID_CHARS = 17;

/** @param {Sum} sum */
function cost({ costUsd, calls, unpricedCalls }) {
  if (unpricedCalls === 0) return dollars(costUsd);
  return unpricedCalls === calls ? "no price" : `over ${dollars(costUsd)}`;
}

/**
 * @param {string} subject
 * @param {Sum[]} sums
 * @param {(sum: Sum) => Child} name
 */
function figures(subject, sums, name) {
  /** @type {(tag: "th" | "td", cells: Child[]) => Child} */
  const line = (tag, cells) =>
    h(
      "tr",
      {},
      cells.map((cell, place) => h(tag, [2, 3].includes(place) ? "wide" : "", cell)),
    );
  const rows = sums.map((sum) => {
    const numbers = [sum.calls, sum.inputTokens, sum.outputTokens, sum.totalTokens];
    return line("td", [name(sum), ...numbers.map(count), cost(sum)]);
  });
  const heading = line("th", [subject, "Calls", "In", "Out", "Tokens", "Cost"]);
  const table = h("table", "card figures", h("thead", {}, heading), h("tbody", {}, rows));
  return section(`By ${subject.toLowerCase()}`, table);
}

/** @param {Spending} spending */
function draw({ today, caps, days, models, runs }) {
  if (days.length === 0)
    return empty("activity", "Nothing was spent", "Each call of a model is counted here.");
  return [
    h(
      "div",
      "card padded",
      h("p", "title", `Today: ${count(today.totalTokens)} tokens, ${cost(today)}`),
      meta(
        caps.dailyUsd ? `Capped at ${dollars(caps.dailyUsd)} a day` : "No cap in dollars",
        caps.dailyTokens && `Capped at ${count(caps.dailyTokens)} tokens a day`,
      ),
    ),
    figures("Model", models, ({ model }) => model),
    figures("Day", days, ({ day }) => day),
    figures("Run", runs, ({ runId = "" }) =>
      h("a", { class: "mono", href: at`#/activity/run/${runId}` }, runId.slice(0, RUN_ID_CHARS)),
    ),
  ];
}

/** @type {Page} */
export function spendingPage({ signal }) {
  const days = select(
    [
      ["1", "Today"],
      ["7", "7 days"],
      ["", "30 days"],
      ["90", "90 days"],
      ["365", "A year"],
    ],
    "",
    { "aria-label": "Period", onchange: () => view.refresh() },
  );
  const address = addressed(signal, { days });
  /** @type {View} */
  const view = liveView(signal, {
    load: (page) => {
      address.keep(page);
      return get("/usage", { days: days.value });
    },
    draw,
    when: changeBy(/^(model\.|config\.)/),
  });
  return [h("div", "bar toolbar", days), view.root];
}
