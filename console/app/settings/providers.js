import { at, get, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dialog, field, input, select } from "../lib/forms.js";
import { icon } from "../lib/icons.js";
import { badge, button, empty, list, meta, row, section, toast } from "../lib/parts.js";
import { changeBy, liveView } from "../lib/view.js";
import { loadSettings, saveValue } from "./save.js";

/** @param {Provider} [old] */
async function edit(old) {
  /** @type {Provider[]} */
  const presets = await get("/providers/catalog");
  const name = input("", { required: true, readonly: old !== undefined });
  const [baseUrl, models] = [input("", { required: true }), input("", { required: true })];
  const [variable, key] = [input("", { class: "mono" }), input("", { type: "password" })];
  /** @param {Provider} [provider] */
  const fill = (provider) => {
    name.value = provider?.name ?? "";
    baseUrl.value = provider?.baseUrl ?? "";
    models.value = provider?.models.join(", ") ?? "";
    variable.value = provider?.apiKeyEnv ?? "";
  };
  const onchange = () => fill(presets.find((one) => one.name === preset.value));
  /** @type {[string, string][]} */
  const choices = presets.map((one) => [one.name, one.displayName]);
  const preset = select([...choices, ["", "Another that is compatible with OpenAI"]], undefined, {
    onchange,
  });
  fill(old ?? presets[0]);
  const fields = [
    h("div", "columns", !old && field("Service", preset), field("Name", name)),
    field("Address", baseUrl),
    field("Models", models, "Separated by commas"),
    h(
      "div",
      "columns",
      field("Key's variable", variable, "Empty if it needs no key"),
      field("Key", key, "Kept in the owner-only `.env`"),
    ),
  ];
  // Only what was changed is sent, so the rest keeps whatever has been saved meanwhile.
  /** @type {(control: HTMLInputElement, before?: string) => string | undefined} */
  const changed = (control, before) => (control.value === before ? undefined : control.value.trim());
  dialog(old ? "Edit provider" : "Add a provider", fields, "Save", () =>
    send("POST /providers", {
      name: name.value.trim(),
      baseUrl: changed(baseUrl, old?.baseUrl),
      apiKeyEnv: changed(variable, old?.apiKeyEnv),
      models: changed(models, old?.models.join(", "))
        ?.split(",")
        .map((model) => model.trim())
        .filter(Boolean),
      apiKey: changed(key, ""),
    }),
  );
}

/** @param {Status["providers"][number]} provider */
function providerRow(provider) {
  const { name, displayName, baseUrl, models, configured, apiKeyEnv } = provider;
  const remove = () =>
    dialog("Remove this provider?", h("p", {}, displayName), "Remove", () =>
      send(at`DELETE /providers/${name}`),
    );
  const standing = configured ? badge("ready") : h("span", "badge warn", `needs ${apiKeyEnv}`);
  const content = [h("p", "title", displayName, " ", standing), meta(baseUrl, models.join(", "))];
  return row(
    name,
    content,
    button("Edit", () => edit(provider), "quiet"),
    button("Remove", remove, "quiet"),
  );
}

/** @param {[Status, SavedConfig]} settings */
function draw([{ providers, models, defaultModel }, saved]) {
  const add = button([icon("plus"), "Add a provider"], edit, "primary");
  if (providers.length === 0)
    return empty(
      "settings",
      "No model provider yet",
      "Add a hosted one with its key, or a server on this machine.",
      add,
    );
  const onchange = () => saveValue(saved, ["defaultModel"], usual.value).catch(toast);
  const usual = select([...models.map(({ id }) => id), "auto"], defaultModel, {
    "aria-label": "Default model",
    onchange,
  });
  return [
    section("Providers", list(providers.map(providerRow)), add),
    section("Default model", list(row("default", "For chats and schedules that name none", usual))),
  ];
}

/** @type {Page} */
export const providersPage = ({ signal }) =>
  liveView(signal, { load: loadSettings, draw, when: changeBy(/^config\./) }).root;
