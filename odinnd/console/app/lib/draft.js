// A draft file by file, and the answers to it.

import { at, get, request, send } from "./api.js";
import { h } from "./dom.js";
import { checkbox, dialog, field, textarea } from "./forms.js";
import { button, code, diff, disclosure, settling, toast } from "./parts.js";

/** With more files, each starts closed. */
const FEW_FILES = 5;

/**
 * The paths that the owner has unticked, by their draft's digest. They outlast a redrawing.
 * @type {Map<string, Set<string>>}
 */
const unticked = new Map();

/**
 * All that is in a question about a draft. Only Odinn's own lines of a diff start with `#`.
 * @param {Approval} approval
 * @returns {DraftReview | undefined}
 */
export function reviewIn({ input, shown, effect: { draft } }) {
  const { draftId, paths, commitMessage } = input;
  const diffs = (shown.diff ?? "").split(/^(?=# .*: )/m);
  if (!draft || commitMessage || !Array.isArray(paths) || paths.length !== diffs.length) return;
  const files = diffs.map((diff, index) => ({ path: `${paths[index]}`, diff }));
  return { ...draft, id: `${draftId}`, account: shown.account ?? "", files };
}

/**
 * @param {DraftReview} review
 * @param {string} prompt
 */
async function sendBack({ id, sessionId }, prompt) {
  const input = { draftId: id, prompt };
  if (!sessionId) {
    await send("POST /jobs", { tool: "agent.run", input });
    return toast("The model is at work. The draft comes back to the inbox.");
  }
  // The turn is the daemon's, and the chat takes it up.
  await (await request(at`POST /sessions/${sessionId}/turn`, input)).body?.cancel();
  location.hash = at`#/chat/${sessionId}`;
}

/**
 * @param {DraftReview} review
 * @param {() => void} onAnswered
 */
export function draftParts(review, onAnswered) {
  const { id, digest, account, files, canCommit } = review;
  const left = unticked.get(digest) ?? new Set();
  unticked.set(digest, left);

  /** @param {DraftReview["files"][number]} file */
  const fileRow = ({ path, diff: text }) => {
    const [heading = "", ...lines] = text.split("\n");
    const box = Object.assign(checkbox(!left.has(path)), { ariaLabel: `Apply ${path}` });
    box.addEventListener("change", () => (box.checked ? left.delete(path) : left.add(path)));
    const hunks = lines.slice(lines[0]?.startsWith("--- ") ? 2 : 0).join("\n");
    const title = h("span", "grow sentence", heading.slice(2));
    const details = disclosure(`${id} ${path}`, title, hunks && diff(hunks));
    details.open = files.length <= FEW_FILES;
    return h("div", "draft-file", box, details);
  };

  /** @param {string} [commitMessage] */
  const apply = async (commitMessage) => {
    const paths = files.map(({ path }) => path).filter((path) => !left.has(path));
    await send(at`POST /drafts/${id}/apply`, { paths, digest, commitMessage });
    toast(left.size > 0 ? "Applied. The rest stays in the draft." : "Applied.");
    onAnswered();
  };
  /** @type {(title: string, label: string, verb: string, act: (text: string) => Promise<unknown>) => void} */
  const askFor = (title, label, verb, act) => {
    const box = textarea("", { required: true });
    dialog(title, field(label, box), verb, () => act(box.value));
  };
  const commit = () => askFor("Apply and commit", "Commit message", "Commit", apply);
  const revise = () =>
    askFor("Send the draft back", "What should change?", "Send", (comment) =>
      sendBack(review, comment).then(onAnswered),
    );
  const discard = () =>
    dialog("Discard this draft?", h("p", {}, "Its changes are gone for good."), "Delete", () =>
      send(at`DELETE /drafts/${id}`).then(onAnswered),
    );

  const answers = [
    button("Apply", () => apply(), "primary"),
    canCommit && button("Apply and commit", commit),
    button("Send back", revise),
    button("Discard", discard),
  ];
  return [
    account && code(account),
    files.map(fileRow),
    h(
      "div",
      "actions",
      answers.map((answer) => answer && settling(answer)),
    ),
  ];
}

/**
 * For one that no question waits about.
 * @param {string} id
 */
export async function openDraft(id) {
  /** @type {DraftReview} */
  const review = await get(at`/drafts/${id}`);
  /** @type {HTMLElement} */
  const content = h(
    "div",
    "stack",
    draftParts(review, () => content.closest("dialog")?.close()),
  );
  dialog("Review the draft", content);
}
