// Adding or changing a provider, with its own list of models and a check before anything is saved.

import { at, get, send } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { dialog, field, input, select } from "../lib/forms.js";
import { button, problem, prose } from "../lib/parts.js";

/** @param {string} text */
const names = (text) =>
  text
    .split(",")
    .map((name) => name.trim())
    .filter(Boolean);

/**
 * Only what was changed is sent, so the rest keeps whatever has been saved meanwhile.
 * @param {HTMLInputElement} control
 * @param {string} [before]
 */
const changed = (control, before) => (control.value === before ? undefined : control.value.trim());

/** @param {ProviderCheck} check */
export const verdict = ({ model, warning }) => `${model} answered. ${warning ?? "It can call tools."}`;

/**
 * Choosing a model puts it first in `models`.
 * @param {string[]} served
 * @param {HTMLInputElement} models
 */
function modelMenu(served, models) {
  const onchange = () => {
    const others = names(models.value).filter((name) => name !== menu.value && served.includes(name));
    if (menu.value) models.value = [menu.value, ...others].join(", ");
  };
  const menu = select([["", "Choose one"], ...served.toSorted()], "", { onchange });
  const unlisted = names(models.value).filter((name) => !served.includes(name));
  return field(
    "On offer",
    menu,
    unlisted.length > 0 ? `It does not list ${unlisted.join(", ")}.` : undefined,
  );
}

/** @param {Provider} [old] */
export async function editProvider(old) {
  /** @type {Provider[]} */
  const presets = await get("/providers/catalog");
  const name = input("", { required: true, readonly: old !== undefined });
  const baseUrl = input("", { required: true });
  const models = input("", { required: true });
  const variable = input("", { class: "mono" });
  const key = input("", { type: "password" });
  const findings = h("div", { "aria-live": "polite" });

  /** @param {Provider} [provider] */
  const fill = (provider) => {
    name.value = provider?.name ?? "";
    baseUrl.value = provider?.baseUrl ?? "";
    models.value = provider?.models.join(", ") ?? "";
    variable.value = provider?.apiKeyEnv ?? "";
    redraw(findings);
  };
  const onchange = () => fill(presets.find((one) => one.name === preset.value));
  /** @type {[string, string][]} */
  const choices = presets.map((one) => [one.name, one.displayName]);
  const preset = select([...choices, ["", "Another that is compatible with OpenAI"]], undefined, {
    onchange,
  });
  fill(old ?? presets[0]);

  const change = () => ({
    baseUrl: changed(baseUrl, old?.baseUrl),
    apiKeyEnv: changed(variable, old?.apiKeyEnv),
    models: changed(models, old?.models.join(", ")) === undefined ? undefined : names(models.value),
    apiKey: changed(key, ""),
  });
  /** @type {(label: string, find: (provider: string) => Promise<Child>) => Child} */
  const probe = (label, find) =>
    button(label, async () => {
      if (!name.reportValidity() || !baseUrl.reportValidity()) return;
      redraw(findings, h("p", "progress", "Asking the provider"));
      redraw(findings, await find(name.value.trim()).catch(problem));
    });
  const listModels = probe("List its models", async (provider) => {
    /** @type {{ models: string[] }} */
    const served = await send(at`POST /providers/${provider}/models`, change());
    return modelMenu(served.models, models);
  });
  const test = probe("Test", async (provider) =>
    h("p", "notice", prose(verdict(await send(at`POST /providers/${provider}/test`, change())))),
  );

  const fields = [
    h("div", "columns", !old && field("Service", preset), field("Name", name)),
    field("Address", baseUrl),
    h(
      "div",
      "columns",
      field("Key's variable", variable, "Empty if it needs no key"),
      field("Key", key, "Kept in the owner-only `.env`"),
    ),
    field("Models", models, "Separated by commas. For Azure, the names of your deployments."),
    h("div", "bar", listModels, test),
    findings,
  ];
  dialog(old ? "Edit provider" : "Add a provider", fields, "Save", () =>
    send("POST /providers", { name: name.value.trim(), ...change() }),
  );
}
