//! What can be said of a schedule, and the row that comes of it.

use odinn_core::{
    clock::{self, Time},
    error::{Error, Result},
    json::{self, Bounded, Object, Text},
    text,
};
use odinn_domains::{channels::config::ChannelConfigs, models::Model};
use odinn_proto::replies::Condition;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    reminder::{self, REMINDER},
    table::ScheduleRow,
    trigger::{Trigger, TriggerInput},
};
use crate::{
    jobs::{self, Timeout, scheduled::AGENT},
    runs::{Executor, RunId},
};

const NAME_CHARS: usize = 120;

/// Every input is in the one list of schedules.
const MAX_INPUT_BYTES: usize = 256 << 10;

type Rate = Bounded<1, 3600, 60>;

/// A new schedule needs one of `schedule`, `in`, `at`, `hook` and `watch`, and one of `tool`,
/// `prompt` and `text`. A change takes any but `id`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ScheduleFields {
    pub id: Option<RunId>,
    /// For a change: the `updatedAt` that was read. If the schedule has been edited since, the
    /// change is refused.
    pub version: Option<Time>,
    /// Cut to 120 characters; the id by default.
    pub name: Option<String>,
    /// A crontab line's five fields, or `@hourly` to `@yearly`.
    pub schedule: Option<String>,
    /// Once, after so long, such as `90s`, `20m` or `3d`.
    pub r#in: Option<String>,
    /// Once, at a time in `timezone`, such as `2027-03-01 09:00`.
    pub at: Option<String>,
    /// On each `POST /hooks/<this name>`. The reply has the hook's `secret`, this once.
    pub hook: Option<String>,
    /// When files change under this folder of the workspace.
    pub watch: Option<String>,
    /// An IANA name; `UTC` by default.
    pub timezone: Option<String>,
    pub tool: Option<String>,
    /// Up to 256 KiB.
    pub input: Option<Object>,
    /// For a model to answer.
    pub prompt: Option<String>,
    /// The `provider:model` that answers; empty for the default.
    pub model: Option<String>,
    /// The model works in a draft, and its changes wait for one review.
    pub draft: Option<bool>,
    /// Of a reminder, which runs nothing.
    pub text: Option<Text<{ reminder::MAX_CHARS }>>,
    /// With an empty `tool`, there is none.
    pub when: Option<Condition>,
    /// The tool's result goes to the inbox.
    pub to_inbox: Option<bool>,
    /// The model is shown its last answer; true by default.
    pub last_answer: Option<bool>,
    /// How often a hook or a watch may start work.
    pub max_per_hour: Option<Rate>,
    /// Gives a hook a new secret, and ends the old one.
    pub new_secret: Option<bool>,
    pub enabled: Option<bool>,
    pub timeout_ms: Option<Timeout>,
    /// A chat on a channel's allowlist, as `<channel>:<chat id>`, that gets its answers and
    /// approvals. Empty for none.
    pub deliver_to: Option<String>,
}

fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref()
        .map(str::trim)
        .filter(|text| !text.is_empty())
}

impl ScheduleFields {
    /// `in` and `at` are reckoned from `asked_at`.
    pub(super) fn apply(
        &self,
        executor: &Executor,
        row: &mut ScheduleRow,
        asked_at: Time,
    ) -> Result<()> {
        row.updated_at = executor.clock.now();
        match given(&self.name) {
            Some(name) => row.name = text::first_chars(name, NAME_CHARS).into(),
            None if row.name == row.id && self.text.is_some() => row.name = "Reminder".into(),
            None => {}
        }
        self.apply_timing(row, asked_at)?;
        self.apply_chat(executor, row)?;
        self.apply_work(executor, row)?;
        self.apply_condition(executor, row)
    }

    fn apply_timing(&self, row: &mut ScheduleRow, asked_at: Time) -> Result<()> {
        let is_new = row.line().is_empty();
        let before = (row.trigger(), row.timezone.clone(), row.enabled);
        if let Some(name) = given(&self.timezone) {
            clock::zone(name)?;
            row.timezone = name.into();
        }
        let asked = TriggerInput {
            // A caller may send back the `@once` that it has read.
            schedule: self
                .schedule
                .clone()
                .filter(|line| is_new || line != row.line()),
            r#in: self.r#in.clone(),
            at: self.at.clone(),
            hook: self.hook.clone(),
            watch: self.watch.clone(),
            timezone: Some(row.timezone.clone()),
        };
        match asked.read(asked_at)? {
            Some(trigger) => row.set_trigger(trigger),
            None if is_new => return Err(Trigger::missing()),
            None => {}
        }
        if self.enabled == Some(true) {
            row.failures = 0;
        }
        let trigger = row.trigger();
        let is_once = matches!(trigger, Trigger::Once(_));
        // One that has failed is paused, and a new time is the wish to try again.
        let has_new_time = is_once && trigger != before.0;
        row.enabled = self.enabled.unwrap_or(row.enabled || has_new_time);

        let rate = self.max_per_hour.map(|rate| rate.get() as u32);
        if rate.is_some() && !trigger.is_event() {
            return Err(Error::invalid_field(
                "maxPerHour",
                "only a hook or a watch has one",
            ));
        }
        let rate = rate
            .or(row.max_per_hour)
            .unwrap_or(Rate::default().get() as u32);
        row.max_per_hour = trigger.is_event().then_some(rate);

        let is_resumed = row.enabled && !before.2;
        if matches!(trigger, Trigger::Once(at) if is_resumed && at <= asked_at) {
            return Err(Error::invalid_field("enabled", "its time is in the past")
                .hint("Give it another, with `in` or `at`."));
        }
        let has_changed = before != (trigger, row.timezone.clone(), row.enabled);
        if is_new || has_new_time || has_changed && !is_once {
            row.arm(row.updated_at)?;
        }
        Ok(())
    }

    fn apply_chat(&self, executor: &Executor, row: &mut ScheduleRow) -> Result<()> {
        if self.deliver_to.is_none() {
            return Ok(());
        }
        let settings = executor.config.settings();
        let listed = |to| {
            settings
                .get::<ChannelConfigs>()
                .destination(to)
                .ok_or_else(|| {
                    let reason =
                        "expected <channel>:<chat id>, with the chat on that channel's allowlist";
                    Error::invalid_field("deliverTo", reason)
                })
        };
        row.deliver_to = given(&self.deliver_to).map(listed).transpose()?;
        row.deliver_sender = None;
        Ok(())
    }

    fn apply_work(&self, executor: &Executor, row: &mut ScheduleRow) -> Result<()> {
        let usual_timeout = |tool: &str| jobs::usual_timeout(executor, tool, &Object::new());
        let has_own_timeout = row.timeout_ms != 0 && row.timeout_ms != usual_timeout(&row.tool);
        let key = executor.audit.private_key();
        let tool = self.tool_meant()?.unwrap_or(&row.tool).to_owned();
        let input = self.input_meant(executor, row, &tool)?;
        if self.tool.is_some() || input.is_some() {
            let input = input.map_or_else(|| row.input(&key), Ok)?;
            check_call(executor, &tool, &input)?;
            row.set_input(&key, &input);
        }
        if !has_own_timeout {
            row.timeout_ms = usual_timeout(&tool);
        }
        row.tool = tool;
        row.timeout_ms = self
            .timeout_ms
            .map_or(row.timeout_ms, |timeout| timeout.get() as u32);
        row.to_inbox = self.to_inbox.unwrap_or(row.to_inbox);
        row.shows_last_answer = self.last_answer.unwrap_or(row.shows_last_answer);
        if row.tool == REMINDER && row.trigger().is_event() {
            return Err(Error::invalid_field(
                "text",
                "a reminder comes at a time, not on an event",
            )
            .hint("Give a `prompt` or a `tool`."));
        }
        Ok(())
    }

    fn tool_meant(&self) -> Result<Option<&str>> {
        let implied = [
            given(&self.tool),
            self.prompt.as_ref().map(|_| AGENT),
            self.text.as_ref().map(|_| REMINDER),
        ];
        let mut implied = implied.into_iter().flatten();
        let first = implied.next();
        if implied.any(|other| Some(other) != first) {
            return Err(
                Error::invalid("more than one of `tool`, `prompt` and `text` is given")
                    .hint("Give one of them."),
            );
        }
        Ok(first)
    }

    /// `None` if it stays as it is.
    fn input_meant(
        &self,
        executor: &Executor,
        row: &ScheduleRow,
        tool: &str,
    ) -> Result<Option<Object>> {
        if self.prompt.is_none()
            && self.model.is_none()
            && self.text.is_none()
            && self.draft.is_none()
        {
            return Ok(self.input.clone());
        }
        let mut input = match &self.input {
            Some(input) => input.clone(),
            None if tool == row.tool => row.input(&executor.audit.private_key())?,
            None => Object::new(),
        };
        if let Some(text) = &self.text {
            input.insert("text".into(), text.trim().into());
        }
        if let Some(prompt) = &self.prompt {
            given(&self.prompt).ok_or_else(|| Error::invalid_field("prompt", "it is empty"))?;
            input.shift_remove("messages");
            input.insert("prompt".into(), prompt.as_str().into());
        }
        match given(&self.model) {
            Some(_) if tool != AGENT => {
                return Err(Error::invalid_field("model", "only a prompt has one"));
            }
            Some(model) => {
                let name = Model::name_of(&executor.config.settings(), Some(model))?;
                input.insert("model".into(), name.into());
            }
            None if self.model.is_some() => drop(input.shift_remove("model")),
            None => {}
        }
        match self.draft {
            Some(true) if tool != AGENT => {
                return Err(Error::invalid_field("draft", "only a prompt has one"));
            }
            Some(true) => drop(input.insert("draft".into(), true.into())),
            Some(false) => drop(input.shift_remove("draft")),
            None => {}
        }
        Ok(Some(input))
    }

    fn apply_condition(&self, executor: &Executor, row: &mut ScheduleRow) -> Result<()> {
        let key = executor.audit.private_key();
        if let Some(when) = &self.when {
            let condition = Some(when).filter(|when| !when.tool.is_empty());
            if let Some(Condition { tool, input }) = condition {
                check_tool_call(executor, tool, input).map_err(|error| error.under("when"))?;
                if !executor.registry.get(tool)?.declaration.only_reads() {
                    let reason = format_args!("{tool} does more than read");
                    return Err(Error::invalid_field("when.tool", reason)
                        .hint("Name one such as git.log, workspace.readText or web.fetch."));
                }
            }
            row.set_condition(&key, condition);
        }
        let can_have_one = matches!(row.trigger(), Trigger::Times(_)) && row.tool != REMINDER;
        if !can_have_one && row.condition(&key)?.is_some() {
            let reason = "only a prompt or a tool that has a `schedule` can have one";
            return Err(Error::invalid_field("when", reason));
        }
        Ok(())
    }
}

fn check_call(executor: &Executor, tool: &str, input: &Object) -> Result<()> {
    match tool {
        REMINDER => reminder::text_in(input).map(drop),
        tool => check_tool_call(executor, tool, input),
    }
}

fn check_tool_call(executor: &Executor, name: &str, input: &Object) -> Result<()> {
    let unfit = |reason: String| {
        Error::invalid_field("tool", reason).hint("`odinn tools` lists the tools.")
    };
    let tool = executor.registry.get(name);
    let tool = tool.map_err(|_| unfit(format!("there is no tool named {name}")))?;
    if tool.declaration.is_live_only {
        return Err(unfit(format!(
            "{name} is live-only, so no schedule may call it"
        )));
    }
    if tool.declaration.changes_schedules {
        return Err(unfit(format!("a scheduled run may not call {name}")));
    }
    if json::size(input) > MAX_INPUT_BYTES {
        return Err(Error::invalid_field("input", "it is over 256 KiB"));
    }
    tool.check_saved_input(input)
        .map_err(|error| error.under("input"))
}
