// What tools may do at all, and which of their calls need no approval.

import { at, get, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { time } from "../lib/format.js";
import { dialog, field, input, select } from "../lib/forms.js";
import { button, list, meta, row, section, toast } from "../lib/parts.js";
import { changeBy, liveView } from "../lib/view.js";
import { loadSettings, saveValue, valueAt } from "./save.js";

const ALLOWED = ["policy", "allowedCapabilities"];

/** @param {string[]} tools */
function addGrant(tools) {
  const [tool, path] = [select(tools, "workspace.patch"), input()];
  const length = select([
    ["1h", "An hour"],
    ["8h", "8 hours"],
    ["1d", "A day"],
    ["7d", "A week"],
  ]);
  const fields = [
    field("Tool", tool),
    field("Folder", path, "Empty for the whole workspace"),
    field("Lasts", length),
  ];
  dialog("New grant", fields, "Grant", () =>
    send("POST /grants", { tool: tool.value, path: path.value || undefined, expiresIn: length.value }),
  );
}

/** @param {Grant} grant */
const grantRow = ({ id, tool, workspace, path, expiresAt }) =>
  row(
    id,
    [h("code", {}, tool), meta(path ? `${workspace}/${path}` : workspace, ["Until ", time(expiresAt)])],
    button("Revoke", () => send(at`DELETE /grants/${id}`), "quiet"),
  );

/**
 * @param {Status} status
 * @param {SavedConfig} saved
 */
function capabilityRows({ capabilityRegistry, allowedCapabilities, toolDetails }, saved) {
  const written = valueAt(saved.config, ALLOWED);
  const before = Array.isArray(written) ? written : allowedCapabilities;
  const used = capabilityRegistry.filter(
    ({ id }) =>
      allowedCapabilities.includes(id) || toolDetails.some((tool) => tool.capabilities.includes(id)),
  );
  return used.map(({ id, description }) => {
    const onchange = () => {
      const others = before.filter((other) => other !== id);
      saveValue(saved, ALLOWED, box.checked ? [...others, id] : others).catch((error) => {
        box.checked = !box.checked;
        toast(error);
      });
    };
    const box = h("input", {
      type: "checkbox",
      role: "switch",
      checked: allowedCapabilities.includes(id),
      "aria-label": id,
      onchange,
    });
    return row(id, [h("code", {}, id), meta(description)], box);
  });
}

/** @param {[[Status, SavedConfig], Grant[]]} replies */
function draw([[status, saved], grants]) {
  const none = row(
    "none",
    h("p", "meta", "A model asks before each change. Add a grant to let one tool run unasked for a while."),
  );
  return [
    section(
      "Grants",
      list(grants.length > 0 ? grants.map(grantRow) : none),
      button("New grant", () => addGrant(status.tools)),
    ),
    section("Capabilities", h("div", "switches", list(capabilityRows(status, saved)))),
  ];
}

/** @type {Page} */
export const accessPage = ({ signal }) =>
  liveView(signal, {
    load: () => Promise.all([loadSettings(), get("/grants")]),
    draw,
    when: changeBy(/^(config|grant)\./),
  }).root;
