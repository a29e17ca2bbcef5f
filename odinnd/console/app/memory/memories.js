import { at, getPages, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { time } from "../lib/format.js";
import { dialog, field, searchBox, select, textarea } from "../lib/forms.js";
import { icon } from "../lib/icons.js";
import { button, empty, list, meta, more, row } from "../lib/parts.js";
import { changeBy, liveView } from "../lib/view.js";

const KINDS = ["preference", "project", "person", "decision", "procedure", "artifact"];

function remember() {
  const text = textarea("", { required: true });
  const kind = select(KINDS);
  dialog("New memory", [field("Text", text), field("Kind", kind)], "Remember", () =>
    send("POST /memory", { text: text.value, kind: kind.value }),
  );
}

/** @param {Memory} memory */
function memoryRow({ id, text, kind, subject, at: when }) {
  const correct = () => {
    const better = textarea(text, { required: true });
    dialog("Correct this memory", field("Text", better, "The old text is erased."), "Save", () =>
      send("POST /memory/corrections", { targetId: id, text: better.value }),
    );
  };
  const forget = () =>
    dialog("Forget this for good?", h("p", "verbatim", text), "Forget", () =>
      send(at`POST /memory/${id}/forget`),
    );
  const content = [
    h("p", "verbatim", text),
    meta(kind, subject !== "general" && subject, time(when)),
  ];
  return row(id, content, button("Correct", correct, "quiet"), button("Forget", forget, "quiet"));
}

/** @type {Page} */
export function memoriesPage({ signal }) {
  const search = searchBox("Search memories", () => view.turnTo());
  /** @type {View} */
  const view = liveView(signal, {
    /** @type {(pageCount: number) => Promise<[{ pages: { memories: Memory[] }[], hasMore: boolean }, boolean]>} */
    load: async (pageCount) => [
      await getPages("/memory", { query: search.value }, pageCount),
      search.value !== "",
    ],
    draw: ([{ pages, hasMore }, isSearch]) => {
      const rows = pages.flatMap(({ memories }) => memories.map(memoryRow));
      if (rows.length > 0) return [list(rows), hasMore && more(view)];
      if (isSearch)
        return empty("memory", "No memory has those words", "Try fewer, or other ones.");
      return empty(
        "memory",
        "Nothing is remembered yet",
        "Add a memory, or say “remember that…” in a chat.",
      );
    },
    when: changeBy(/^(memory\.(?!recall)|session\.delete)/),
  });
  return [
    h("div", "bar toolbar", search, button([icon("plus"), "New memory"], remember, "primary")),
    view.root,
  ];
}
