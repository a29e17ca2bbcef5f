// What tools may do at all, and which of their calls need no approval.

import { at, get, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { refreshAll } from "../lib/feed.js";
import { isObject, time } from "../lib/format.js";
import { dialog, field, input, select } from "../lib/forms.js";
import { button, list, meta, row, section, toast } from "../lib/parts.js";
import { changeBy, liveView } from "../lib/view.js";
import { foldersSection } from "./folders.js";
import { loadSettings, saveValue, valueAt } from "./save.js";

const DAY_MS = 86_400_000;

/** @param {string[]} tools */
function addGrant(tools) {
  const tool = select(tools, "workspace.patch");
  const path = input();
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
    send("POST /grants", {
      tool: tool.value,
      path: path.value || undefined,
      expiresIn: length.value,
    }),
  );
}

/** @param {Grant} grant */
const grantRow = ({ id, tool, workspace, path, expiresAt }) =>
  row(
    id,
    [
      h("code", {}, tool),
      meta(path ? `${workspace}/${path}` : workspace, ["Until ", time(expiresAt)]),
    ],
    button("Revoke", () => send(at`DELETE /grants/${id}`), "quiet"),
  );

/**
 * Works from the file as it is now, which may have been edited by hand. Off takes single tools' grants away too.
 * @param {string} id
 * @param {boolean} isOn
 */
async function switchCapability(id, isOn) {
  const [{ allowedCapabilities }, saved] = await loadSettings();
  const { policy } = saved.config;
  const written = valueAt(policy, ["allowedCapabilities"]);
  const others = (Array.isArray(written) ? written : allowedCapabilities).filter(
    (other) => other !== id,
  );
  const scoped = scopedGrants(saved);
  const kept = scoped.filter((grant) => isOn || grant.capability !== id);
  await saveValue(saved, ["policy"], {
    ...(isObject(policy) && policy),
    allowedCapabilities: isOn ? [...others, id] : others,
    ...(kept.length < scoped.length && { scopedCapabilities: kept }),
  });
}

/** @param {SavedConfig} saved */
function scopedGrants({ config }) {
  const grants = valueAt(config, ["policy", "scopedCapabilities"]);
  return Array.isArray(grants) ? grants.filter(isObject) : [];
}

/**
 * @param {Status} status
 * @param {SavedConfig} saved
 */
function capabilityRows({ capabilityRegistry, allowedCapabilities, toolDetails }, saved) {
  const used = capabilityRegistry.filter(
    ({ id }) =>
      allowedCapabilities.includes(id) ||
      toolDetails.some((tool) => tool.capabilities.includes(id)),
  );
  return used.map(({ id, description }) => {
    const isOn = allowedCapabilities.includes(id);
    /** @param {boolean} wanted */
    const turn = (wanted) => switchCapability(id, wanted).catch(toast).finally(refreshAll);
    // It shows what is in force until the daemon says that this has changed.
    const onchange = () => {
      box.checked = isOn;
      turn(!isOn);
    };
    const box = h("input", {
      type: "checkbox",
      role: "switch",
      checked: isOn,
      "aria-label": id,
      onchange,
    });
    const holders = isOn ? [] : scopedGrants(saved).filter((grant) => grant.capability === id);
    const still =
      holders.length > 0 && `Still granted to ${holders.map(({ tool }) => tool).join(", ")}`;
    const revoke = still && button("Revoke for all", () => turn(false), "quiet");
    return row(id, [h("code", {}, id), meta(description, still)], revoke, box);
  });
}

/** @param {[[Status, SavedConfig], Grant[], { folders: Folders }]} replies */
function draw([[status, saved], grants, { folders }]) {
  const none = row(
    "none",
    h(
      "p",
      "meta",
      "A model asks before each change. Add a grant to let one tool run unasked for a while.",
    ),
  );
  return [
    section(
      "Grants",
      list(grants.length > 0 ? grants.map(grantRow) : none),
      button("New grant", () => addGrant(status.tools)),
    ),
    foldersSection(folders),
    section("Capabilities", h("div", "switches", list(capabilityRows(status, saved)))),
  ];
}

/** @type {Page} */
export function accessPage({ signal }) {
  let expiry = 0;
  // A grant ends without an event.
  const loadGrants = async () => {
    /** @type {Grant[]} */
    const grants = await get("/grants");
    const ends = grants.map(({ expiresAt }) => Date.parse(expiresAt) - Date.now());
    clearTimeout(expiry);
    if (ends.length > 0)
      expiry = setTimeout(view.refresh, Math.max(Math.min(...ends, DAY_MS), 1000));
    return grants;
  };
  /** @type {View} */
  const view = liveView(signal, {
    load: () => Promise.all([loadSettings(), loadGrants(), get("/folders")]),
    draw,
    when: changeBy(/^(config|grant)\./),
  });
  return view.root;
}
