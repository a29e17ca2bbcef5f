// What has been waiting for the operator.

import { load, total } from "./inbox-count.js";
import { at, send } from "./lib/api.js";
import { originLine, questions } from "./lib/approval.js";
import { h } from "./lib/dom.js";
import { openDraft } from "./lib/draft.js";
import { refreshAll } from "./lib/feed.js";
import { time } from "./lib/format.js";
import { markdown } from "./lib/markdown.js";
import { badge, button, empty, list, meta, row, section, sentence } from "./lib/parts.js";
import { isNews, liveView } from "./lib/view.js";

/** @param {string} id */
const dismissing = (id) =>
  button("Dismiss", () => send("POST /inbox/read", { id }).then(refreshAll), "quiet");

/** @param {Inbox["answers"][number]} answer */
const answerCard = ({ id, at: when, sessionId, sessionTitle, content, late }) =>
  h(
    "article",
    { class: "card padded", "data-key": id },
    h(
      "div",
      "bar",
      h("a", { class: "grow title", href: at`#/chat/${sessionId}` }, sessionTitle),
      late && badge("late", "warn"),
      meta(time(when)),
      dismissing(id),
    ),
    markdown(content),
  );

/** @param {Inbox["review"][number]} work */
function reviewRow({ id, tool, message, origin }) {
  /** @param {string} outcome */
  const resolve = (outcome) => () => send(at`POST /jobs/${id}/resolve`, { outcome });
  return row(
    id,
    [
      h("a", { class: "title", href: at`#/activity/run/${id}` }, tool),
      originLine(origin),
      sentence(message, "meta"),
    ],
    button("It took effect", resolve("completed")),
    button("It did not", resolve("failed")),
  );
}

/** @param {Inbox["drafts"][number]} draft */
const draftRow = ({ id, request, workspace, paths, updatedAt }) =>
  row(
    id,
    [h("p", "title clipped", request), meta(`${paths} changed`, workspace, time(updatedAt))],
    button("Review", () => openDraft(id)),
  );

/** @param {Inbox["unfinished"][number]} job */
const unfinishedRow = ({ id, tool, message }) =>
  row(
    id,
    [h("a", { class: "title", href: at`#/activity/run/${id}` }, tool), sentence(message, "meta")],
    dismissing(id),
  );

/** @param {Inbox["failingSchedules"][number]} schedule */
const failingRow = ({ id, name, enabled, lastError }) =>
  row(id, [
    h("a", { class: "title", href: "#/schedules" }, name),
    meta(!enabled && "Paused", lastError),
  ]);

/** @param {Inbox["failingTargets"][number]} target */
const targetRow = ({ name, waiting, lastError }) =>
  row(name, [
    h("a", { class: "title", href: "#/settings/notices" }, name),
    meta(`${waiting} to send`, lastError),
  ]);

/** @param {Inbox["signIns"][number]} signIn */
const signInRow = ({ server, expired }) =>
  row(server, [
    h("a", { class: "title", href: "#/settings/servers" }, server),
    meta(expired ? "Its sign-in has expired" : "It wants you to sign in"),
  ]);

/** @param {Suggestion} suggestion */
const suggestionRow = ({ id, text, replacesText, sessionId }) =>
  row(
    id,
    [
      h("p", "verbatim", text),
      meta(
        replacesText && `In place of “${replacesText}”`,
        h("a", { href: at`#/chat/${sessionId}` }, "From this chat"),
      ),
    ],
    button("Remember", () => send(at`POST /suggestions/${id}/accept`)),
    button("Pin", () => send(at`POST /suggestions/${id}/accept`, { pinned: true })),
    button("Dismiss", () => send(at`DELETE /suggestions/${id}`), "quiet"),
  );

/** @param {Inbox} inbox */
function draw(inbox) {
  const { approvals, answers, review, unfinished, failingSchedules, failingTargets } = inbox;
  if (total(inbox) === 0) {
    const advice =
      "Approvals, reminders, scheduled answers and work that needs a second look arrive here.";
    return empty(
      "check",
      "Nothing waits for you",
      advice,
      h("a", { class: "button", href: "#/schedules" }, "Schedule a prompt"),
    );
  }
  const markRead = button("Mark as read", () => send("POST /inbox/read").then(refreshAll));
  return [
    approvals.length > 0 &&
      section("Waiting for approval", h("div", "stack", questions(approvals))),
    inbox.drafts.length > 0 && section("Drafts", list(inbox.drafts.map(draftRow))),
    review.length > 0 && section("Needs review", list(review.map(reviewRow))),
    unfinished.length > 0 &&
      section(
        "Stopped half way",
        list(unfinished.map(unfinishedRow)),
        answers.length === 0 && markRead,
      ),
    failingSchedules.length > 0 &&
      section("Failing schedules", list(failingSchedules.map(failingRow))),
    failingTargets.length > 0 &&
      section("Notices that cannot be sent", list(failingTargets.map(targetRow))),
    inbox.signIns.length > 0 && section("MCP servers", list(inbox.signIns.map(signInRow))),
    inbox.suggestions.length > 0 &&
      section("Worth remembering?", list(inbox.suggestions.map(suggestionRow))),
    answers.length > 0 && section("Answers", h("div", "stack", answers.map(answerCard)), markRead),
  ];
}

/** @type {Page} */
export const inboxPage = ({ signal }) => liveView(signal, { load, draw, when: isNews }).root;
