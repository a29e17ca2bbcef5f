// The mail and calendar accounts.

import { at, get, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { checkbox, dialog, field, input } from "../lib/forms.js";
import { badge, button, list, meta, prose, row, section, toast } from "../lib/parts.js";
import { changeBy, liveView } from "../lib/view.js";

/** @typedef {"mail" | "calendars"} Kind */

/** @type {Record<Kind, [name: string, label: string, hint?: string][]>} */
const FIELDS = {
  mail: [
    ["address", "Mail address"],
    ["imap", "IMAP server", "Empty for Gmail, iCloud, Fastmail, Yahoo and other big providers"],
    ["smtp", "SMTP server", "Needed only to send"],
    ["user", "User name", "Empty if it is the address"],
  ],
  calendars: [
    ["caldav", "CalDAV address"],
    ["user", "User name"],
    ["ics", "Or an iCalendar address or file", "It needs no user or password"],
  ],
};

/**
 * @param {Kind} kind
 * @param {string} [oldName]
 * @param {Account} [old]
 */
function edit(kind, oldName, old) {
  const name = input(oldName, { required: true, readonly: Boolean(old) });
  const places = (old ? [] : FIELDS[kind]).map(([key, label, hint]) => ({
    key,
    label,
    hint,
    control: input(),
  }));
  const password = input("", { type: "password" });
  const [enabled, scheduled] = [
    checkbox(old?.enabled ?? true),
    checkbox(old?.allowSchedules ?? false),
  ];
  const fields = [
    field("Name", name),
    places.map(({ label, control, hint }) => field(label, control, hint)),
    field(
      "Password",
      password,
      old ? "Empty keeps the present one" : "Many providers want an app password",
    ),
    field("Tools and models may read it", enabled),
    field(
      "So may scheduled prompts",
      scheduled,
      "Their answers may quote it, and are stored and sent on as notices",
    ),
  ];
  dialog(old ? "Edit account" : "New account", fields, "Try and save", () =>
    send(at`POST /accounts/${kind}`, {
      ...Object.fromEntries(
        places.map(({ key, control }) => [key, control.value.trim() || undefined]),
      ),
      name: name.value.trim(),
      password: password.value,
      enabled: enabled.checked,
      allowSchedules: scheduled.checked,
    }),
  );
}

/**
 * @param {Kind} kind
 * @param {[string, Account]} entry
 */
function accountRow(kind, [name, account]) {
  const { address, imap, url, path, type, enabled, allowSchedules } = account;
  const test = () =>
    send(at`POST /accounts/${kind}/${name}/test`).then(() => toast(`${name} works`));
  const remove = () =>
    dialog(
      "Remove this account?",
      h("p", {}, `${name} and its password are forgotten. Nothing on its server changes.`),
      "Remove",
      () => send(at`DELETE /accounts/${kind}/${name}`),
    );
  return row(
    name,
    [
      h("p", "title", name, " ", !enabled && badge("off", "warn")),
      meta(address, imap ?? url ?? path ?? type, allowSchedules && "Schedules may read it"),
    ],
    button("Test", test),
    button("Edit", () => edit(kind, name, account), "quiet"),
    button("Remove", remove, "quiet"),
  );
}

/** @type {Page} */
export function accountsPage({ signal }) {
  /** @param {Record<Kind, Record<string, Account>> & { problems: string[] }} accounts */
  const draw = (accounts) => {
    /** @type {(kind: Kind, title: string, add: string, none: string) => Child} */
    const group = (kind, title, add, none) => {
      const rows = Object.entries(accounts[kind]).map((entry) => accountRow(kind, entry));
      return section(
        title,
        rows.length > 0 ? list(rows) : h("p", "meta", none),
        button(add, () => edit(kind)),
      );
    };
    return [
      accounts.problems.map((problem) => h("p", "notice bad sentence", prose(problem))),
      group("mail", "Mail", "Add mail", "Any IMAP account will do. Reading marks nothing as read."),
      group(
        "calendars",
        "Calendars",
        "Add a calendar",
        "A CalDAV account, or an iCalendar address or file.",
      ),
    ];
  };
  return liveView(signal, {
    load: () => get("/accounts"),
    draw,
    when: changeBy(/^(config|email|calendar)\./),
  }).root;
}
