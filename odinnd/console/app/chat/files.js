// The files that wait to go with the next message.

import { Failure } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { button } from "../lib/parts.js";

const MAX_FILES = 20;
const MAX_BYTES = 11 << 20;

/**
 * @param {File[]} held
 * @param {File[]} more
 */
export function withFiles(held, more) {
  const all = [...held, ...more];
  const bytes = all.reduce((sum, file) => sum + file.size, 0);
  if (all.length > MAX_FILES || bytes > MAX_BYTES) {
    throw new Failure(
      `A message takes ${MAX_FILES} files, of 11 MiB together`,
      "Put a larger one in the workspace, and name it there.",
    );
  }
  return all;
}

/**
 * @param {File[]} files
 * @param {(file: File) => void} remove
 */
export function fileChips(files, remove) {
  return files.map((file) => {
    const chip = button(h("span", "clipped", `${file.name} ×`), () => remove(file), "quiet");
    chip.ariaLabel = `Remove ${file.name}`;
    return chip;
  });
}

/**
 * As `agent.run` takes it.
 * @param {File} file
 * @returns {Promise<{ name: string, data: string }>}
 */
export function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () =>
      resolve({ name: file.name, data: `${reader.result}`.split("base64,")[1] ?? "" });
    reader.onerror = () =>
      reject(new Failure(`${file.name} cannot be read`, "Attach a file, not a folder."));
    reader.readAsDataURL(file);
  });
}
