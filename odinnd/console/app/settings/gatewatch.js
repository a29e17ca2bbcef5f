import { get, send } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { pretty } from "../lib/format.js";
import { field, form, parseObject, select, textarea } from "../lib/forms.js";
import { badge, code, disclosure, meta } from "../lib/parts.js";
import { liveView } from "../lib/view.js";

/** @param {Decision} decision */
function verdict(decision) {
  const { allowed, reason, approval, declaredCapabilities, safety } = decision;
  const standing =
    allowed && approval.required
      ? badge("needs approval", "warn")
      : badge(allowed ? "allowed" : "denied");
  return h(
    "div",
    "card padded stack",
    h("p", {}, standing, " ", reason),
    meta(`Needs ${declaredCapabilities.join(", ")}`, safety.reversibility),
    disclosure("decision", "The whole decision", code(pretty(decision))),
  );
}

/** @type {Page} */
export function gatewatchPage({ signal }) {
  const toolInput = textarea('{ "path": "README.md" }', { class: "mono" });
  const answer = h("div", { class: "pager", role: "status" });
  /** @param {string[]} tools */
  const draw = (tools) => {
    const tool = select(tools, "workspace.read");
    const fields = [
      h("p", "meta", "See what policy would decide about a call. Nothing runs."),
      field("Tool", tool),
      field("Input, as JSON", toolInput),
    ];
    return form(fields, h("button", "button primary", "Preview"), async () => {
      redraw(
        answer,
        verdict(
          await send("POST /gatewatch/preview", {
            toolName: tool.value,
            input: parseObject("The input", toolInput.value),
          }),
        ),
      );
    });
  };
  const load = () => get("/status").then((/** @type {Status} */ { tools }) => tools);
  return [liveView(signal, { load, draw, when: () => false }).root, answer];
}
