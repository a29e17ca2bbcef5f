// Saving the configuration without losing what anyone else has saved meanwhile.

import { Failure, get, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { isObject } from "../lib/format.js";
import { dialog, field, select } from "../lib/forms.js";
import { toast } from "../lib/parts.js";
import { merge, same } from "./merge.js";

/** @returns {Promise<[Status, SavedConfig]>} */
export const loadSettings = () => Promise.all([get("/status"), get("/config")]);

/**
 * @param {SavedConfig} base What the edit started from.
 * @param {JsonObject} mine
 * @param {(saved: SavedConfig) => void} [then]
 * @returns {Promise<void>}
 */
export async function save(base, mine, then) {
  try {
    /** @type {SavedConfig} */
    const saved = await send("PUT /config", { config: mine, fingerprint: base.fingerprint });
    toast(saved.restartRequired ? "Saved. Some of it applies after a restart." : "Saved");
    then?.(saved);
  } catch (error) {
    if (!(error instanceof Failure && error.status === 409)) throw error;
    /** @type {SavedConfig} */
    const theirs = await get("/config");
    if (theirs.fingerprint === base.fingerprint) throw error;
    await reconcile(base, mine, theirs, then);
  }
}

/**
 * @param {SavedConfig} base
 * @param {JsonObject} mine
 * @param {SavedConfig} theirs
 * @param {(saved: SavedConfig) => void} [then]
 */
async function reconcile(base, mine, theirs, then) {
  /** @type {Map<string, HTMLSelectElement>} */
  const choices = new Map();
  /** @param {Json | undefined} value */
  const shown = (value) => JSON.stringify(value) ?? "not set";
  const merged = () =>
    /** @type {JsonObject} */ (
      merge(base.config, mine, theirs.config, (key, own, other) => {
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
  if (choices.size === 0) return save(theirs, unopposed, then);
  const advice = h(
    "p",
    {},
    "These were changed elsewhere while you edited them. All other changes, yours and theirs, are kept.",
  );
  dialog(
    "Choose which to keep",
    [advice, [...choices].map(([key, choice]) => field(key, choice))],
    "Save",
    () => save(theirs, merged(), then),
  );
}

/**
 * @param {Json | undefined} within
 * @param {string[]} path
 * @returns {Json | undefined}
 */
export const valueAt = (within, path) =>
  path.reduce((value, key) => (isObject(value) ? value[key] : undefined), within);

/**
 * Saves one setting.
 * @param {SavedConfig} base
 * @param {string[]} path
 * @param {Json} value
 */
export async function saveValue(base, path, value) {
  /** @type {(within: Json | undefined, path: string[]) => Json} */
  const changed = (within, [key, ...rest]) =>
    key === undefined
      ? value
      : { ...(isObject(within) && within), [key]: changed(valueAt(within, [key]), rest) };
  if (!same(valueAt(base.config, path), value))
    await save(base, /** @type {JsonObject} */ (changed(base.config, path)));
}
