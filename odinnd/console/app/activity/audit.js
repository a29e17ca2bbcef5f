import { addressed, during } from "../lib/address.js";
import { at, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, pretty, time } from "../lib/format.js";
import { input, searchBox, select } from "../lib/forms.js";
import { badge, button, code, disclosure, empty, pager, sentence } from "../lib/parts.js";
import { isNews, liveView } from "../lib/view.js";

/** @param {AuditEvent} event */
function eventRow(event) {
  const { seq, type, tool, actor, decision, runId, runStatus, at: when } = event;
  const summary = [
    h("span", "grow clipped", type, " ", tool && h("code", "meta", tool)),
    decision === "deny" && badge("denied"),
    type === "unreadable" && badge("damaged", "bad"),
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

/** @param {AbortSignal} signal */
function verifier(signal) {
  /** @type {Verification | undefined} */
  let latest;
  const verify = async () => {
    latest = await get("/audit/verify");
    await view.refresh();
  };
  /** @param {[Diagnostics["audit"], Verification | undefined]} reports */
  const draw = ([{ valid, lastFullVerification: last }, report]) => {
    if (!(report?.valid ?? valid)) {
      return [
        badge("not valid", "bad"),
        report?.failures.slice(0, 5).map(({ reason }) => sentence(reason)),
        sentence("Verify it to see where. `odinn restore` brings a backup back.", "meta"),
      ];
    }
    if (report)
      return [
        badge("valid", "good"),
        ` All ${count(report.events)} events match their signatures.`,
      ];
    return last
      ? [badge("valid", "good"), " The whole chain was last verified ", time(last.at), "."]
      : "Each event is signed together with the one before it.";
  };
  const view = liveView(signal, {
    load: () =>
      Promise.all([get("/diagnostics").then((/** @type {Diagnostics} */ it) => it.audit), latest]),
    draw,
    when: () => false,
  });
  const verdict = h("div", { class: "grow", role: "status" }, view.root);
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
  const address = addressed(signal, { q: search, tool, actor, outcome, day });
  /** The first page's newest event. Later pages count from it, whatever has come since. */
  let newest = "";
  /** @type {View} */
  const view = liveView(signal, {
    load: (page) => {
      address.keep(page);
      return get("/audit/query", {
        q: search.value,
        tool: tool.value,
        actor: actor.value,
        outcome: outcome.value,
        ...during(day.value),
        ...(page > 1 && newest && { to: newest }),
        page,
      });
    },
    page: address.page,
    draw: (/** @type {EventPage} */ { events, pagination, facets }) => {
      if (pagination.page === 1) newest = events[0]?.at ?? "";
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
  return [verifier(signal), h("div", "bar toolbar", search, tool, actor, outcome, day), view.root];
}
