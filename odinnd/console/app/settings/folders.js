// The folders beside the workspace that the file tools may work in.

import { at, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { checkbox, dialog, field, input } from "../lib/forms.js";
import { button, list, meta, row, section } from "../lib/parts.js";

/** @param {Folders} folders */
function addFolder(folders) {
  const name = input("", { required: true, placeholder: "notes" });
  const path = input("", { required: true, class: "mono", placeholder: "~/notes" });
  const write = checkbox(false);
  const fields = [
    field("Name", name),
    field("Path", path, "A model can read all of it unasked, but for sensitive files."),
    h("label", "bar", write, "Let it propose changes too"),
  ];
  const save = () =>
    send("POST /folders", {
      name: name.value.trim(),
      path: path.value.trim(),
      write: write.checked,
    });
  dialog("Open a folder", fields, "Open", () => {
    if (!Object.hasOwn(folders, name.value.trim())) return save();
    const loss = h("p", {}, `There is a folder named ${name.value} already.`);
    return dialog("Replace that folder?", loss, "Replace", save);
  });
}

/** @param {Folders} folders */
export function foldersSection(folders) {
  const rows = Object.entries(folders).map(([name, { path, write }]) =>
    row(
      name,
      [h("p", "title", name), meta(path, write ? "Read and change" : "Read only")],
      button("Close", () => send(at`DELETE /folders/${name}`), "quiet"),
    ),
  );
  const none = row("none", h("p", "meta", "A model works in the workspace alone."));
  return section(
    "Other folders",
    list(rows.length > 0 ? rows : none),
    button("Open a folder", () => addFolder(folders)),
  );
}
