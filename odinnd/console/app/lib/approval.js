import { at, Failure, send } from "./api.js";
import { h } from "./dom.js";
import { time } from "./format.js";
import { button, code, diff, meta, settling } from "./parts.js";

/**
 * Exactly what would run, and the answers to it.
 * @param {Approval} approval
 */
export function approvalCard({ id, shown, expiresAt, grantable, tool }) {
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
          for (const one of card.querySelectorAll("button")) one.disabled = true;
        },
        style,
      ),
    );
  const forAWhile = answer("Allow for an hour", () => approve("1h"));
  forAWhile.title = `Approves this, and lets ${tool} run unasked in this folder for an hour`;
  /** @type {HTMLElement} */
  const card = h(
    "article",
    { class: "card approval", "data-key": id },
    h("p", "sentence", h("strong", {}, shown.summary)),
    meta(h("code", {}, tool), shown.workspace, ["Expires ", time(expiresAt)]),
    shown.warning && h("p", "notice warn", shown.warning),
    code(shown.arguments),
    shown.diff && diff(shown.diff),
    h(
      "div",
      "actions",
      answer("Approve", approve, "primary"),
      grantable && forAWhile,
      answer("Deny", () => send(at`POST /approvals/${id}/deny`)),
    ),
  );
  return card;
}
