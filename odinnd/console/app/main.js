// The frame around the screens, and which of them an address shows.

import { banner } from "./banner.js";
import { inboxCount } from "./inbox-count.js";
import { Failure } from "./lib/api.js";
import { h, redraw } from "./lib/dom.js";
import { listen, startFeed } from "./lib/feed.js";
import { icon } from "./lib/icons.js";
import { startNotifications } from "./lib/notifications.js";
import { problem } from "./lib/parts.js";

/**
 * An area's first page is its own. A page without a label has no tab.
 * Each is fetched when it is first shown, as a browser takes milliseconds over every module.
 * @typedef {[path: string, label: string, load: () => Promise<Page>]} Tab
 * @type {[name: import("./lib/icons.js").IconName, title: string, tabs: [Tab, ...Tab[]]][]}
 */
const AREAS = [
  ["chat", "Chat", [["", "", async () => (await import("./chat/page.js")).chatPage]]],
  ["inbox", "Inbox", [["", "", async () => (await import("./inbox.js")).inboxPage]]],
  [
    "activity",
    "Activity",
    [
      ["tasks", "Tasks", async () => (await import("./activity/tasks.js")).tasksPage],
      ["spending", "Spending", async () => (await import("./activity/spending.js")).spendingPage],
      ["audit", "Audit", async () => (await import("./activity/audit.js")).auditPage],
      ["run", "", async () => (await import("./activity/run.js")).runPage],
    ],
  ],
  [
    "schedules",
    "Schedules",
    [["", "", async () => (await import("./schedules/page.js")).schedulesPage]],
  ],
  [
    "memory",
    "Memory",
    [
      ["memories", "Memories", async () => (await import("./memory/memories.js")).memoriesPage],
      ["profile", "Profile", async () => (await import("./memory/profile.js")).profilePage],
      ["goals", "Goals", async () => (await import("./memory/goals.js")).goalsPage],
      ["one", "", async () => (await import("./memory/memories.js")).memoryPage],
    ],
  ],
  [
    "settings",
    "Settings",
    [
      [
        "providers",
        "Providers",
        async () => (await import("./settings/providers.js")).providersPage,
      ],
      ["access", "Access", async () => (await import("./settings/access.js")).accessPage],
      ["accounts", "Accounts", async () => (await import("./settings/accounts.js")).accountsPage],
      ["servers", "MCP", async () => (await import("./settings/servers.js")).serversPage],
      ["skills", "Skills", async () => (await import("./settings/skills.js")).skillsPage],
      ["notices", "Notices", async () => (await import("./settings/notices.js")).noticesPage],
      [
        "gatewatch",
        "Gatewatch",
        async () => (await import("./settings/gatewatch.js")).gatewatchPage,
      ],
      [
        "diagnostics",
        "Diagnostics",
        async () => (await import("./settings/diagnostics.js")).diagnosticsPage,
      ],
      ["document", "JSON", async () => (await import("./settings/document.js")).documentPage],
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

/**
 * A browser does not try a module twice, so only a reload helps.
 * @type {Page}
 */
function missingPage({ signal }) {
  listen(signal, (news) => "connected" in news && news.connected && location.reload());
  return problem(
    new Failure("this screen could not be fetched", "Reload once the daemon is back."),
  );
}

async function show() {
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  const [, wanted, ...rest] = location.hash.replace(/\?.*/, "").split("/");
  const area = AREAS.find(([name]) => name === wanted) ?? AREAS[0];
  if (!area) return;
  const [name, title, tabs] = area;
  const current = tabs.find(([path]) => path === rest[0]) ?? tabs[0];
  const id = new URLSearchParams(`id=${rest.at(current[0] ? 1 : 0) ?? ""}`).get("id") ?? "";
  main.ariaBusy = "true";
  const page = await current[2]().catch(() => missingPage);
  if (signal.aborted) return;
  const content = page({ signal, id });
  const tabLinks = tabs
    .filter(([, label]) => label)
    .map((tab) =>
      h("a", { href: `#/${name}/${tab[0]}`, "aria-current": tab === current && "page" }, tab[1]),
    );
  const tabBar = tabLinks.length > 0 && h("nav", { class: "tabs", "aria-label": title }, tabLinks);
  for (const link of links) link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  document.title = document.title.replace(/[A-Z].*/, `${title} · Odinn`);
  redraw(main, name === "chat" ? content : h("div", "page", h("h1", {}, title), tabBar, content));
  main.ariaBusy = null;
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
