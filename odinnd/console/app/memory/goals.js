import { at, getPages, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { saveEdit } from "../lib/edits.js";
import { time } from "../lib/format.js";
import { dialog, field, input, select, textarea } from "../lib/forms.js";
import { icon } from "../lib/icons.js";
import {
  badge,
  button,
  disclosure,
  empty,
  folded,
  list,
  meta,
  more,
  row,
  toast,
} from "../lib/parts.js";
import { changeBy, liveView } from "../lib/view.js";

const STATUSES = ["active", "blocked", "paused", "completed", "cancelled"];
const NOTES_SHOWN = 3;

/** @param {Goal} goal */
const reading = ({ updatedAt, title, description, status }) => ({
  version: updatedAt,
  fields: { title, description, status, note: "" },
});

/** @param {Goal} [old] */
function edit(old) {
  const title = input(old?.title, { required: true });
  const description = textarea(old?.description, { rows: 3 });
  const status = select(STATUSES, old?.status);
  const note = input();
  const fields = [
    field("Title", title),
    field("Description", description),
    old && [field("Status", status), field("Note", note)],
  ];
  dialog(old ? "Update this goal" : "New goal", fields, "Save", () => {
    const goal = { title: title.value, description: description.value };
    if (!old) return send("POST /goals", goal).then(() => toast("Added at the end of the list"));
    const read = async () => {
      /** @type {{ pages: { goals: Goal[] }[] }} */
      const { pages } = await getPages("/goals", { limit: 200 }, Infinity);
      return pages.flatMap(({ goals }) => goals.filter(({ id }) => id === old.id)).map(reading)[0];
    };
    return saveEdit(
      reading(old),
      { ...goal, status: status.value, note: note.value },
      {
        read,
        write: (changes) =>
          send(at`POST /goals/${old.id}/updates`, changes).then(() => toast("Updated")),
      },
    );
  });
}

/** @param {Goal} goal */
function goalRow(goal) {
  const notes = goal.notes.map(({ at: when, note }) => meta(time(when), note));
  const earlier = notes.slice(0, -NOTES_SHOWN);
  const content = [
    h("p", "title", goal.title, " ", badge(goal.status)),
    folded(goal.id, goal.description),
    earlier.length > 0 &&
      disclosure(`${goal.id} notes`, h("span", "meta", "Earlier notes"), earlier),
    notes.slice(-NOTES_SHOWN),
  ];
  return row(
    goal.id,
    content,
    button("Update", () => edit(goal), "quiet"),
  );
}

/** @type {Page} */
export function goalsPage({ signal }) {
  const status = select([["", "Any status"], ...STATUSES], "", {
    "aria-label": "Show goals that are",
    onchange: () => view.turnTo(),
  });
  /** @type {View} */
  const view = liveView(signal, {
    /** @type {(pageCount: number) => Promise<{ pages: { goals: Goal[] }[], hasMore: boolean }>} */
    load: (pageCount) => getPages("/goals", { status: status.value }, pageCount),
    draw: ({ pages, hasMore }) => {
      const rows = pages.flatMap(({ goals }) => goals.map(goalRow));
      if (rows.length === 0)
        return empty(
          "check",
          "No goals to show",
          "Add one, and a model can read it and note its progress.",
        );
      return [list(rows), hasMore && more(view)];
    },
    when: changeBy(/^goal\./),
  });
  return [
    h(
      "div",
      "bar toolbar",
      h("div", "grow", status),
      button([icon("plus"), "New goal"], edit, "primary"),
    ),
    view.root,
  ];
}
