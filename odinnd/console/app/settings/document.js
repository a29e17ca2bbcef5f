// The whole configuration as text, for the settings that have no form.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { pretty } from "../lib/format.js";
import { dialog, field, form, parseObject, textarea } from "../lib/forms.js";
import { button } from "../lib/parts.js";
import { changeBy, liveView } from "../lib/view.js";
import { save } from "./save.js";

/**
 * An edit that is not saved yet. It outlasts a visit, and no change from elsewhere replaces it.
 * @type {{ base: SavedConfig, text: string } | undefined}
 */
let draft;

/** @type {Page} */
export function documentPage({ signal }) {
  let discards = 0;
  const discard = () => {
    draft = undefined;
    discards += 1;
    return view.refresh();
  };
  /** @type {View} */
  const view = liveView(signal, {
    /** @returns {Promise<[SavedConfig, number]>} */
    load: async () => {
      /** @type {SavedConfig} */
      const saved = await get("/config");
      return [draft?.base ?? saved, discards];
    },
    draw: ([base]) => {
      const oninput = () => {
        draft = { base, text: text.value };
      };
      const text = textarea(draft?.text ?? pretty(base.config), {
        class: "mono",
        rows: 24,
        spellcheck: "false",
        oninput,
      });
      const hint = "Only the values that you change are rewritten, so the file keeps its comments.";
      const buttons = [button("Discard", discard), h("button", "button primary", "Save")];
      return form(field("config.json", text, hint), buttons, () => {
        const mine = parseObject("The configuration", text.value);
        const gone = Object.keys(base.config).filter((section) => !(section in mine));
        if (gone.length === 0) return save(base, mine, discard);
        const loss = h("p", {}, `These go back to their defaults: ${gone.join(", ")}.`);
        return dialog("Remove these settings?", loss, "Remove", () => save(base, mine, discard));
      });
    },
    when: changeBy(/^config\./),
  });
  return view.root;
}
