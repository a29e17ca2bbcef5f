import { at, get, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { time } from "../lib/format.js";
import { dialog } from "../lib/forms.js";
import { icon } from "../lib/icons.js";
import { badge, button, empty, folded, list, meta, row, sentence, settling } from "../lib/parts.js";
import { changeBy, liveView } from "../lib/view.js";
import { AGENT, editSchedule, nextTimes, REMINDER, saveSchedule } from "./form.js";

const MAX_FAILURES = 5;

/** @param {Schedule} schedule */
function latestRun({ activeJob, lastRunAt, lastError, lastJobId, enabled, failures, tool }) {
  if (activeJob) {
    const href =
      activeJob.status === "awaiting-approval" ? "#/inbox" : at`#/activity/run/${activeJob.id}`;
    return meta(badge(activeJob.status), h("a", { href }, "See it"));
  }
  if (lastRunAt || lastError) {
    const run = lastJobId && h("a", { href: at`#/activity/run/${lastJobId}` }, "Its latest job");
    const hasGivenUp = !enabled && failures >= MAX_FAILURES;
    return [
      meta(badge(lastError ? "failed" : "completed"), lastRunAt && time(lastRunAt), run),
      hasGivenUp && h("p", "title", `It paused itself after ${failures} failures in a row.`),
      sentence(lastError, "meta"),
    ];
  }
  return tool !== REMINDER && meta("It has not run yet");
}

/** @param {Schedule} schedule */
function scheduleRow(schedule) {
  const { id, name, enabled, description, timezone, upcoming, tool, input, when, activeJob, hook } =
    schedule;
  /** @param {JsonObject} changes */
  const change = (changes) => saveSchedule(at`PATCH /cron/${id}`, changes);
  const remove = () =>
    dialog("Delete this schedule?", h("p", {}, name), "Delete", () => send(at`DELETE /cron/${id}`));
  const renew = () =>
    dialog("Make a new secret?", h("p", {}, "The present one stops working."), "Make it", () =>
      change({ newSecret: true }),
    );
  const run = activeJob
    ? settling(button("Cancel", () => send(at`POST /jobs/${activeJob.id}/cancel`)))
    : button("Run now", () => send(at`POST /cron/${id}/start`));
  return row(
    id,
    [
      h("p", "title", name, " ", !enabled && badge("paused")),
      h(
        "p",
        {},
        description,
        " ",
        !schedule.schedule.match(/^@(once|hook|watch)/) && h("span", "meta", timezone),
      ),
      [AGENT, REMINDER].includes(tool)
        ? h("div", "meta", folded(id, `“${input.prompt ?? input.text ?? ""}”`))
        : meta(h("code", {}, tool)),
      meta(
        when && ["If ", h("code", {}, when.tool), " gives something new"],
        enabled && nextTimes(upcoming, timezone),
      ),
      latestRun(schedule),
    ],
    tool !== REMINDER && run,
    button("Edit", () => editSchedule(schedule), "quiet"),
    hook && button("New secret", renew, "quiet"),
    button(enabled ? "Pause" : "Resume", () => change({ enabled: !enabled }), "quiet"),
    button("Delete", remove, "quiet"),
  );
}

/** @type {Page} */
export function schedulesPage({ signal }) {
  const create = () => [
    button("New reminder", () => editSchedule(undefined, true)),
    button([icon("plus"), "New schedule"], () => editSchedule(), "primary"),
  ];
  const advice =
    "Be reminded, or have a model or a tool run at set times or on an event. You can also ask for that in a chat.";
  const isEdit = changeBy(/^(cron|schedule|reminder|state)\./);
  return liveView(signal, {
    load: () => get("/cron"),
    draw: (/** @type {{ jobs: Schedule[] }} */ { jobs }) =>
      jobs.length > 0
        ? [
            h(
              "div",
              "bar toolbar",
              h("p", "grow meta wide", "Answers arrive in the inbox."),
              create(),
            ),
            list(jobs.map(scheduleRow)),
          ]
        : empty("schedules", "No schedules yet", advice, h("div", "bar", create())),
    when: (event) => event.actor === "cron" || event.runId.startsWith("cron:") || isEdit(event),
  }).root;
}
