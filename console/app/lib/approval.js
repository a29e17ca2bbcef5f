import { at, send } from "./api.js";
import { h } from "./dom.js";
import { inOrder, pretty, time } from "./format.js";
import { button, code, diff, disclosure, meta } from "./parts.js";

/**
 * Exactly what would run, and the answers to it.
 * @param {Approval} approval
 */
export function approvalCard({ id, summary, warning, input, workspace, expiresAt, grantable, tool }) {
  const { diff: change, ...fields } = input;
  /** @param {string} [grantFor] */
  const approve = (grantFor) => send(at`POST /approvals/${id}/approve`, { grantFor });
  const forAWhile = button("Allow for an hour", () => approve("1h"));
  forAWhile.title = `Approves this, and lets ${tool} run unasked in this folder for an hour`;
  return h(
    "article",
    { class: "card approval", "data-key": id },
    h("p", "sentence", h("strong", {}, inOrder(summary))),
    meta(h("code", {}, tool), workspace, ["Expires ", time(expiresAt)]),
    warning && h("p", "notice warn", warning),
    typeof change === "string"
      ? [diff(change), disclosure(`${id} input`, "Input", code(pretty(fields)))]
      : code(pretty(fields)),
    h(
      "div",
      "actions",
      button("Approve", approve, "primary"),
      grantable && forAWhile,
      button("Deny", () => send(at`POST /approvals/${id}/deny`)),
    ),
  );
}
