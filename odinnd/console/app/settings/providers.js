import { at, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { dialog, field, input, select } from "../lib/forms.js";
import { icon } from "../lib/icons.js";
import { badge, button, empty, list, meta, row, section, toast } from "../lib/parts.js";
import { changeBy, liveView } from "../lib/view.js";
import { editProvider, verdict } from "./provider-form.js";
import { loadSettings, saveValue } from "./save.js";

const EFFORTS = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];

/** @param {Status["providers"][number]} provider */
function providerRow(provider) {
  const { name, displayName, baseUrl, models, configured, apiKeyEnv } = provider;
  const remove = () =>
    dialog("Remove this provider?", h("p", {}, displayName), "Remove", () =>
      send(at`DELETE /providers/${name}`),
    );
  const standing = configured
    ? badge("set up", "good")
    : h("span", "badge warn", `needs ${apiKeyEnv}`);
  const content = [h("p", "title", displayName, " ", standing), meta(baseUrl, models.join(", "))];
  return row(
    name,
    content,
    button(
      "Test",
      async () => toast(verdict(await send(at`POST /providers/${name}/test`, {}))),
      "quiet",
    ),
    button("Edit", () => editProvider(provider.name), "quiet"),
    button("Remove", remove, "quiet"),
  );
}

/**
 * @param {Model} model
 * @param {SavedConfig} saved
 */
function modelRow({ id, provider, model, reasoningEffort, maxTokens }, saved) {
  const tune = () => {
    const effort = select([["", "The provider's default"], ...EFFORTS], reasoningEffort);
    const limit = input(`${maxTokens ?? ""}`, { type: "number", min: 1, max: 1_000_000 });
    const fields = [
      field("Reasoning effort", effort, "Each model takes only some of these"),
      field("Most tokens in an answer", limit, "Thinking included. Empty for the default."),
    ];
    dialog(id, fields, "Save", () =>
      saveValue(saved, ["providers", provider, "modelSettings", model], {
        ...(effort.value && { reasoningEffort: effort.value }),
        ...(limit.value && { maxTokens: limit.valueAsNumber }),
      }),
    );
  };
  const { fallbackModels } = saved.config;
  const fallbacks = Array.isArray(fallbackModels) ? fallbackModels : [];
  const place = fallbacks.indexOf(id) + 1;
  const toggled = place ? fallbacks.filter((other) => other !== id) : [...fallbacks, id];
  const facts = meta(
    reasoningEffort && `Effort: ${reasoningEffort}`,
    maxTokens && `Up to ${count(maxTokens)} tokens`,
    place && `Fallback ${place}`,
  );
  return row(
    id,
    [h("p", "title", id), facts],
    button(
      place ? "Drop as fallback" : "Use as fallback",
      () => saveValue(saved, ["fallbackModels"], toggled),
      "quiet",
    ),
    button("Tune", tune, "quiet"),
  );
}

/** @param {[Status, SavedConfig]} settings */
function draw([{ providers, models, defaultModel }, saved]) {
  const add = button([icon("plus"), "Add a provider"], () => editProvider(), "primary");
  if (providers.length === 0)
    return empty(
      "settings",
      "No model provider yet",
      "Add a hosted one with its key, or a server on this machine.",
      add,
    );
  // It shows what is in force until the daemon says that this has changed.
  const onchange = () => {
    const wanted = usual.value;
    usual.value = defaultModel;
    saveValue(saved, ["defaultModel"], wanted).catch(toast);
  };
  const usual = select([...models.map(({ id }) => id), "auto"], defaultModel, {
    "aria-label": "Default model",
    onchange,
  });
  return [
    section("Providers", list(providers.map(providerRow)), add),
    section("Default model", list(row("default", "For chats and schedules that name none", usual))),
    section("Models", list(models.map((model) => modelRow(model, saved)))),
  ];
}

/** @type {Page} */
export const providersPage = ({ signal }) =>
  liveView(signal, { load: loadSettings, draw, when: changeBy(/^config\./) }).root;
