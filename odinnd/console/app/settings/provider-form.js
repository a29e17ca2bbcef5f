// Adding or changing a provider, with its own list of models and a check before anything is saved.

import { at, Failure, get, send } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { saveEdit } from "../lib/edits.js";
import { dialog, field, input, select } from "../lib/forms.js";
import { same } from "../lib/merge.js";
import { button, problem, prose } from "../lib/parts.js";
import { loadSettings } from "./save.js";

/** @param {string} text */
const names = (text) =>
  text
    .split(",")
    .map((name) => name.trim())
    .filter(Boolean);

/**
 * @param {string} name
 * @returns {Promise<import("../lib/edits.js").Reading | undefined>}
 */
async function read(name) {
  const [{ providers }, { fingerprint }] = await loadSettings();
  const found = providers.find((provider) => provider.name === name);
  return (
    found && {
      version: fingerprint,
      fields: { baseUrl: found.baseUrl, apiKeyEnv: found.apiKeyEnv, models: found.models },
    }
  );
}

/** @param {ProviderCheck} check */
export const verdict = ({ model, warning }) =>
  `${model} answered. ${warning ?? "It can call tools."}`;

/**
 * Choosing a model puts it first in `models`.
 * @param {string[]} served
 * @param {HTMLInputElement} models
 */
function modelMenu(served, models) {
  const onchange = () => {
    const others = names(models.value).filter(
      (name) => name !== menu.value && served.includes(name),
    );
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

/** @param {string} [oldName] */
export async function editProvider(oldName) {
  const base = oldName === undefined ? undefined : await read(oldName);
  const old = base && /** @type {Provider} */ ({ ...base.fields, name: oldName });
  /** @type {Provider[]} */
  const presets = await get("/providers/catalog");
  const name = input("", { required: true, readonly: old !== undefined });
  const baseUrl = input("", { required: true });
  const models = input("", { required: true });
  const variable = input("", { class: "mono" });
  const key = input("", { type: "password" });
  const price = () => input("", { type: "number", min: 0, step: "any" });
  const prices = [price(), price()];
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

  // "My Server" is `my-server`. For a key without a variable, the daemon chooses one.
  const id = () =>
    oldName ??
    name.value
      .trim()
      .toLowerCase()
      .replace(/[^\w.-]+/g, "-");
  const typed = () => {
    const source = old ? undefined : presets.find((one) => one.name === preset.value);
    // The preset's variable holds the key of the service itself, and not that of another address.
    const isForeign =
      source?.baseUrl &&
      source.baseUrl !== baseUrl.value.trim() &&
      source.apiKeyEnv === variable.value;
    return {
      baseUrl: baseUrl.value.trim(),
      apiKeyEnv: isForeign ? "" : variable.value.trim(),
      models: names(models.value),
      ...(key.value.trim() && { apiKey: key.value.trim() }),
      ...(prices.every(({ value }) => value) && { price: prices.map((one) => one.valueAsNumber) }),
    };
  };
  // A saved address is shown redacted, so it must not be sent back.
  const change = () =>
    Object.fromEntries(
      Object.entries(typed()).filter(([field, value]) => !same(value, base?.fields[field])),
    );
  /** @param {JsonObject} fields */
  const write = (fields) => send("POST /providers", { name: id(), ...fields });
  /** As they were when it was last tried. After a failure, a second Save is the owner's word. */
  let tried = "";
  /** @returns {Promise<ProviderCheck>} */
  const tryOut = () => {
    tried = JSON.stringify(typed());
    return send(at`POST /providers/${id()}/test`, change());
  };
  /** @param {Failure} failure */
  const leadToField = ({ message }) => {
    const culprit = /\bkey\b|40[13]/i.test(message)
      ? key
      : /model/i.test(message)
        ? models
        : baseUrl;
    culprit.focus();
    const label = culprit.labels?.[0]?.textContent;
    throw new Failure(message, `Check “${label}” above, or save again to keep it as it is.`);
  };
  const save = async () => {
    if (base) return saveEdit(base, typed(), { read: () => read(name.value), write });
    if (!(await read(id()))) {
      if (tried !== JSON.stringify(typed())) await tryOut().catch(leadToField);
      return write(typed());
    }
    const loss = h("p", {}, `There is a provider named ${name.value} already.`);
    return dialog("Replace that provider?", loss, "Replace", () => write(typed()));
  };
  /** @type {(label: string, find: (provider: string) => Promise<Child>) => Child} */
  const probe = (label, find) =>
    button(label, async () => {
      if (!name.reportValidity() || !baseUrl.reportValidity()) return;
      redraw(findings, h("p", "progress", "Asking the provider"));
      redraw(findings, await find(id()).catch(problem));
    });
  const listModels = probe("List its models", async (provider) => {
    /** @type {{ models: string[] }} */
    const served = await send(at`POST /providers/${provider}/models`, change());
    return modelMenu(served.models, models);
  });
  const test = probe("Test", async () => h("p", "notice", prose(verdict(await tryOut()))));

  const fields = [
    h("div", "columns", !old && field("Service", preset), field("Name", name)),
    field("Address", baseUrl),
    h(
      "div",
      "columns",
      field("Key's variable", variable, "Empty to have one named for you"),
      field("Key", key, "Kept in the owner-only `.env`"),
    ),
    field("Models", models, "Separated by commas. For Azure, the names of your deployments."),
    h(
      "div",
      "columns",
      field("Input price", prices[0], "Dollars for a million tokens, which `dailyUsd` needs"),
      field("Output price", prices[1], "Leave both empty to keep what is saved"),
    ),
    h("div", "bar", listModels, test),
    findings,
  ];
  dialog(old ? "Edit provider" : "Add a provider", fields, "Save", save);
}
