// The pinned memories, and how Odinn learns more.

import { get } from "../lib/api.js";
import { count } from "../lib/format.js";
import { field, select } from "../lib/forms.js";
import { empty, list, meta, section, toast } from "../lib/parts.js";
import { changeBy, liveView } from "../lib/view.js";
import { saveValue, valueAt } from "../settings/save.js";
import { memoryRow } from "./memories.js";

const LEARN = ["memory", "learn"];

/** @param {SavedConfig} saved */
function learning(saved) {
  const onchange = () => saveValue(saved, LEARN, mode.value).catch(toast);
  const mode = select(
    [
      ["off", "Do not look for any"],
      ["suggest", "Suggest them in the inbox"],
      ["auto", "Remember them unasked"],
    ],
    `${valueAt(saved.config, LEARN) ?? "off"}`,
    { onchange },
  );
  return field(
    "Lasting facts in what you type",
    mode,
    "After a chat, its model reads your messages once more, and nothing else.",
  );
}

/** @param {Profile} profile */
function pinned({ memories, characters, maxCharacters }) {
  if (memories.length === 0)
    return empty("memory", "Nothing is pinned", "Pin a memory, and every chat knows it.");
  return section(
    "In every chat",
    list(memories.map(memoryRow)),
    meta(`${count(characters)} of ${count(maxCharacters)} characters`),
  );
}

/** @type {Page} */
export const profilePage = ({ signal }) =>
  liveView(signal, {
    /** @type {() => Promise<[Profile, SavedConfig]>} */
    load: () => Promise.all([get("/memory/profile"), get("/config")]),
    draw: ([profile, saved]) => [pinned(profile), section("Learning", learning(saved))],
    when: changeBy(/^(memory\.(?!recall)|config\.)/),
  }).root;
