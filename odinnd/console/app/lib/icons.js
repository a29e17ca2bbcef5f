import { svg } from "./dom.js";

const PATHS = {
  chat: "M4 5h16v11H10l-4 4v-4H4z",
  inbox: "M4 13l2.5-8h11L20 13v6H4zM4 13h5l1 2.5h4l1-2.5h5",
  activity: "M3 12h4l3-7 4 14 3-7h4",
  schedules: "M12 4a8 8 0 100 16 8 8 0 000-16zM12 8v4l3 2",
  memory: "M7 4h10v16l-5-4-5 4z",
  settings: "M4 8h9M17 8h3M15 5.5v5M4 16h3M11 16h9M9 13.5v5",
  plus: "M12 5v14M5 12h14",
  list: "M4 7h16M4 12h16M4 17h10",
  check: "M5 12.5l4.5 4.5L19 7.5",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export const icon = (name) =>
  svg(
    "svg",
    { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" },
    svg("path", { d: PATHS[name] }),
  );
