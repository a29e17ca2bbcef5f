// Two people's edits to one document, as one.

import { isObject } from "./format.js";

/** @typedef {Json | undefined} Value Undefined where a key is absent. */

/**
 * @param {Value} a
 * @param {Value} b
 */
export const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/**
 * Where both changed one value, `clash` chooses. An entry of a list is known by its `id`, or else by its value.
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
    /** @type {(list: Json[], name: string) => Value} */
    const find = (list, name) => list.find((item) => nameOf(item) === name);
    const merged = mergedOrder(base.map(nameOf), mine.map(nameOf), theirs.map(nameOf)).map((name) =>
      merge(find(base, name), find(mine, name), find(theirs, name), clash, `${path}.${name}`),
    );
    return merged.filter((item) => item !== undefined);
  }
  return clash(path, mine, theirs);
}

/** @param {Json} item */
const nameOf = (item) =>
  isObject(item) && typeof item.id === "string" ? item.id : JSON.stringify(item);

/**
 * The order of whoever has sorted the list. Each entry that only the other has goes before the one that it stands before there.
 * @param {string[]} base
 * @param {string[]} mine
 * @param {string[]} theirs
 */
function mergedOrder(base, mine, theirs) {
  const hasSorted = !same(
    mine.filter((name) => base.includes(name)),
    base.filter((name) => mine.includes(name)),
  );
  const [order, other] = hasSorted ? [[...mine], theirs] : [[...theirs], mine];
  let next = order.length;
  for (const name of other.toReversed()) {
    if (order.includes(name)) next = order.indexOf(name);
    else order.splice(next, 0, name);
  }
  return order;
}
