// Two people's edits to one document, as one.

import { isObject } from "../lib/format.js";

/** @typedef {Json | undefined} Value Undefined where a key is absent. */

/**
 * @param {Value} a
 * @param {Value} b
 */
export const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/**
 * Where both changed one value, `clash` chooses. A list is taken for a set.
 * @param {Value} base
 * @param {Value} mine
 * @param {Value} theirs
 * @param {(key: string, mine: Value, theirs: Value) => Value} clash
 * @param {string} [path]
 * @returns {Value}
 */
export function merge(base, mine, theirs, clash, path = "") {
  if (same(base, mine) || same(mine, theirs)) return theirs;
  if (same(base, theirs)) return mine;
  if (isObject(mine) && isObject(theirs)) {
    const keys = new Set([...Object.keys(theirs), ...Object.keys(mine)]);
    const merged = [...keys].map((key) => [
      key,
      merge(
        isObject(base) ? base[key] : undefined,
        mine[key],
        theirs[key],
        clash,
        path ? `${path}.${key}` : key,
      ),
    ]);
    return Object.fromEntries(merged.filter(([, value]) => value !== undefined));
  }
  if (Array.isArray(base) && Array.isArray(mine) && Array.isArray(theirs)) {
    /** @type {(list: Json[], item: Json) => boolean} */
    const has = (list, item) => list.some((other) => same(other, item));
    const kept = theirs.filter((item) => has(mine, item) || !has(base, item));
    return [...kept, ...mine.filter((item) => !has(base, item) && !has(theirs, item))];
  }
  return clash(path, mine, theirs);
}
