//! `status` and `doctor` on one screen: what needs attention and the command that mends it, and then
//! a few facts.

use console::style;
use odinn_proto::replies::{GatewayStatus, Installation};
use serde::{Deserialize, de::IgnoredAny};

use super::table;
use crate::{failure::printable, terminal};

/// Of a screen of 24 rows, with room for the command and the next prompt.
const MAX_ROWS: usize = 22;

#[derive(Deserialize)]
pub struct Diagnosis {
    version: String,
    findings: Vec<Finding>,
    #[serde(default)]
    offers: Vec<Offer>,
    /// These two are absent if no daemon can start.
    audit: Option<Audit>,
    jobs: Option<Jobs>,
}

#[derive(Deserialize)]
struct Finding {
    problem: String,
    fix: String,
}

#[derive(Deserialize)]
struct Offer {
    gain: String,
    command: String,
}

#[derive(Deserialize)]
struct Audit {
    valid: bool,
    events: u64,
}

#[derive(Deserialize)]
struct Jobs {
    running: u64,
    queued: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    #[serde(flatten)]
    installation: Installation,
    #[serde(flatten)]
    gateway: GatewayStatus,
    tools: Vec<IgnoredAny>,
    allowed_tools: Vec<IgnoredAny>,
}

#[derive(Deserialize)]
pub struct Waiting {
    unread: usize,
    approvals: Vec<IgnoredAny>,
    drafts: Vec<IgnoredAny>,
    suggestions: Vec<IgnoredAny>,
}

pub fn status(status: Status, waiting: Waiting, mut diagnosis: Diagnosis) -> String {
    let queues = [
        (
            waiting.approvals.len(),
            "calls that wait for your approval",
            "approvals",
        ),
        (waiting.drafts.len(), "drafts to review", "draft list"),
        (waiting.unread, "unread answers", "inbox --read"),
        (
            waiting.suggestions.len(),
            "suggested memories",
            "memory suggestions",
        ),
    ];
    let queues = queues.into_iter().filter(|(count, ..)| *count > 0);
    diagnosis.findings.splice(
        ..0,
        queues.map(|(count, what, command)| Finding {
            problem: format!("{what}: {count}"),
            fix: format!("`odinn {command}`"),
        }),
    );
    let Installation { state, models, .. } = status.installation;
    let console = status.gateway.gateway;
    let facts = vec![
        (
            "model",
            Some(models.default_model)
                .filter(|id| !id.is_empty())
                .unwrap_or("none".into()),
        ),
        (
            "console",
            console.unwrap_or("closed; `odinn start` opens it".into()),
        ),
        (
            "tools",
            format!(
                "{} of {} allowed",
                status.allowed_tools.len(),
                status.tools.len()
            ),
        ),
        ("state", state),
    ];
    diagnosis.offers.clear();
    screen(diagnosis, facts)
}

pub fn doctor(diagnosis: Diagnosis) -> String {
    screen(diagnosis, Vec::new())
}

fn screen(diagnosis: Diagnosis, mut facts: Vec<(&str, String)>) -> String {
    let Diagnosis {
        version,
        findings,
        offers,
        audit,
        jobs,
    } = diagnosis;
    facts.extend(
        jobs.map(|Jobs { running, queued }| {
            ("jobs", format!("{running} running, {queued} queued"))
        }),
    );
    facts.extend(audit.map(|Audit { valid, events }| {
        let verdict = if valid { "valid" } else { "NOT VALID" };
        ("audit", format!("{verdict}, {events} events"))
    }));
    facts.push(("version", version));
    let fact =
        |(label, value): (&str, String)| vec![style(label).dim().to_string(), printable(&value)];
    let facts = table::aligned(&Vec::from_iter(facts.into_iter().map(fact)));

    let mut rows = Vec::new();
    if findings.is_empty() {
        rows.push(format!("{} Nothing needs attention.", style("✓").green()));
    }
    let problems = findings
        .iter()
        .map(|it| item(&style("!").red().bold().to_string(), &it.problem, &it.fix));
    let gains = offers
        .iter()
        .map(|it| item("+", &it.gain, &format!("`{}`", it.command)));
    let room = MAX_ROWS - facts.len() - 2;
    for (place, item) in problems.chain(gains).enumerate() {
        if place > 0 && rows.len() + item.len() > room {
            let left_out = findings.len() + offers.len() - place;
            rows.push(format!(
                "… and {left_out} more, which `odinn doctor --json` lists."
            ));
            break;
        }
        rows.extend(item);
    }
    rows.push(String::new());
    rows.extend(facts);
    rows.join("\n")
}

fn item(mark: &str, what: &str, how: &str) -> Vec<String> {
    let mut what = printable(what);
    if let Some(first) = what.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    let mut rows = terminal::wrapped(&what, &format!("{mark} "), "  ");
    rows.extend(terminal::wrapped(
        &style(printable(how)).cyan().to_string(),
        "  ",
        "  ",
    ));
    rows
}
