// Runs and spending by day, side by side.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, dollars } from "../lib/format.js";
import { isNews, liveView } from "../lib/view.js";

const DAYS = 14;

/** @param {string} day */
const named = (day) =>
  new Date(`${day}T12:00`).toLocaleDateString([], { month: "short", day: "numeric" });

/**
 * @param {string} title
 * @param {{ day: string, value: number, part?: number }[]} days `part` of the value did not complete.
 * @param {(value: number) => string} format
 */
function bars(title, days, format) {
  const highest = Math.max(...days.map(({ value }) => value)) || 1;
  const columns = days.map(({ day, value, part }) => {
    const label = `${named(day)}: ${format(value)}${part ? `, of which ${count(part)} did not complete` : ""}`;
    const column = h(
      "div",
      { role: "img", "aria-label": label, title: label },
      h("span", value ? "filled" : ""),
    );
    column.style.setProperty("--height", `${(100 * value) / highest}%`);
    column.style.setProperty("--part", `${(100 * (part ?? 0)) / (value || 1)}%`);
    return column;
  });
  const total = format(days.reduce((sum, { value }) => sum + value, 0));
  return h(
    "figure",
    "card padded",
    h("figcaption", {}, h("span", "meta", `${title}, last ${DAYS} days`), h("strong", {}, total)),
    h("div", "bars", columns),
    h("div", "bar meta", h("span", "grow", named(days[0]?.day ?? "")), "Today"),
  );
}

/** @param {[{ days: TaskDay[] }, { days: SpendingDay[] }]} replies */
function draw([{ days }, spending]) {
  // Local models have no price, so there tokens are what is spent.
  const isPriced = spending.days.some(({ costUsd }) => costUsd > 0);
  const spent = days.map(({ day }) => {
    const sum = spending.days.find((other) => other.day === day);
    return { day, value: (isPriced ? sum?.costUsd : sum?.totalTokens) ?? 0 };
  });
  return h(
    "div",
    "columns charts",
    bars(
      "Runs",
      days.map(({ day, runs, incomplete }) => ({ day, value: runs, part: incomplete })),
      count,
    ),
    bars("Spending", spent, isPriced ? dollars : (tokens) => `${count(tokens)} tokens`),
  );
}

/** @param {AbortSignal} signal */
export const charts = (signal) =>
  liveView(signal, {
    load: () => Promise.all([get("/activity", { days: DAYS }), get("/usage", { days: DAYS })]),
    draw,
    when: isNews,
  }).root;
