// The chat screen: one session, and the box to write in.

import { at, Failure, get, getPages, send } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { listen, refreshAll } from "../lib/feed.js";
import { checkbox, input, select, textarea } from "../lib/forms.js";
import { icon } from "../lib/icons.js";
import { button, empty, more, problem, settling } from "../lib/parts.js";
import { changeBy, coalesced, liveView } from "../lib/view.js";
import { fileChips, withFiles } from "./files.js";
import { scroller } from "./scroller.js";
import { deleteSession, editSession, projectId, sessionList } from "./sessions.js";
import { summaryCard, transcript } from "./transcript.js";
import { Turn } from "./turn.js";

const TITLE_CHARS = 60;

/**
 * What outlasts a visit, by session. A new chat's id is empty.
 * @typedef {object} Standing
 * @property {string} unsent
 * @property {File[]} files
 * @property {Turn} [turn]
 * @property {unknown} [failure]
 * @property {() => Promise<void>} [update]
 */

/**
 * @type {Map<string, Standing>}
 */
const standings = new Map();

/** @param {string} id */
function standingOf(id) {
  const standing = standings.get(id) ?? {
    unsent: sessionStorage.getItem(`unsent:${id}`) ?? "",
    files: [],
  };
  standings.set(id, standing);
  return standing;
}

addEventListener("pagehide", () => {
  for (const [id, { unsent }] of standings) sessionStorage.setItem(`unsent:${id}`, unsent);
});

/**
 * @param {string} id
 * @param {string} prompt
 */
async function ask(id, prompt) {
  let standing = standingOf(id);
  const { files } = standing;
  const turn = new Turn(prompt, files);
  Object.assign(standing, { unsent: "", files: [], turn, failure: undefined });
  standing.update?.();
  try {
    if (!id) {
      const title = [...prompt.trim().replace(/\s+/g, " ")].slice(0, TITLE_CHARS).join("");
      id = `${(await send("POST /sessions", { title, projectId })).id}`;
      standing.turn = undefined;
      standing = Object.assign(standingOf(id), { turn });
      location.hash = at`#/chat/${id}`;
    }
    await turn.play(id, {
      model: localStorage.model || undefined,
      draft: localStorage.draft === "on",
    });
  } catch (failure) {
    Object.assign(standing, { failure, unsent: standing.unsent || (turn.hasBegun ? "" : prompt) });
    if (!turn.hasBegun) standing.files = files;
  }
  standing.turn = undefined;
  await standing.update?.();
}

/**
 * Takes up the turn that is under way in a session, whichever tab has started it.
 * @param {Visit} visit
 * @param {View} past
 */
function keepUp({ signal, id }, past) {
  const standing = standingOf(id);
  const isSeen = () => !signal.aborted && !document.hidden;
  const rejoin = coalesced(async () => {
    const found = isSeen() && !standing.turn && (await Turn.rejoin(id).catch(() => undefined));
    if (!found) return;
    if (standing.turn || !isSeen()) return found.turn.setSeen(false);
    Object.assign(standing, { turn: found.turn, failure: undefined });
    await past.refresh();
    standing.update?.();
    standing.failure = await found.follow().catch((failure) => failure);
    standing.turn = undefined;
    await standing.update?.();
  });
  const look = () => {
    standing.turn?.setSeen(isSeen());
    rejoin();
  };
  document.addEventListener("visibilitychange", () => past.refresh().then(look), { signal });
  signal.addEventListener("abort", look);
  listen(signal, (news) => {
    if ("event" in news) {
      if (news.event.tool === "agent.run" && news.event.type === "task.started") rejoin();
    } else if (news.connected) {
      if (standing.failure instanceof Failure && standing.failure.status === 0) {
        standing.failure = undefined;
        standing.update?.();
      }
      rejoin();
    }
  });
  look();
}

function draftSwitch() {
  const box = checkbox(localStorage.draft === "on");
  box.addEventListener("change", () => localStorage.setItem("draft", box.checked ? "on" : "off"));
  const title = "The model works freely in a private copy, and you review its changes once";
  return h("label", { class: "bar meta", title }, box, "Draft");
}

/** @param {AbortSignal} signal */
function modelPicker(signal) {
  /** @param {{ target: HTMLSelectElement }} event */
  const onchange = ({ target }) => localStorage.setItem("model", target.value);
  /** @param {Status} status */
  const draw = ({ models, defaultModel }) => {
    const others = [...models.map(({ id }) => id), "auto"].filter((id) => id !== defaultModel);
    if (!others.includes(localStorage.model)) localStorage.removeItem("model");
    if (models.length === 0)
      return h("a", { href: "#/settings/providers" }, "Add a model provider to begin");
    return select([["", defaultModel], ...others], localStorage.model, {
      class: "quiet",
      "aria-label": "Model",
      onchange,
    });
  };
  return liveView(signal, { load: () => get("/status"), draw, when: changeBy(/^config\./) }).root;
}

/**
 * @param {Visit} visit
 * @param {HTMLElement} heading
 * @param {() => void} onWhole Called as it is drawn with no turn left out.
 */
function conversation({ signal, id }, heading, onWhole) {
  const drawn = new Map();
  /** @param {number} pageCount */
  const load = async (pageCount) => {
    /** @type {[{ pages: { session: Session, messages: Entry[], summary?: string, unread: number }[], hasMore: boolean }, Approval[]]} */
    const [{ pages, hasMore }, approvals] = await Promise.all([
      getPages(at`/sessions/${id}/conversation`, {}, pageCount),
      get("/approvals"),
    ]);
    // The turn under way shows itself.
    const before = standingOf(id).turn?.startedAt ?? Infinity;
    const entries = pages
      .flatMap((page) => page.messages)
      .filter((entry) => Date.parse(entry.at) < before);
    const waiting = approvals.filter(({ status }) => status === "pending");
    const { session, summary, unread } = pages[0] ?? {};
    if (unread && !document.hidden)
      send("POST /inbox/read", { sessionId: id }).then(refreshAll, () => {});
    return {
      session,
      summary,
      entries: entries.reverse(),
      hasMore,
      waiting,
      isWhole: before === Infinity,
    };
  };
  /** @type {View} */
  const view = liveView(signal, {
    load,
    draw: ({ session, summary, entries, hasMore, waiting, isWhole }) => {
      if (isWhole) onWhole();
      if (session) {
        const actions = [
          button("Edit", () => editSession(session), "quiet"),
          button("Delete", () => deleteSession(session), "quiet"),
        ];
        redraw(heading, h("h1", "grow clipped", session.title), actions);
      }
      return [
        hasMore && more(view, "Show earlier messages"),
        transcript(id, entries, waiting, (prompt) => standingOf(id).turn || ask(id, prompt), drawn),
        summary && summaryCard(summary),
      ];
    },
    when: (event) => changeBy(/^(session\.|agent\.run|draft\.)/)(event) || event.actor === "cron",
  });
  return view;
}

/**
 * The box to write in, with the files that go with it.
 * @param {Visit} visit
 * @param {Standing} standing
 * @param {() => void} onSend
 */
function composer({ signal, id }, standing, onSend) {
  const chips = h("div", "bar");
  const action = h("div");
  const submit = () => {
    const prompt = box.value.trim()
      ? box.value
      : standing.files.length > 0 && "Respond to the attachment.";
    if (!prompt || standing.turn) return;
    ask(id, prompt);
    onSend();
  };
  /** @param {File[]} files */
  const hold = (files) => {
    standing.files = files;
    show();
  };
  /** @param {FileList | null | undefined} files */
  const attach = (files) => {
    try {
      hold(withFiles(standing.files, [...(files ?? [])]));
    } catch (failure) {
      standing.failure = failure;
      standing.update?.();
    }
  };
  const box = textarea("", {
    rows: 1,
    placeholder: "Ask Odinn",
    "aria-label": "Message",
    autofocus: true,
    oninput: () => Object.assign(standing, { unsent: box.value }),
    onkeydown: (/** @type {KeyboardEvent} */ event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      submit();
    },
    onpaste: (/** @type {ClipboardEvent} */ { clipboardData }) => {
      // Office programs put a picture of the copied text beside it.
      if (!clipboardData?.types.includes("text/plain")) attach(clipboardData?.files);
    },
  });
  const onchange = () => {
    attach(picker.files);
    picker.value = "";
  };
  const picker = input("", { type: "file", multiple: true, hidden: true, onchange });
  const pick = button(icon("plus"), () => picker.click(), "quiet");
  pick.ariaLabel = "Attach files";

  const show = () => {
    const { turn, unsent, files } = standing;
    box.value = unsent;
    redraw(
      chips,
      fileChips(files, (unwanted) => hold(files.filter((file) => file !== unwanted))),
    );
    redraw(
      action,
      turn ? settling(button("Stop", () => turn.stop())) : button("Send", submit, "primary"),
    );
  };
  const controls = h(
    "div",
    "bar",
    pick,
    picker,
    h("div", "grow", modelPicker(signal)),
    draftSwitch(),
    action,
  );
  return { root: h("div", "composer", chips, box, controls), show, attach };
}

/** @type {Page} */
export function chatPage(visit) {
  const { id } = visit;
  const standing = standingOf(id);
  const heading = h("div", "bar grow", h("h1", "grow", id ? "Chat" : "New chat"));
  const past = id ? conversation(visit, heading, () => show()) : undefined;
  const present = h("div", { class: "view", role: "log", "aria-label": "The answer" });
  const thread = scroller(visit.signal, past?.root, present);
  const writing = composer(visit, standing, thread.toEnd);
  const advice =
    "It can read your files, search the web and remember things. Before it changes anything, you see the diff.";

  const show = () => {
    const { turn, failure } = standing;
    redraw(
      present,
      turn?.root ??
        (failure ? problem(failure) : !id && empty("chat", "What shall we work on?", advice)),
    );
    writing.show();
  };
  standing.update = async () => {
    // The stored answer comes before the live one goes, so that nothing flickers.
    if (!standing.turn) await past?.refresh();
    show();
  };
  show();
  if (past) keepUp(visit, past);

  /** @param {DragEvent} event */
  const takeFiles = (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    if (event.type === "drop") writing.attach(event.dataTransfer.files);
  };
  const toggle = button(icon("list"), () => root.classList.toggle("listing"), "quiet narrow");
  toggle.ariaLabel = "Sessions";
  /** @type {HTMLElement} */
  const root = h(
    "div",
    {
      class: "chat",
      onkeydown: (/** @type {KeyboardEvent} */ { key }) =>
        key === "Escape" && standing.turn?.stop(),
      onclick: (/** @type {{ target: Element }} */ { target }) =>
        target.closest("a") && root.classList.remove("listing"),
      ondragover: takeFiles,
      ondrop: takeFiles,
    },
    h("header", "bar", toggle, heading),
    sessionList(visit),
    thread.root,
    writing.root,
  );
  return root;
}
