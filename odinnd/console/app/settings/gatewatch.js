import { get, send } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { listen } from "../lib/feed.js";
import { pretty } from "../lib/format.js";
import { field, form, parseObject, select, textarea } from "../lib/forms.js";
import { badge, code, disclosure, meta } from "../lib/parts.js";
import { liveView } from "../lib/view.js";

/** @param {Decision} decision */
function verdict(decision) {
  const { allowed, reason, refusal, modelAsks, approval, declaredCapabilities, safety } = decision;
  const runs = allowed && !refusal;
  const standing =
    runs && approval.required
      ? badge("needs approval", "warn")
      : badge(runs ? "allowed" : "denied");
  return h(
    "div",
    "card padded stack",
    h("p", {}, standing, " ", (allowed && refusal) || reason),
    runs && modelAsks && h("p", {}, badge("a model asks", "warn"), " ", modelAsks),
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
  const { root } = liveView(signal, { load, draw, when: () => false });
  // A verdict is about one call under one policy.
  root.addEventListener("input", () => redraw(answer));
  listen(
    signal,
    (news) => "event" in news && news.event.type === "config.changed" && redraw(answer),
  );
  return [root, answer];
}
