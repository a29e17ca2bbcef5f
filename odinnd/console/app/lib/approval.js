import { at, Failure, send } from "./api.js";
import { h } from "./dom.js";
import { draftParts, reviewIn } from "./draft.js";
import { time } from "./format.js";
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
 * Exactly what would run, and the answers to it.
 * @param {Approval} approval
 * @param {{ isInChat?: boolean }} [place] In its own chat, it need not say where it comes from.
 */
export function approvalCard(approval, { isInChat = false } = {}) {
  const { id, shown, expiresAt, grantable, grantPath, tool, origin } = approval;
  const review = reviewIn(approval);
  const disable = () => {
    for (const one of card.querySelectorAll("button")) one.disabled = true;
  };
  /** @param {string} [grantFor] */
  const approve = async (grantFor) => {
    /** @type {{ output: { conflicts?: { message: string }[] } }} */
    const { output } = await send(at`POST /approvals/${id}/approve`, { grantFor });
    const conflict = output.conflicts?.[0];
    if (conflict)
      throw new Failure(`Nothing was written: ${conflict.message}`, "Ask for the change again.");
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
            answer("Approve", approve, "primary"),
            grantable && answer("Allow for an hour", () => approve("1h")),
            answer("Deny", () => send(at`POST /approvals/${id}/deny`)),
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
