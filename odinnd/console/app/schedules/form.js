// Making and editing a schedule.

import { at, get, send } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { saveEdit } from "../lib/edits.js";
import { pretty } from "../lib/format.js";
import { checkbox, dialog, field, input, parseObject, select, textarea } from "../lib/forms.js";
import { code, meta, problem, sentence } from "../lib/parts.js";
import { schemaForm } from "../lib/schema-form.js";
import { coalesced } from "../lib/view.js";
import { presets } from "./presets.js";

export const AGENT = "agent.run";
export const REMINDER = "reminder";

/**
 * By the field that holds it: how it is offered, its label, its hint, and a first value.
 * @type {Record<string, [string, string, string, string]>}
 */
const TRIGGERS = {
  schedule: ["At set times", "When", "Minute, hour, day, month, weekday", "0 9 * * mon-fri"],
  in: ["Once, after a while", "In", "Such as 90s, 20m or 3d", "20m"],
  at: ["Once, at a time", "At", "Such as 17:30 or 2027-03-01 09:00", "tomorrow 9:00"],
  hook: ["On a call from another program", "Hook", "Its address is `/hooks/` and this", "build"],
  watch: ["On changes to files", "Folder", "Within the workspace", "."],
};

/**
 * @param {string[]} times
 * @param {string} timeZone
 */
export function nextTimes(times, timeZone) {
  /** @type {Intl.DateTimeFormatOptions} */
  const form = {
    timeZone,
    weekday: "short",
    month: "short",
    day: "numeric",
    hour: "numeric",
    minute: "2-digit",
  };
  const told = times.map((when) => new Date(when).toLocaleString([], form));
  return told.length > 0 && `Next: ${told.join("; ")} (${timeZone})`;
}

/**
 * @param {Schedule} saved
 * @returns {[string, string]}
 */
function triggerOf({ at: moment, hook, watch, schedule, timezone }) {
  // Swedish dates are written as ISO 8601 has them.
  if (moment) return ["at", new Date(moment).toLocaleString("sv", { timeZone: timezone })];
  if (hook) return ["hook", hook];
  return watch ? ["watch", watch] : ["schedule", schedule];
}

/** @param {Schedule} saved */
function reading(saved) {
  const { updatedAt, name, timezone, tool, input, toInbox, when = { tool: "", input: {} } } = saved;
  const [kind, value] = triggerOf(saved);
  return {
    version: updatedAt,
    fields: { name, [kind]: value, timezone, tool, input, toInbox, when },
  };
}

/**
 * @param {Schedule | undefined} old
 * @param {string} firstKind
 */
function timingFields(old, firstKind) {
  const [oldKind, oldValue] = old ? triggerOf(old) : [];
  const outlook = h("div", { class: "outlook", role: "status" });
  const read = () => ({
    [kind.value]: value.value || " ",
    timezone: timezone.value.trim() || "UTC",
  });
  const foresee = coalesced(() =>
    get("/cron/preview", read()).then(
      (/** @type {Outlook} */ { description, upcoming }) =>
        redraw(outlook, h("p", {}, description), meta(nextTimes(upcoming, read().timezone))),
      (/** @type {Error} */ error) => redraw(outlook, sentence(error.message, "meta")),
    ),
  );
  const value = input("", { required: true, class: "mono", oninput: foresee });
  const ownZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const timezone = input(old?.timezone ?? ownZone, { oninput: foresee, list: "zones" });
  const zones = ["UTC", ...Intl.supportedValuesOf("timeZone")].map((zone) => new Option(zone));
  const preset = presets(value);
  const timing = h("div", "stack");
  const show = () => {
    const [, label = "", hint, first = ""] = TRIGGERS[kind.value] ?? [];
    value.value = (kind.value === oldKind && oldValue) || first;
    preset.follow();
    const line = h("div", "columns", field(label, value, hint), field("Time zone", timezone));
    redraw(timing, kind.value === "schedule" && preset.root, line);
    foresee();
  };
  /** @type {[string, string][]} */
  const choices = Object.entries(TRIGGERS).map(([name, [offer]]) => [name, offer]);
  const kind = select(choices, oldKind ?? firstKind, { onchange: show });
  show();
  return {
    root: [field("Starts", kind), timing, h("datalist", { id: "zones" }, zones), outlook],
    read,
  };
}

/**
 * @param {string} tool
 * @param {HTMLTextAreaElement} json
 */
function toolFields(tool, json) {
  const root = h("div", "stack");
  schemaForm(tool, json)
    .catch(problem)
    .then((fields) => redraw(root, fields));
  return root;
}

/**
 * @param {Schedule | undefined} old
 * @param {string} firstTool
 * @param {Status} status
 */
function workFields(old, firstTool, { tools, toolDetails, models }) {
  const text = textarea(`${old?.input.text ?? ""}`, { required: true, rows: 2 });
  const prompt = textarea(`${old?.input.prompt ?? ""}`, {
    placeholder: "Summarise yesterday's commits",
    required: !old?.input.messages,
  });
  const oldModel = `${old?.input.model ?? ""}`;
  const modelIds = new Set([...models.map(({ id }) => id), oldModel].filter(Boolean));
  const model = select([["", "The default"], ...modelIds], oldModel);
  const isDraft = checkbox(old?.input.draft === true);
  const isOwnTool = old && ![AGENT, REMINDER].includes(old.tool);
  const toolInput = textarea(isOwnTool ? pretty(old.input) : "{}", { class: "mono" });
  const toInbox = checkbox(old?.toInbox ?? true);
  const readers = toolDetails.filter((one) => one.canBeCondition).map(({ name }) => name);
  const checks = new Set([...readers, old?.when?.tool ?? ""].filter(Boolean));
  const checkInput = input(JSON.stringify(old?.when?.input ?? {}), { class: "mono" });

  const rest = h("div", "stack");
  const show = () => {
    if (tool.value === REMINDER) return redraw(rest, field("Text", text));
    const own =
      tool.value === AGENT
        ? [
            field("Prompt", prompt),
            field("Model", model),
            h("label", "bar", isDraft, "Work in a draft, whose changes wait for one review"),
          ]
        : [
            toolFields(tool.value, toolInput),
            field("Input, as JSON", toolInput),
            h("label", "bar", toInbox, "Put its result in the inbox"),
          ];
    const condition = [field("Runs", check), check.value && field("That tool's input", checkInput)];
    redraw(rest, own, h("div", "columns", condition));
  };
  /** @type {[string, string][]} */
  const conditions = [...checks].map((name) => [name, `If ${name} gives something new`]);
  const check = select([["", "Every time"], ...conditions], old?.when?.tool, { onchange: show });
  const others = new Set(
    [...tools, old?.tool ?? AGENT].filter((name) => name !== AGENT && name !== REMINDER),
  );
  const tool = select(
    [[AGENT, "Ask a model"], [REMINDER, "Remind me"], ...others],
    old?.tool ?? firstTool,
    {
      onchange: show,
    },
  );
  show();

  const readInput = () => {
    if (tool.value === REMINDER) return { text: text.value };
    if (tool.value !== AGENT) return parseObject("The input", toolInput.value);
    const { model: _model, draft: _draft, ...kept } = old?.tool === AGENT ? old.input : {};
    return {
      ...kept,
      ...(prompt.value && { prompt: prompt.value }),
      ...(model.value && { model: model.value }),
      ...(isDraft.checked && { draft: true }),
    };
  };
  const read = () => {
    const hasCheck = check.value && tool.value !== REMINDER;
    return {
      tool: tool.value,
      input: readInput(),
      toInbox: toInbox.isConnected && toInbox.checked,
      when: hasCheck
        ? { tool: check.value, input: parseObject("That tool's input", checkInput.value) }
        : { tool: "", input: {} },
    };
  };
  return { root: [field("Does", tool), rest], read };
}

/**
 * A hook's new secret is shown as soon as it is saved.
 * @param {string} route
 * @param {JsonObject} fields
 */
export async function saveSchedule(route, fields) {
  /** @type {SavedSchedule} */
  const { job, secret } = await send(route, fields);
  if (!secret) return;
  dialog("The hook's secret", [
    h("p", {}, "It is shown this once. It can start this schedule, and do nothing else."),
    code(
      `curl -H 'Authorization: Bearer ${secret}' \\\n  --data 'What has happened' ${location.origin}/hooks/${job.hook}`,
    ),
  ]);
}

/**
 * @param {Schedule} [old]
 * @param {boolean} [isReminder] For a new one.
 */
export async function editSchedule(old, isReminder) {
  const name = input(old?.name ?? (isReminder ? "Reminder" : ""), { required: true });
  const timing = timingFields(old, isReminder ? "in" : "schedule");
  const work = workFields(old, isReminder ? REMINDER : AGENT, await get("/status"));
  const title = old ? "Edit schedule" : `New ${isReminder ? "reminder" : "schedule"}`;
  dialog(title, [field("Name", name), timing.root, work.root], "Save", () => {
    const mine = { name: name.value, ...timing.read(), ...work.read() };
    if (!old) return saveSchedule("POST /cron", mine);
    return saveEdit(reading(old), mine, {
      read: () =>
        get("/cron").then(
          (/** @type {{ jobs: Schedule[] }} */ { jobs }) =>
            jobs.filter(({ id }) => id === old.id).map(reading)[0],
        ),
      write: (changes) => saveSchedule(at`PATCH /cron/${old.id}`, changes),
    });
  });
}
