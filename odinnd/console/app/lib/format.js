// Times, numbers and JSON as people read them.

import { h } from "./dom.js";

/** @param {string | number} moment */
export function time(moment) {
  const date = new Date(moment);
  const now = new Date();
  const day = date.toDateString() === now.toDateString() ? undefined : "numeric";
  const year = date.getFullYear() === now.getFullYear() ? undefined : "numeric";
  const shown = date.toLocaleString([], {
    year,
    month: day && "short",
    day,
    hour: "numeric",
    minute: "2-digit",
  });
  return h("time", { datetime: date.toISOString(), title: date.toISOString() }, shown);
}

/** @param {number} number */
export const count = (number) => number.toLocaleString();

/** @param {number} usd */
export const dollars = (usd) => `$${usd.toFixed(usd > 0 && usd < 0.01 ? 4 : 2)}`;

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${ms} ms`;
  return ms < 90_000 ? `${(ms / 1000).toFixed(1)} s` : `${Math.round(ms / 60_000)} min`;
}

/** @param {Pick<Task, "status" | "startedAt" | "durationMs">} task */
export function lengthOf({ status, startedAt, durationMs }) {
  if (status === "queued") return "";
  const isOpen = ["running", "cancelling", "awaiting_approval"].includes(status);
  return isOpen
    ? `${duration(Math.max(0, Date.now() - Date.parse(startedAt)))}+`
    : duration(durationMs);
}

/** @param {unknown} value */
export const pretty = (value) => JSON.stringify(value, null, 2);

/**
 * Without the marks that reorder text so that it reads as something else.
 * @param {string} text
 */
export const inOrder = (text) => text.replace(/[\u202a-\u202e\u2066-\u2069]/g, "\ufffd");

/**
 * @param {Json | undefined} value
 * @returns {value is JsonObject}
 */
export const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value);
