// Saving an edit without losing what anyone else has saved meanwhile.

import { Failure } from "./api.js";
import { h } from "./dom.js";
import { dialog, field, select } from "./forms.js";
import { merge, same } from "./merge.js";

/** @typedef {{ version: string, fields: JsonObject }} Reading */

/**
 * Hands `save` both edits as one. Where both changed one value, the owner chooses first.
 * @param {JsonObject} base
 * @param {JsonObject} mine
 * @param {JsonObject} theirs
 * @param {(merged: JsonObject) => Promise<void>} save
 */
export async function reconcile(base, mine, theirs, save) {
  /** @type {Map<string, HTMLSelectElement>} */
  const choices = new Map();
  /** @param {Json | undefined} value */
  const shown = (value) => JSON.stringify(value) ?? "not set";
  const merged = () =>
    /** @type {JsonObject} */ (
      merge(base, mine, theirs, (key, own, other) => {
        const choice =
          choices.get(key) ??
          select([
            ["mine", `Yours: ${shown(own)}`],
            ["theirs", `Theirs: ${shown(other)}`],
          ]);
        choices.set(key, choice);
        return choice.value === "mine" ? own : other;
      })
    );
  const unopposed = merged();
  if (choices.size === 0) return save(unopposed);
  const advice = h(
    "p",
    {},
    "These were changed elsewhere while you edited them. All other changes, yours and theirs, are kept.",
  );
  dialog(
    "Choose which to keep",
    [advice, [...choices].map(([key, choice]) => field(key, choice))],
    "Save",
    () => save(merged()),
  );
}

/**
 * Sends the fields that differ from `base`, with its version.
 * @param {Reading} base
 * @param {JsonObject} mine
 * @param {{ read: () => Promise<Reading | undefined>, write: (changes: JsonObject) => Promise<unknown> }} record
 * @returns {Promise<void>}
 */
export async function saveEdit(base, mine, record) {
  const changes = Object.entries(mine).filter(([name, value]) => !same(value, base.fields[name]));
  if (changes.length === 0) return;
  try {
    await record.write({ ...Object.fromEntries(changes), version: base.version });
  } catch (error) {
    const theirs = error instanceof Failure && error.status === 409 && (await record.read());
    if (!theirs || theirs.version === base.version) throw error;
    await reconcile(base.fields, mine, theirs.fields, (merged) => saveEdit(theirs, merged, record));
  }
}
