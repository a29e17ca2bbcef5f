import { at, get, send } from "./lib/api.js";
import { h, redraw } from "./lib/dom.js";
import { saveEdit } from "./lib/edits.js";
import { refreshAll } from "./lib/feed.js";
import { pretty, time } from "./lib/format.js";
import { dialog, field, input, parseObject, select, textarea } from "./lib/forms.js";
import { icon } from "./lib/icons.js";
import { badge, button, empty, list, meta, row, toast } from "./lib/parts.js";
import { coalesced, liveView } from "./lib/view.js";

const AGENT = "agent.run";

/** @param {string[]} times */
const next = (times) => ["Next: ", times.map((when, index) => [index > 0 && "; ", time(when)])];

/** @param {Schedule} saved */
const reading = ({ updatedAt, name, schedule, timezone, tool, input }) => ({
  version: updatedAt,
  fields: { name, schedule, timezone, tool, input },
});

/** @param {Schedule} [old] */
async function edit(old) {
  /** @type {Status} */
  const { tools } = await get("/status");
  const name = input(old?.name, { required: true });
  const outlook = h("div", { class: "outlook", role: "status" });
  const foresee = coalesced(() =>
    get("/cron/preview", { schedule: schedule.value || " ", timezone: timezone.value }).then(
      (/** @type {Outlook} */ { description, upcoming }) =>
        redraw(outlook, h("p", {}, description), meta(next(upcoming))),
      (/** @type {Error} */ error) => redraw(outlook, h("p", "meta sentence", error.message)),
    ),
  );
  const schedule = input(old?.schedule ?? "0 9 * * mon-fri", {
    required: true,
    class: "mono",
    oninput: foresee,
  });
  const timezone = input(old?.timezone ?? Intl.DateTimeFormat().resolvedOptions().timeZone, {
    oninput: foresee,
  });
  const prompt = textarea(`${old?.input.prompt ?? ""}`, {
    placeholder: "Summarise yesterday's commits",
  });
  const toolInput = textarea(old?.tool === AGENT ? "{}" : pretty(old?.input ?? {}), {
    class: "mono",
  });
  const work = h("div");
  const showWork = () =>
    redraw(
      work,
      tool.value === AGENT ? field("Prompt", prompt) : field("Input, as JSON", toolInput),
    );
  const others = new Set([...tools, old?.tool ?? AGENT].filter((other) => other !== AGENT));
  const tool = select([[AGENT, "Ask a model"], ...others], old?.tool, { onchange: showWork });
  prompt.required = !old?.input.messages;
  showWork();
  foresee();
  const when = h(
    "div",
    "columns",
    field("When", schedule, "Minute, hour, day, month, weekday"),
    field("Time zone", timezone),
  );
  dialog(
    old ? "Edit schedule" : "New schedule",
    [field("Name", name), when, outlook, field("Does", tool), work],
    "Save",
    () => {
      const asked = {
        ...(old?.tool === AGENT && old.input),
        ...(prompt.value && { prompt: prompt.value }),
      };
      const mine = {
        name: name.value,
        schedule: schedule.value,
        timezone: timezone.value.trim() || "UTC",
        tool: tool.value,
        input: tool.value === AGENT ? asked : parseObject("The input", toolInput.value),
      };
      if (!old) return send("POST /cron", mine);
      return saveEdit(reading(old), mine, {
        read: () =>
          get("/cron").then(
            (/** @type {{ jobs: Schedule[] }} */ { jobs }) =>
              jobs.filter(({ id }) => id === old.id).map(reading)[0],
          ),
        write: (changes) => send(at`PATCH /cron/${old.id}`, changes),
      });
    },
  );
}

/** @param {Schedule} schedule */
function scheduleRow(schedule) {
  const { id, name, enabled, description, timezone, upcoming, tool, lastRunAt, lastError } =
    schedule;
  const runNow = () =>
    send(at`POST /cron/${id}/run`)
      .then(() => toast(`${name} has run`))
      .finally(refreshAll);
  const remove = () =>
    dialog("Delete this schedule?", h("p", {}, name), "Delete", () => send(at`DELETE /cron/${id}`));
  return row(
    id,
    [
      h("p", "title", name, " ", !enabled && badge("paused")),
      h("p", {}, description, " ", h("span", "meta", timezone)),
      meta(
        tool === AGENT ? `“${schedule.input.prompt ?? ""}”` : h("code", {}, tool),
        enabled && next(upcoming),
      ),
      lastRunAt
        ? meta(badge(lastError ? "failed" : "completed"), time(lastRunAt), lastError)
        : meta("It has not run yet"),
    ],
    button("Run now", runNow),
    button("Edit", () => edit(schedule), "quiet"),
    button(
      enabled ? "Pause" : "Resume",
      () => send(at`PATCH /cron/${id}`, { enabled: !enabled }),
      "quiet",
    ),
    button("Delete", remove, "quiet"),
  );
}

/** @type {Page} */
export function schedulesPage({ signal }) {
  const create = () => button([icon("plus"), "New schedule"], edit, "primary");
  const advice =
    "Have a model answer a prompt, or a tool run, at set times. Answers arrive in the inbox.";
  return liveView(signal, {
    load: () => get("/cron"),
    draw: (/** @type {{ jobs: Schedule[] }} */ { jobs }) =>
      jobs.length > 0
        ? [
            h("div", "bar toolbar", h("p", "grow meta", "Answers arrive in the inbox."), create()),
            list(jobs.map(scheduleRow)),
          ]
        : empty("schedules", "No schedules yet", advice, create()),
    when: (event) => event.actor === "cron" || event.type.startsWith("cron."),
  }).root;
}
