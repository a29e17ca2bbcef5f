//! What sets a schedule off.

use odinn_core::{
    clock::{self, Time},
    error::{Error, Result},
    text,
};
use odinn_proto::replies::Upcoming;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{moment, pattern::Pattern};

/// What the column `schedule` holds in place of a crontab line.
pub const ONCE: &str = "@once";
pub const HOOK: &str = "@hook";
pub const WATCH: &str = "@watch";

#[derive(Clone, PartialEq)]
pub enum Trigger {
    /// A crontab line.
    Times(String),
    Once(Time),
    /// By its name.
    Hook(String),
    /// A folder in the workspace.
    Watch(String),
}

/// The ways to name a trigger, of which one may be given.
#[derive(Default, Deserialize, JsonSchema)]
pub struct TriggerInput {
    pub schedule: Option<String>,
    pub r#in: Option<String>,
    pub at: Option<String>,
    pub hook: Option<String>,
    pub watch: Option<String>,
    /// `UTC` by default.
    pub timezone: Option<String>,
}

impl TriggerInput {
    /// `None` if none is given.
    pub(super) fn read(&self, now: Time) -> Result<Option<Trigger>> {
        let zone = || clock::zone(self.zone_name());
        let once = |read: fn(&str, Time, &_) -> Result<Time>, text: &String| {
            read(text, now, &zone()?).map(Trigger::Once)
        };
        let given = [
            self.schedule
                .as_ref()
                .map(|line| Ok(Trigger::Times(line.trim().into()))),
            self.r#in.as_ref().map(|length| once(moment::after, length)),
            self.at.as_ref().map(|time| once(moment::at, time)),
            self.hook.as_deref().map(Trigger::hook),
            self.watch.clone().map(|folder| Ok(Trigger::Watch(folder))),
        ];
        let mut given = given.into_iter().flatten();
        match (given.next(), given.next()) {
            (only, None) => only.transpose(),
            _ => Err(Error::invalid(
                "more than one of `schedule`, `in`, `at`, `hook` and `watch` is given",
            )
            .hint("Give one of them.")),
        }
    }

    /// For a schedule that is yet to be saved.
    pub fn upcoming(&self, now: Time) -> Result<Upcoming> {
        let trigger = self.read(now)?.ok_or_else(Trigger::missing)?;
        trigger.outlook(self.zone_name(), trigger.next_after(self.zone_name(), now)?)
    }

    fn zone_name(&self) -> &str {
        self.timezone.as_deref().unwrap_or("UTC")
    }
}

impl Trigger {
    fn hook(name: &str) -> Result<Self> {
        if !text::is_name(name.trim(), "._-", 1..=64) {
            let reason = "a name is a letter or digit, then up to 63 letters, digits and . _ -";
            return Err(Error::invalid_field("hook", reason));
        }
        Ok(Self::Hook(name.trim().into()))
    }

    pub(super) fn missing() -> Error {
        Error::invalid_field("schedule", "nothing says when it is to run")
            .hint("Give `schedule`, such as `0 9 * * mon-fri`, or `in`, `at`, `hook` or `watch`.")
    }

    pub(super) fn is_event(&self) -> bool {
        matches!(self, Self::Hook(_) | Self::Watch(_))
    }

    /// [`Time::NEVER`] for one that waits for an event.
    pub(super) fn next_after(&self, zone: &str, now: Time) -> Result<Time> {
        match self {
            Self::Times(line) => Pattern::new(line, zone)?.next_after(now),
            Self::Once(at) => Ok(*at),
            Self::Hook(_) | Self::Watch(_) => Ok(Time::NEVER),
        }
    }

    pub(super) fn outlook(&self, zone: &str, next: Time) -> Result<Upcoming> {
        let description = match self {
            Self::Times(line) => return Ok(Pattern::new(line, zone)?.upcoming(next)),
            Self::Once(at) => format!("Once, on {}.", moment::in_words(*at, &clock::zone(zone)?)),
            Self::Hook(name) => format!("On each POST /hooks/{name}."),
            Self::Watch(folder) if folder == "." => "When files in the workspace change.".into(),
            Self::Watch(folder) => format!("When files in {folder} change."),
        };
        Ok(Upcoming {
            description,
            upcoming: Vec::from_iter((next != Time::NEVER).then_some(next)),
        })
    }
}
