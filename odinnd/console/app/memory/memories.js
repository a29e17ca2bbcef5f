import { at, get, getPages, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { time } from "../lib/format.js";
import { checkbox, dialog, field, searchBox, select, textarea } from "../lib/forms.js";
import { icon } from "../lib/icons.js";
import { badge, button, empty, folded, list, meta, more, row, toast } from "../lib/parts.js";
import { changeBy, liveView } from "../lib/view.js";

const KINDS = ["preference", "project", "person", "decision", "procedure", "artifact"];

function remember() {
  const text = textarea("", { required: true });
  const kind = select(KINDS);
  const pinned = checkbox(false);
  const fields = [
    field("Text", text),
    field("Kind", kind),
    field("Pin it, so that every chat knows it", pinned),
  ];
  dialog("New memory", fields, "Remember", async () => {
    const memory = { text: text.value, kind: kind.value, pinned: pinned.checked };
    const { duplicate } = await send("POST /memory", memory);
    toast(duplicate ? "That was remembered already" : "Remembered");
  });
}

/** @type {Map<string, string>} */
const projectNames = new Map();

/** @param {Memory[]} memories */
async function learnProjects(memories) {
  if (memories.every(({ projectId }) => !projectId || projectNames.has(projectId))) return;
  /** @type {{ projects: Project[] }} */
  const { projects } = await get("/projects", { limit: 200, includeArchived: true });
  for (const { id, name } of projects) projectNames.set(id, name);
}

const ORIGINS = {
  owner: "Stored by you",
  chat: "From your words in a chat",
  reading: "Written by a model after reading",
  learning: "Learned from a chat",
};

/** @param {Memory["origin"]} origin */
function originLink(origin) {
  if (!origin) return undefined;
  const { via, sessionId, runId } = origin;
  return h(
    "a",
    { href: sessionId ? at`#/chat/${sessionId}` : at`#/activity/run/${runId}` },
    ORIGINS[via],
  );
}

/** @param {Memory} memory */
export function memoryRow({ id, text, kind, subject, pinned, origin, projectId, at: when }) {
  const correct = () => {
    const better = textarea(text, { required: true });
    dialog("Correct this memory", field("Text", better, "The old text is erased."), "Save", () =>
      send("POST /memory/corrections", { targetId: id, text: better.value }).then(() =>
        toast("Corrected"),
      ),
    );
  };
  const forget = () =>
    dialog("Forget this for good?", h("p", "verbatim", text), "Forget", () =>
      send(at`POST /memory/${id}/forget`).then(() => toast("Forgotten")),
    );
  const content = [
    folded(id, text),
    meta(
      pinned && badge("pinned", "good"),
      kind,
      subject !== "general" && subject,
      projectId && `In ${projectNames.get(projectId) ?? projectId}`,
      originLink(origin),
      time(when),
    ),
  ];
  const pin = () => send(pinned ? at`POST /memory/${id}/unpin` : at`POST /memory/${id}/pin`);
  return row(
    id,
    content,
    button(pinned ? "Unpin" : "Pin", pin, "quiet"),
    button("Correct", correct, "quiet"),
    button("Forget", forget, "quiet"),
  );
}

/** @type {Page} */
export function memoriesPage({ signal }) {
  const search = searchBox("Search memories", () => view.turnTo());
  /** @type {View} */
  const view = liveView(signal, {
    /** @type {(pageCount: number) => Promise<[{ pages: { memories: Memory[] }[], hasMore: boolean }, boolean]>} */
    load: async (pageCount) => {
      /** @type {{ pages: { memories: Memory[] }[], hasMore: boolean }} */
      const found = await getPages("/memory", { query: search.value }, pageCount);
      await learnProjects(found.pages.flatMap(({ memories }) => memories));
      return [found, search.value !== ""];
    },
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

/** @type {Page} */
export const memoryPage = ({ signal, id }) =>
  liveView(signal, {
    /** @type {() => Promise<{ memory: Memory }>} */
    load: () => get(at`/memory/${id}`),
    draw: ({ memory }) => list(memoryRow(memory)),
    when: changeBy(/^memory\.(?!recall)/),
  }).root;
