// The frame around the screens, and which of them an address shows.

import { auditPage } from "./activity/audit.js";
import { runPage } from "./activity/run.js";
import { spendingPage } from "./activity/spending.js";
import { tasksPage } from "./activity/tasks.js";
import { banner } from "./banner.js";
import { chatPage } from "./chat/page.js";
import { inboxCount, inboxPage } from "./inbox.js";
import { h, redraw } from "./lib/dom.js";
import { startFeed } from "./lib/feed.js";
import { icon } from "./lib/icons.js";
import { startNotifications } from "./lib/notifications.js";
import { goalsPage } from "./memory/goals.js";
import { memoriesPage, memoryPage } from "./memory/memories.js";
import { profilePage } from "./memory/profile.js";
import { schedulesPage } from "./schedules/page.js";
import { accessPage } from "./settings/access.js";
import { accountsPage } from "./settings/accounts.js";
import { diagnosticsPage } from "./settings/diagnostics.js";
import { documentPage } from "./settings/document.js";
import { gatewatchPage } from "./settings/gatewatch.js";
import { noticesPage } from "./settings/notices.js";
import { providersPage } from "./settings/providers.js";
import { serversPage } from "./settings/servers.js";
import { skillsPage } from "./settings/skills.js";

/**
 * An area's first page is its own. A page without a label has no tab.
 * @typedef {[path: string, label: string, page: Page]} Tab
 * @type {[name: import("./lib/icons.js").IconName, title: string, tabs: [Tab, ...Tab[]]][]}
 */
const AREAS = [
  ["chat", "Chat", [["", "", chatPage]]],
  ["inbox", "Inbox", [["", "", inboxPage]]],
  [
    "activity",
    "Activity",
    [
      ["tasks", "Tasks", tasksPage],
      ["spending", "Spending", spendingPage],
      ["audit", "Audit", auditPage],
      ["run", "", runPage],
    ],
  ],
  ["schedules", "Schedules", [["", "", schedulesPage]]],
  [
    "memory",
    "Memory",
    [
      ["memories", "Memories", memoriesPage],
      ["profile", "Profile", profilePage],
      ["goals", "Goals", goalsPage],
      ["one", "", memoryPage],
    ],
  ],
  [
    "settings",
    "Settings",
    [
      ["providers", "Providers", providersPage],
      ["access", "Access", accessPage],
      ["accounts", "Accounts", accountsPage],
      ["servers", "MCP", serversPage],
      ["skills", "Skills", skillsPage],
      ["notices", "Notices", noticesPage],
      ["gatewatch", "Gatewatch", gatewatchPage],
      ["diagnostics", "Diagnostics", diagnosticsPage],
      ["document", "JSON", documentPage],
    ],
  ],
];

const always = new AbortController().signal;
const main = h("main", { tabindex: -1 });
const links = AREAS.map(([name, title]) =>
  h(
    "a",
    { href: `#/${name}` },
    icon(name),
    h("span", {}, title),
    name === "inbox" && inboxCount(always),
  ),
);
let visit = new AbortController();

function show() {
  visit.abort();
  visit = new AbortController();
  const [, wanted, ...rest] = location.hash.replace(/\?.*/, "").split("/");
  const area = AREAS.find(([name]) => name === wanted) ?? AREAS[0];
  if (!area) return;
  const [name, title, tabs] = area;
  const current = tabs.find(([path]) => path === rest[0]) ?? tabs[0];
  const id = new URLSearchParams(`id=${rest.at(current[0] ? 1 : 0) ?? ""}`).get("id") ?? "";
  const content = current[2]({ signal: visit.signal, id });
  const tabLinks = tabs
    .filter(([, label]) => label)
    .map((tab) =>
      h("a", { href: `#/${name}/${tab[0]}`, "aria-current": tab === current && "page" }, tab[1]),
    );
  const tabBar = tabLinks.length > 0 && h("nav", { class: "tabs", "aria-label": title }, tabLinks);
  for (const link of links) link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  document.title = document.title.replace(/[A-Z].*/, `${title} · Odinn`);
  redraw(main, name === "chat" ? content : h("div", "page", h("h1", {}, title), tabBar, content));
  main.scrollTop = 0;
  const start = main.querySelector("[autofocus]");
  (start instanceof HTMLElement ? start : main).focus();
}

const brand = h(
  "div",
  "brand",
  h("img", { src: "/console/icon.svg", alt: "", width: 22, height: 22 }),
  "Odinn",
);
document.body.append(
  h("nav", { class: "areas", "aria-label": "Screens" }, brand, links),
  h("div", "stage", banner(always), main),
  h("div", { class: "toasts", role: "status" }),
);
addEventListener("hashchange", show);
startFeed();
startNotifications();
show();
