// Saving the configuration without losing what anyone else has saved meanwhile.

import { Failure, get, send } from "../lib/api.js";
import { reconcile } from "../lib/edits.js";
import { refreshAll } from "../lib/feed.js";
import { isObject } from "../lib/format.js";
import { same } from "../lib/merge.js";
import { toast } from "../lib/parts.js";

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
    toast(
      capWarning(saved.config) ??
        (saved.restartRequired ? "Saved. Some of it applies after a restart." : "Saved"),
    );
    refreshAll();
    then?.(saved);
  } catch (error) {
    if (!(error instanceof Failure && error.status === 409)) throw error;
    /** @type {SavedConfig} */
    const theirs = await get("/config");
    if (theirs.fingerprint === base.fingerprint) throw error;
    await reconcile(base.config, mine, theirs.config, (merged) => save(theirs, merged, then));
  }
}

/** @param {JsonObject} config */
function capWarning(config) {
  if (typeof valueAt(config, ["spending", "dailyUsd"]) !== "number" || !isObject(config.providers))
    return undefined;
  const unpriced = Object.entries(config.providers).flatMap(([name, provider]) => {
    const models = valueAt(provider, ["models"]);
    const lacking = Array.isArray(models)
      ? models.filter((model) => !valueAt(provider, ["prices", `${model}`]))
      : [];
    return lacking.map((model) => `${name}:${model}`);
  });
  if (unpriced.length === 0) return undefined;
  return new Failure(
    `Saved, but dailyUsd has no price for ${unpriced.join(", ")}`,
    "Unless the provider states each call's cost, the cap does not hold for them. Give prices under Providers, Edit.",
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
