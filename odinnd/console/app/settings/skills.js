// The instructions that a model can load when it needs them.

import { at, get, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dialog } from "../lib/forms.js";
import { badge, button, empty, folded, list, row } from "../lib/parts.js";
import { changeBy, liveView } from "../lib/view.js";

/** @param {Skill} skill */
function skillRow({ name, description, enabled }) {
  const remove = () =>
    dialog("Remove this skill?", h("p", {}, name), "Remove", () =>
      send(at`DELETE /skills/${name}`),
    );
  const toggle = () => send(at`POST /skills/${name}/${enabled ? "disable" : "enable"}`);
  return row(
    name,
    [
      h("p", "title", name, " ", badge(enabled ? "active" : "off")),
      h("div", "meta", folded(name, description)),
    ],
    button(enabled ? "Disable" : "Enable", toggle),
    button("Remove", remove, "quiet"),
  );
}

/** @param {{ skills: Skill[] }} listed */
const draw = ({ skills }) =>
  skills.length > 0
    ? list(skills.map(skillRow))
    : empty("settings", "No skill yet", "Add a folder that has a SKILL.md with `odinn skill add`.");

/** @type {Page} */
export const skillsPage = ({ signal }) =>
  liveView(signal, { load: () => get("/skills"), draw, when: changeBy(/^skill\./) }).root;
