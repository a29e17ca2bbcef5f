//! What the four lists say of each thing in them. Every text passes through `printable`.

use jiff::{Timestamp, tz::TimeZone};
use odinn_proto::{
    Time,
    replies::{Approval, EventHeading, Job, JobPayload, Schedule},
};
use ratatui::{style::Stylize, text::Span};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    failure::{Result, printable},
    output::{excerpt, question},
};

#[derive(Clone)]
pub struct Row {
    pub cells: Vec<Span<'static>>,
    /// The title and the text of its own screen.
    pub title: String,
    pub detail: String,
    /// For one that can be answered.
    pub approval_id: Option<String>,
}

impl Row {
    pub fn of_approval(approval: Approval) -> Self {
        let until = format!("until {}", clock(Time(approval.expires_at)));
        Self {
            cells: vec![cell(&approval.shown.summary).yellow(), until.dim()],
            title: approval.tool,
            detail: question(&approval.shown),
            approval_id: Some(approval.id),
        }
    }

    pub fn of_job(job: Job) -> Result<Self> {
        let JobPayload { task } = job.payload.read()?;
        let status = serde_json::to_value(job.status)?;
        let cells = vec![
            clock(job.updated_at).dim(),
            toned(status.as_str().unwrap_or_default()),
            cell(&task.tool),
            cell(job.error.as_ref().unwrap_or(&job.id)).dim(),
        ];
        Self::with_json(cells, &job)
    }

    pub fn of_schedule(schedule: Schedule) -> Result<Self> {
        let next = match (schedule.enabled, schedule.times.upcoming.first()) {
            (true, Some(&next)) => clock(next).into(),
            (true, None) => "".into(),
            (false, _) => "paused".yellow(),
        };
        let cells = vec![
            cell(&schedule.name),
            cell(&schedule.times.description).dim(),
            next,
            toned(schedule.last_status.as_deref().unwrap_or_default()),
        ];
        Self::with_json(cells, &schedule)
    }

    pub fn of_event(whole: Value) -> Result<Self> {
        let event = EventHeading::deserialize(&whole)?;
        let kind = if event.decision == "deny" {
            cell(&event.r#type).red()
        } else {
            toned(&event.r#type)
        };
        let cells = vec![
            clock(event.at).dim(),
            kind,
            cell(&event.tool.unwrap_or_default()),
            cell(&event.actor).dim(),
        ];
        Self::with_json(cells, &whole)
    }

    fn with_json(cells: Vec<Span<'static>>, whole: &impl Serialize) -> Result<Self> {
        Ok(Self {
            cells,
            title: "Detail".into(),
            detail: format!("{:#}", serde_json::to_value(whole)?),
            approval_id: None,
        })
    }
}

pub fn one_line(text: &str) -> String {
    printable(&excerpt(text))
}

fn cell(text: &str) -> Span<'static> {
    one_line(text).into()
}

/// A status or an event's type, in its colour.
fn toned(word: &str) -> Span<'static> {
    match word.trim_start_matches("task.") {
        "completed" | "ok" => cell(word).green(),
        "failed" | "error" => cell(word).red(),
        "needs-review" | "needs_review" | "awaiting-approval" | "approval_required" => {
            cell(word).yellow()
        }
        "running" => cell(word).cyan(),
        _ => cell(word),
    }
}

/// The time if it is today, else the day too.
fn clock(moment: Time) -> String {
    let local = |moment: Timestamp| moment.to_zoned_datetime(TimeZone::system());
    let Ok(then) = Timestamp::from_millisecond(moment.0).map(local) else {
        return String::new();
    };
    let is_today = then.date() == local(Timestamp::now()).date();
    then.strftime(if is_today { "%T" } else { "%b %d %R" })
        .to_string()
}
