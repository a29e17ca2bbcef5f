// The list of sessions, a project at a time.

import { at, get, getPages, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { saveEdit } from "../lib/edits.js";
import { time } from "../lib/format.js";
import { dialog, field, input, searchBox, select } from "../lib/forms.js";
import { icon } from "../lib/icons.js";
import { more } from "../lib/parts.js";
import { changeBy, liveView } from "../lib/view.js";

const NEW_PROJECT = "+";

/** As the list was left, since each chat draws it anew. */
let left = { pages: 1, top: 0, words: "" };
/** Empty for all of them. */
export let projectId = "";

/** @returns {Promise<[string, string][]>} */
async function projectChoices() {
  /** @type {{ projects: Project[] }} */
  const { projects } = await get("/projects", { limit: 200 });
  return projects.map(({ id, name }) => [id, name]);
}

/** @param {Session} session */
const reading = ({ updatedAt, title, projectId }) => ({
  version: updatedAt,
  fields: { title, projectId },
});

/** @param {Session} session */
export async function editSession(session) {
  const choices = await projectChoices();
  if (choices.every(([id]) => id !== session.projectId))
    choices.unshift([session.projectId, "Its archived project"]);
  const name = input(session.title, { required: true });
  const project = select(choices, session.projectId);
  dialog("Edit session", [field("Title", name), field("Project", project)], "Save", () =>
    saveEdit(
      reading(session),
      { title: name.value, projectId: project.value },
      {
        read: () =>
          get(at`/sessions/${session.id}/conversation`).then(
            (/** @type {{ session: Session }} */ now) => reading(now.session),
          ),
        write: (changes) => send(at`PATCH /sessions/${session.id}`, changes),
      },
    ),
  );
}

/** @param {Session} session */
export function deleteSession({ id, title }) {
  dialog(
    "Delete this session?",
    h("p", {}, `“${title}” and its messages are erased for good.`),
    "Delete",
    async () => {
      await send(at`DELETE /sessions/${id}`);
      location.hash = "#/chat";
    },
  );
}

/** @typedef {Pick<Session, "id" | "title" | "updatedAt">} Listed */

/**
 * The latest chats whose titles have the words, and then any in which they were said.
 * @param {string} query
 * @returns {Promise<Listed[]>}
 */
async function find(query) {
  /** @type {[{ sessions: Session[] }, { messages: { sessionId: string, sessionTitle: string, at: string }[] }]} */
  const [{ sessions }, { messages }] = await Promise.all([
    get("/sessions", { projectId, recent: true, limit: 200 }),
    get("/sessions/search", { projectId, query, limit: 50 }),
  ]);
  const found = [
    ...sessions.filter(({ title }) => title.toLowerCase().includes(query.toLowerCase())),
    ...messages.map((hit) => ({ id: hit.sessionId, title: hit.sessionTitle, updatedAt: hit.at })),
  ];
  return found.filter(({ id }, place) => found.findIndex((other) => other.id === id) === place);
}

/** @param {Visit} visit */
export function sessionList({ signal, id: current }) {
  /** @param {{ target: HTMLSelectElement }} event */
  const onchange = ({ target }) => {
    if (target.value !== NEW_PROJECT) return choose(target.value);
    target.value = projectId;
    const name = input("", { required: true });
    dialog("New project", field("Name", name), "Create", async () =>
      choose(`${(await send("POST /projects", { name: name.value })).id}`),
    );
  };
  /** @param {string} id */
  const choose = (id) => {
    projectId = id;
    return view.turnTo();
  };
  /** @param {Listed} session */
  const link = ({ id, title, updatedAt }) =>
    h(
      "a",
      { href: at`#/chat/${id}`, "data-key": id, "aria-current": id === current && "page" },
      h("span", "grow clipped", title),
      time(updatedAt),
    );
  const search = searchBox("Search chats", () => view.turnTo());
  search.className = "";
  search.value = left.words;
  /** @type {(pageCount: number) => Promise<{ pages: { sessions: Listed[] }[], hasMore: boolean }>} */
  const sessions = async (pageCount) =>
    search.value.trim()
      ? { pages: [{ sessions: await find(search.value.trim()) }], hasMore: false }
      : getPages("/sessions", { projectId, recent: true, limit: 30 }, pageCount);
  /** @type {View} */
  const view = liveView(signal, {
    load: (pageCount) =>
      Promise.all([projectChoices(), sessions(pageCount), projectId, search.value]),
    draw: ([projects, { pages, hasMore }]) => [
      select([["", "All projects"], ...projects, [NEW_PROJECT, "New project…"]], projectId, {
        "aria-label": "Project",
        onchange,
      }),
      pages[0]?.sessions.length === 0 &&
        h(
          "p",
          "meta aside",
          search.value ? "No chat has those words." : "Your first message starts a session.",
        ),
      pages.map((page) => page.sessions.map(link)),
      hasMore && more(view),
    ],
    page: left.pages,
    when: changeBy(/^(session\.|project\.|agent\.run)/),
  });
  signal.addEventListener("abort", () => {
    left = { pages: view.page(), top: root.scrollTop, words: search.value };
  });
  new MutationObserver((_, observer) => {
    root.scrollTop = left.top;
    observer.disconnect();
  }).observe(view.root, { childList: true });
  const fresh = h("a", { class: "button", href: "#/chat" }, icon("plus"), "New chat");
  const root = h("nav", { class: "sessions", "aria-label": "Sessions" }, fresh, search, view.root);
  return root;
}
