import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { badge, button, list, prose, row, section, sentence } from "../lib/parts.js";
import { changeBy, liveView } from "../lib/view.js";

/** @type {Page} */
export function diagnosticsPage({ signal }) {
  /** @param {[Diagnostics, Status]} reports */
  const draw = ([{ findings, version, audit, jobs }, { workspaceRoot }]) => {
    const found = findings.map(({ problem, fix }) =>
      row(problem, [sentence(problem, "title"), h("p", "meta", prose(fix))]),
    );
    const facts = [
      row("version", "Version", version),
      row("workspace", "Workspace", workspaceRoot),
      row(
        "audit",
        "Audit",
        `${count(audit.events)} events`,
        audit.valid ? badge("valid", "good") : badge("not valid", "bad"),
      ),
      row("jobs", "Jobs", `${count(jobs.running)} running, ${count(jobs.queued)} queued`),
    ];
    const well = row("none", [badge("healthy", "good"), " There is nothing to fix."]);
    return [
      section(
        "Findings",
        list(found.length > 0 ? found : well),
        button("Check again", view.refresh),
      ),
      section("This daemon", list(facts)),
    ];
  };
  /** @type {View} */
  const view = liveView(signal, {
    load: () => Promise.all([get("/diagnostics"), get("/status")]),
    draw,
    when: changeBy(/./),
  });
  return view.root;
}
