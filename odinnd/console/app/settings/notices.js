// Where reminders, scheduled answers and questions are sent.

import { at, get, send } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { dialog, field, input, select } from "../lib/forms.js";
import { areOn, switchNotifications } from "../lib/notifications.js";
import { badge, button, list, meta, row, section, toast } from "../lib/parts.js";
import { changeBy, liveView } from "../lib/view.js";

/** @param {Target} [old] */
function editTarget(old) {
  const name = input(old?.name, { required: true, readonly: Boolean(old) });
  const url = input("", { type: "password", required: !old });
  const format = select(
    [
      ["", "By its address"],
      ["json", "JSON"],
      ["slack", "Slack"],
      ["discord", "Discord"],
      ["ntfy", "ntfy"],
    ],
    old?.format,
  );
  const chat = input(old?.chat, { class: "mono" });
  const quietHours = input(old?.quietHours, { class: "mono" });
  /** @type {Record<string, Child>} */
  const byType = {
    webhook: [
      field("Address", url, old ? "Empty keeps the present one" : "It is kept as a secret"),
      field("Format", format),
    ],
    channel: field("Chat", chat, "As `channel:chat id`. Empty for the one that is on an allowlist"),
  };
  const own = h("div", "stack");
  const show = () => redraw(own, byType[type.value]);
  const type = select(
    [
      ["desktop", "This computer's desktop"],
      ["webhook", "A webhook"],
      ["channel", "A channel"],
    ],
    old?.type,
    { onchange: show },
  );
  show();
  /** @param {HTMLInputElement | HTMLSelectElement} control */
  const given = (control) => (control.isConnected && control.value.trim()) || undefined;
  const quiet = field(
    "Quiet hours",
    quietHours,
    "Such as 22:00-07:00. What comes then is sent when they end",
  );
  dialog(
    old ? "Edit target" : "New target",
    [field("Name", name), field("Goes to", type), own, quiet],
    "Save",
    () =>
      send("POST /notify", {
        name: given(name),
        type: type.value,
        url: given(url),
        format: given(format),
        chat: given(chat),
        quietHours: given(quietHours),
        kinds: old?.kinds,
        timezone: old?.timezone,
      }),
  );
}

/** @param {Target} target */
function targetRow(target) {
  const { name, type, format, chat, kinds, quietHours, waiting, lastError } = target;
  const test = () =>
    send(at`POST /notify/${name}/test`).then(() => toast(`${name} has taken the notice`));
  const remove = () =>
    dialog("Remove this target?", h("p", {}, name), "Remove", () =>
      send(at`DELETE /notify/${name}`),
    );
  return row(
    name,
    [
      h("p", "title", name, " ", lastError && badge("failed")),
      meta(
        type,
        format,
        chat,
        kinds?.join(", "),
        quietHours && `Quiet ${quietHours}`,
        waiting > 0 && `${waiting} to send`,
      ),
      lastError && h("p", "meta sentence", lastError),
    ],
    button("Test", test),
    button("Edit", () => editTarget(target), "quiet"),
    button("Remove", remove, "quiet"),
  );
}

/** @type {Page} */
export function noticesPage({ signal }) {
  /** @param {{ targets: Target[], isOn: boolean }} state */
  const draw = ({ targets, isOn }) => [
    section(
      "In this browser",
      h(
        "p",
        "meta",
        `Notifications are ${isOn ? "on" : "off"}. They come while a tab of the console is open.`,
      ),
      button(isOn ? "Turn off" : "Turn on", () => switchNotifications(!isOn)),
    ),
    section(
      "Targets",
      targets.length > 0
        ? list(targets.map(targetRow))
        : h("p", "meta", "Reminders, scheduled answers and questions go only to the inbox."),
      button("Add a target", () => editTarget()),
    ),
  ];
  const load = async () => ({
    .../** @type {{ targets: Target[] }} */ (await get("/notify")),
    isOn: areOn(),
  });
  return liveView(signal, { load, draw, when: changeBy(/^(config|notice|cron)\./) }).root;
}
