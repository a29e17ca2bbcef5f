import { at, Failure, send } from "./api.js";
import { h } from "./dom.js";
import { draftParts, reviewIn } from "./draft.js";
import { time } from "./format.js";
import { dialog, field, textarea } from "./forms.js";
import { button, code, diff, meta, settling } from "./parts.js";

/**
 * The schedule or the chat that some work goes back to, and what was asked there.
 * @param {RunOrigin} origin
 */
export const originLine = ({ schedule, session, request }) =>
  (schedule || session) &&
  meta(
    schedule && ["From the schedule ", h("a", { href: "#/schedules" }, schedule.name)],
    session && ["In the chat ", h("a", { href: at`#/chat/${session.id}` }, session.name)],
    request && `Asked: “${request}”`,
  );

/**
 * @param {string} id
 * @param {string} [grantFor]
 */
async function approve(id, grantFor) {
  /** @type {{ output: { conflicts?: { message: string }[] } }} */
  const { output } = await send(at`POST /approvals/${id}/approve`, { grantFor });
  const conflict = output.conflicts?.[0];
  if (conflict)
    throw new Failure(`Nothing was written: ${conflict.message}`, "Ask for the change again.");
}

/** @type {(id: string, reason?: string) => Promise<unknown>} */
const deny = (id, reason) => send(at`POST /approvals/${id}/deny`, { reason });

/**
 * A card for each approval. Those of one reply stand together, above answers to them all.
 * @param {Approval[]} approvals
 * @param {{ isInChat?: boolean }} [place]
 */
export function questions(approvals, place) {
  /** @param {Approval} approval */
  const questionOf = ({ id, together }) => together?.[0] ?? id;
  return [...new Set(approvals.map(questionOf))].flatMap((key) => {
    const open = approvals.filter((approval) => questionOf(approval) === key);
    const cards = open.map((approval) => approvalCard(approval, place));
    if (open.length === 1) return cards;
    /** @type {(verb: string, act: (id: string) => Promise<unknown>, style?: string) => Child} */
    const all = (verb, act, style) => {
      const answerEach = async () => {
        for (const { id } of open) await act(id);
      };
      return settling(button(`${verb} all ${open.length}`, answerEach, style));
    };
    return h(
      "div",
      {
        class: "stack question",
        role: "group",
        "aria-label": "One question",
        "data-key": open.map(({ id }) => id).join(),
      },
      cards,
      h("div", "actions", all("Approve", approve, "primary"), all("Deny", deny)),
    );
  });
}

/**
 * Exactly what would run, and the answers to it.
 * @param {Approval} approval
 * @param {{ isInChat?: boolean }} [place] In its own chat, it need not say where it comes from.
 */
function approvalCard(approval, { isInChat = false } = {}) {
  const { id, shown, expiresAt, grantable, grantPath, tool, origin } = approval;
  const review = reviewIn(approval);
  const disable = () => {
    for (const one of card.querySelectorAll("button")) one.disabled = true;
  };
  const explain = () => {
    const reason = textarea("", { required: true, maxlength: 4000 });
    const asking = field("Your reason", reason, "The model gets it, and may try another way");
    dialog("Deny, with a reason", asking, "Send the denial", () =>
      deny(id, reason.value).then(disable),
    );
  };
  /** @type {(label: string, act: () => Promise<unknown>, style?: string) => HTMLElement} */
  const answer = (label, act, style) =>
    settling(
      button(
        label,
        async () => {
          await act();
          disable();
        },
        style,
      ),
    );
  const reach = grantPath ? `${shown.workspace}/${grantPath}` : `all of ${shown.workspace}`;
  /** @type {HTMLElement} */
  const card = h(
    "article",
    { class: "card approval", "data-key": id },
    h("p", "sentence", h("strong", {}, shown.summary)),
    meta(h("code", {}, tool), shown.workspace, ["Expires ", time(expiresAt)]),
    !isInChat && originLine(origin),
    h(
      "ul",
      "grounds",
      shown.grounds.map((line) => h("li", {}, line)),
    ),
    shown.warning && h("p", "notice warn", shown.warning),
    review
      ? draftParts(review, disable)
      : [
          shown.account && code(shown.account),
          code(shown.arguments),
          shown.diff && diff(shown.diff),
          h(
            "div",
            "actions",
            answer("Approve", () => approve(id), "primary"),
            grantable && answer("Allow for an hour", () => approve(id, "1h")),
            answer("Deny", () => deny(id)),
            approval.parentRunId && settling(button("Say why not", explain, "quiet")),
          ),
        ],
    grantable &&
      h(
        "p",
        "hint",
        `“Allow for an hour” also lets ${tool} run unasked in ${reach}, from any chat or schedule.`,
      ),
  );
  return card;
}
