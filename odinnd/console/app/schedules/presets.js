// Common schedules, as a menu and a time of day that write the crontab line.

import { h } from "../lib/dom.js";
import { field, input, select } from "../lib/forms.js";

/**
 * Each by what follows the minute and the hour in its line.
 * @type {[string, string][]}
 */
const DAYS = [
  ["* * *", "Every day"],
  ["* * mon-fri", "On weekdays"],
  ["* * sat,sun", "At weekends"],
  ["* * mon", "On Mondays"],
  ["* * fri", "On Fridays"],
  ["1 * *", "On the first of the month"],
];
const HOURLY = "0 * * * *";

/**
 * @param {HTMLInputElement} line It stays the truth, and the two follow what is typed in it.
 */
export function presets(line) {
  const write = () => {
    const [hour, minute] = (clock.value || "09:00").split(":").map(Number);
    if (!days.value) return line.focus();
    line.value = days.value === HOURLY ? HOURLY : `${minute} ${hour} ${days.value}`;
    line.dispatchEvent(new Event("input"));
  };
  const days = select([...DAYS, [HOURLY, "Every hour"], ["", "As the line below says"]], "", {
    onchange: write,
  });
  const clock = input("", { type: "time", onchange: write });
  const follow = () => {
    const [, minute = "", hour = "", rest] = /^(\d+) (\d+) (.*)$/.exec(line.value.trim()) ?? [];
    const known = DAYS.find(([ending]) => ending === rest);
    days.value = known?.[0] ?? (line.value.trim() === HOURLY ? HOURLY : "");
    clock.disabled = !known;
    const typed = known ? `${hour.padStart(2, "0")}:${minute.padStart(2, "0")}` : "";
    if (clock.value !== typed) clock.value = typed;
  };
  line.addEventListener("input", follow);
  return { root: h("div", "columns", field("Repeats", days), field("Time of day", clock)), follow };
}
