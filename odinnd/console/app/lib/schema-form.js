// A field for each plain argument of a tool. They write into its input as JSON, which stays the truth.

import { at, get } from "./api.js";
import { h } from "./dom.js";
import { pretty } from "./format.js";
import { field, input, parseObject, select } from "./forms.js";
import { sentence } from "./parts.js";

/** @typedef {{ type?: string | string[], enum?: string[], description?: string }} Property */

/**
 * @param {string} tool
 * @param {HTMLTextAreaElement} json
 */
export async function schemaForm(tool, json) {
  /** @type {{ description: string, inputSchema: { properties?: Record<string, Property>, required?: string[] } }} */
  const { description, inputSchema } = await get(at`/tools/${tool}`);
  const read = () => {
    try {
      return parseObject("The input", json.value);
    } catch {
      return undefined;
    }
  };
  /** @type {(() => void)[]} */
  const followers = [];
  const fields = Object.entries(inputSchema.properties ?? {}).map(([name, property]) => {
    const [type = ""] = [property.type ?? []].flat();
    if (!["string", "integer", "number", "boolean"].includes(type)) return undefined;
    const oninput = () => {
      const { value } = control;
      const typed = { string: value, boolean: value === "true" }[type] ?? Number(value);
      // JSON that is half typed is not written over.
      const others = read();
      if (others) json.value = pretty({ ...others, [name]: value ? typed : undefined });
    };
    const choices = type === "boolean" ? ["true", "false"] : property.enum?.filter(Boolean);
    const required = inputSchema.required?.includes(name);
    const control = choices
      ? select(["", ...choices], "", { oninput, required })
      : input("", { oninput, required, type: type === "string" ? "text" : "number", step: "any" });
    followers.push(() => Object.assign(control, { value: `${read()?.[name] ?? ""}` }));
    return field(name, control, property.description);
  });
  json.oninput = () => {
    for (const follow of followers) follow();
  };
  json.dispatchEvent(new Event("input"));
  return [sentence(description, "meta"), h("div", "columns", fields)];
}
