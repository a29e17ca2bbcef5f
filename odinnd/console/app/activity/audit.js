import { at, get } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { count, pretty, time } from "../lib/format.js";
import { input, searchBox, select } from "../lib/forms.js";
import { badge, button, code, disclosure, empty, pager, prose } from "../lib/parts.js";
import { isNews, liveView } from "../lib/view.js";

/** @param {AuditEvent} event */
function eventRow(event) {
  const { seq, type, tool, actor, decision, runId, runStatus, at: when } = event;
  const summary = [
    h("span", "grow clipped", type, " ", tool && h("code", "meta", tool)),
    decision === "deny" && badge("denied"),
    h("span", "meta cell wide clipped", actor),
    h("span", "meta cell", time(when)),
  ];
  return disclosure(
    `${seq}`,
    summary,
    code(pretty(event)),
    runStatus && h("a", { href: at`#/activity/run/${runId}` }, "Open its run"),
  );
}

function verifier() {
  const verdict = h(
    "div",
    { class: "grow", role: "status" },
    "Each event is signed together with the one before it.",
  );
  const verify = async () => {
    /** @type {Verification} */
    const { valid, events, failures } = await get("/audit/verify");
    const faults = failures.slice(0, 5).map(({ reason }) => h("p", "sentence", reason));
    redraw(
      verdict,
      valid
        ? [badge("valid", "good"), ` All ${count(events)} events match their signatures.`]
        : [
            badge("not valid", "bad"),
            faults,
            h("p", "meta", prose("Restore a backup with `odinn restore`.")),
          ],
    );
  };
  return h("div", "card padded bar", verdict, button("Verify the chain", verify));
}

/** @type {Page} */
export function auditPage({ signal }) {
  const onchange = () => view.turnTo();
  const search = searchBox("Search events", onchange);
  /** @param {string} name */
  const facet = (name) => select([["", `Any ${name}`]], "", { "aria-label": name, onchange });
  const tool = facet("tool");
  const actor = facet("actor");
  const outcome = facet("outcome");
  const day = input("", { type: "date", "aria-label": "Day", onchange });
  /** @type {(menu: HTMLSelectElement, facets: Facet[]) => void} */
  const offer = (menu, facets) => {
    const known = new Set([...menu.options].map(({ value }) => value));
    menu.append(
      ...facets
        .filter(({ value }) => !known.has(value))
        .map(({ value }) => h("option", { value }, value)),
    );
  };
  /** @param {string} clock */
  const moment = (clock) => day.value && new Date(`${day.value}T${clock}`).toISOString();
  /** @type {View} */
  const view = liveView(signal, {
    load: (page) =>
      get("/audit/query", {
        q: search.value,
        tool: tool.value,
        actor: actor.value,
        outcome: outcome.value,
        from: moment("00:00"),
        to: moment("23:59:59.999"),
        page,
      }),
    draw: (/** @type {EventPage} */ { events, pagination, facets }) => {
      offer(tool, facets.tools);
      offer(actor, facets.actors);
      offer(outcome, facets.outcomes);
      return events.length > 0
        ? [h("div", "card lines", events.map(eventRow)), pager(pagination, view.turnTo)]
        : empty(
            "activity",
            "No events to show",
            "Widen the filters. Whatever Odinn does is recorded here.",
          );
    },
    // A later page would shift under its reader.
    when: (event) => view.page() === 1 && isNews(event),
  });
  return [verifier(), h("div", "bar toolbar", search, tool, actor, outcome, day), view.root];
}
