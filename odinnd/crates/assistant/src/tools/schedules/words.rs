//! A schedule in words, for a model and for the question to its owner.

use odinn_core::{
    clock::{self, Time},
    json, text,
};
use odinn_engine::cron::{AGENT, moment, next_in_words, reminder::REMINDER};
use odinn_proto::replies::Schedule;
use schemars::JsonSchema;
use serde::Serialize;

const QUOTED_CHARS: usize = 500;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    id: String,
    name: String,
    /// What sets it off.
    runs: String,
    /// Its next time in words, if one is to come.
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<String>,
    #[serde(skip_serializing_if = "json::is_false")]
    paused: bool,
    /// These two are only in a list.
    #[serde(skip_serializing_if = "Option::is_none")]
    does: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_error: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Listing {
    schedules: Vec<Entry>,
}

impl Entry {
    pub fn of(schedule: &Schedule, next: Option<String>) -> Self {
        Self {
            id: schedule.id.clone(),
            name: schedule.name.clone(),
            runs: match schedule.at {
                Some(_) => "Once.".into(),
                None => schedule.times.description.clone(),
            },
            next,
            paused: !schedule.enabled,
            does: None,
            last_error: None,
        }
    }
}

impl Listing {
    pub fn of(schedules: &[Schedule], now: Time) -> Self {
        let entry = |schedule: &Schedule| Entry {
            does: Some(work(schedule)),
            last_error: schedule
                .last_error
                .clone()
                .filter(|error| !error.is_empty()),
            ..Entry::of(schedule, next_in_words(schedule, now))
        };
        Self {
            schedules: schedules.iter().map(entry).collect(),
        }
    }
}

/// Completes "X asks to …".
pub fn request(verb: &str, schedule: &Schedule) -> String {
    let what = match schedule.tool.as_str() {
        REMINDER => "a reminder".into(),
        _ => format!("the schedule “{}”", schedule.name),
    };
    let mut sentences = vec![
        format!("{verb} {what}."),
        schedule.times.description.clone(),
        format!("It {}.", work(schedule)),
    ];
    if !schedule.enabled {
        sentences.push("It is paused.".into());
    } else if let (None, [_, ..], Ok(zone)) = (
        schedule.at,
        &schedule.times.upcoming[..],
        clock::zone(&schedule.timezone),
    ) {
        let times = schedule
            .times
            .upcoming
            .iter()
            .map(|&time| moment::in_words(time, &zone));
        sentences.push(format!("Next: {}.", Vec::from_iter(times).join("; ")));
    }
    sentences.join(" ").trim_end_matches('.').into()
}

fn work(schedule: &Schedule) -> String {
    let field = |name| schedule.input.get(name).and_then(|value| value.as_str());
    let own = match (schedule.tool.as_str(), field("text"), field("prompt")) {
        (REMINDER, Some(text), _) => format!("says “{}”", quoted(text)),
        (AGENT, _, Some(prompt)) => format!("has a model answer “{}”", quoted(prompt)),
        (tool, ..) => format!(
            "runs {tool} with {}",
            quoted(&json::to_string(&schedule.input))
        ),
    };
    match &schedule.when {
        Some(when) => format!(
            "runs {} with {}, and if the result has changed {own}",
            when.tool,
            quoted(&json::to_string(&when.input))
        ),
        None => own,
    }
}

fn quoted(words: &str) -> String {
    match words.chars().count().saturating_sub(QUOTED_CHARS) {
        0 => words.into(),
        more => format!(
            "{}… ({more} more characters; `odinn cron list` has them)",
            text::first_chars(words, QUOTED_CHARS)
        ),
    }
}
