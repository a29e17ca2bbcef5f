// A session's messages, with the calls between them.

import { at, Failure, send } from "../lib/api.js";
import { questions } from "../lib/approval.js";
import { h } from "../lib/dom.js";
import { isObject, pretty, time } from "../lib/format.js";
import { dialog } from "../lib/forms.js";
import { markdown } from "../lib/markdown.js";
import { badge, button, code, diff, disclosure, meta, problem } from "../lib/parts.js";

/** @param {string} text */
export const userMessage = (text) => h("p", "said", text);

/** @param {string} summary */
export const summaryCard = (summary) =>
  h(
    "div",
    "card call",
    disclosure("summary", "The model has this summary of the earlier messages", markdown(summary)),
  );

/**
 * @param {string} key
 * @param {ToolStep} step
 * @param {string} status
 */
export function toolCall(key, { tool, input, result }, status) {
  const { path, from, query, url, command, text } = isObject(input) ? input : {};
  const subject = h(
    "span",
    "grow clipped",
    `${path ?? from ?? query ?? url ?? command ?? text ?? ""}`,
  );
  const outcome = result !== null && [
    h("p", "meta", "Result"),
    code(typeof result === "string" ? result : pretty(result)),
  ];
  const summary = [h("code", {}, tool), subject, badge(status)];
  return h(
    "div",
    "card call",
    disclosure(key, summary, h("p", "meta", "Input"), code(pretty(input)), outcome),
  );
}

/**
 * @param {string} sessionId
 * @param {string} runId
 * @param {(string | undefined)[]} folders Those that the run has changed. The workspace has no name.
 */
async function undo(sessionId, runId, folders) {
  /** @type {(folder?: string, terms?: JsonObject) => Promise<Undone>} */
  const restore = async (folder, terms) => {
    /** @type {{ output: Undone }} */
    const { output } = await send("POST /run", {
      tool: "restore.undo",
      input: { runId, folder, ...terms },
    });
    const [conflict] = output.conflicts;
    if (conflict)
      throw new Failure(
        `Nothing was undone. ${conflict.path}: ${conflict.message}`,
        "Later work is never overwritten.",
      );
    return output;
  };
  const previews = await Promise.all(folders.map((folder) => restore(folder)));
  dialog(
    "Undo these changes?",
    diff(previews.map((preview) => preview.diff).join("")),
    "Undo",
    async () => {
      const coveredPaths = [];
      for (const [index, { manifestDigest }] of previews.entries()) {
        coveredPaths.push(
          ...(await restore(folders[index], { apply: true, manifestDigest })).coveredPaths,
        );
      }
      // The model must know too.
      await send(at`POST /sessions/${sessionId}/messages`, {
        content: `(I undid your changes to ${coveredPaths.join(", ")}.)`,
        externalId: `undo:${runId}`,
      });
    },
  );
}

/** @param {Entry} question */
const givenMemories = ({ id, memories }) =>
  memories &&
  h(
    "div",
    "card call",
    disclosure(
      `${id} memories`,
      `The model was given ${memories.length === 1 ? "a memory" : `${memories.length} memories`}`,
      memories.map((memory) =>
        h("p", {}, h("a", { href: at`#/memory/one/${memory.id}` }, memory.summary)),
      ),
    ),
  );

/** @param {ToolStep} step */
function statusOf({ result }) {
  if (!isObject(result)) return result === null ? "unfinished" : "completed";
  if (isObject(result.error) && result.error.code === "APPROVAL_DENIED") return "denied";
  return result.ok === false || result.status === "conflict" ? "failed" : "completed";
}

/** @param {Entry["steps"]} steps */
function changedFolders(steps) {
  const results = steps.map((step) => ("tool" in step && isObject(step.result) ? step.result : {}));
  const changes = results.filter((result) => "checkpointId" in result);
  return [...new Set(changes.map(({ folder }) => (folder ? `${folder}` : undefined)))];
}

/**
 * How a turn has ended, if not with a whole answer.
 * @param {Entry} question
 * @param {(() => unknown) | undefined} retry For the latest turn.
 */
function endingOf({ id, ending }, retry) {
  if (!ending) return undefined;
  if (ending.kind === "silent") return h("p", "meta aside", "There was nothing to tell.");
  const mark =
    ending.kind === "failed"
      ? Object.assign(problem(new Failure(ending.cause, ending.nextAction)), {
          role: retry ? "alert" : null,
        })
      : h(
          "p",
          "notice warn sentence",
          `${ending.kind === "cut" ? "Cut short" : "Stopped"}: ${ending.cause}.`,
        );
  return [mark, retry && h("div", { "data-key": `${id} retry` }, button("Retry", retry))];
}

/**
 * @param {string} sessionId
 * @param {Entry[]} entries Oldest first.
 * @param {Approval[]} approvals
 * @param {(prompt: string) => unknown} ask
 * @param {Map<string, HTMLElement>} drawn A message never changes, so it is drawn once.
 */
export function transcript(sessionId, entries, approvals, ask, drawn) {
  /** @type {(id: string, draw: () => HTMLElement) => Child} */
  const once = (id, draw) => drawn.get(id) ?? drawn.set(id, draw()).get(id);
  const undone = new Set(entries.map((entry) => entry.externalId));
  const latest = entries.findLast((entry) => entry.runId);
  /** @param {Entry | undefined} entry */
  const isAnswer = (entry) => entry?.role === "assistant" && Boolean(entry.model);
  /** @param {Entry | undefined} question */
  const ending = (question) =>
    question && endingOf(question, question === latest ? () => ask(question.content) : undefined);
  /** @type {(key: string, runId: string, folders: (string | undefined)[]) => Child} */
  const undoing = (key, runId, folders) =>
    undone.has(`undo:${runId}`)
      ? h("p", "meta aside", "The changes were undone.")
      : h(
          "div",
          { "data-key": key },
          button("Undo these changes", () => undo(sessionId, runId, folders)),
        );
  /** @param {Entry | undefined} asked */
  const waitingFor = (asked) =>
    questions(
      approvals.filter(({ parentRunId }) => asked?.runId && parentRunId === asked.runId),
      { isInChat: true },
    );
  return entries.map((entry, place) => {
    const { id, role, content, steps, runId, externalId, model, at: when } = entry;
    if (externalId?.startsWith("undo:")) return undefined;
    if (externalId?.startsWith("discarded:"))
      return h("p", "meta aside", "The draft was discarded.");
    if (externalId?.startsWith("applied:")) {
      return [
        h("p", "meta aside", "The draft was applied."),
        undoing(id, externalId.slice("applied:".length), [undefined]),
      ];
    }
    if (role !== "user") {
      const asked = isAnswer(entry) && entries[place - 1]?.runId;
      const run = asked && h("a", { href: at`#/activity/run/${asked}` }, "Its run");
      const answer = once(id, () =>
        h("div", {}, markdown(content), meta(model ?? role, time(when), run)),
      );
      const question = isAnswer(entry) ? entries[place - 1] : undefined;
      return [answer, ending(question), waitingFor(question)];
    }
    const folders = changedFolders(steps);

    return [
      once(id, () => userMessage(content)),
      givenMemories(entry),
      steps.map((step, index) => {
        if ("heard" in step) return userMessage(step.heard);
        return "text" in step
          ? markdown(step.text)
          : toolCall(`${id} ${index}`, step, statusOf(step));
      }),
      !isAnswer(entries[place + 1]) && waitingFor(entry),
      runId && folders.length > 0 && undoing(id, runId, folders),
      !isAnswer(entries[place + 1]) && ending(entry),
    ];
  });
}
